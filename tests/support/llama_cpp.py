"""Real llama.cpp servers: on a downloaded model, or on a tiny one with random weights that is made on the spot."""

import asyncio
import json

import numpy as np
import pytest

from assay.models.local.process import EngineProcess

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.fixture(scope="session")
def llama_cpp(tmp_path_factory):
    """A server on SmolLM2-135M-Instruct, with `.url` and `.key`. Tests that use it are marked `real_model`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
        engine = EngineProcess(SMALL_MODEL, 2048)
    asyncio.run(engine.wait_until_ready(lambda event: None))
    yield engine
    engine.stop()


def tiny_checkpoint(**config):
    """The files of a one-layer Llama that reads bytes, by name."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    alphabet = [*map(chr, printable), *(chr(256 + number) for number in range(256 - len(printable)))]
    tokens = [*alphabet, "ab", "<|im_start|>", "<|im_end|>"]
    tokenizer = {
        "pre_tokenizer": {"type": "ByteLevel"},
        "model": {"type": "BPE", "vocab": {token: number for number, token in enumerate(tokens)}, "merges": ["a b"]},
        "added_tokens": [{"id": number, "content": tokens[number], "special": True} for number in (257, 258)],
    }
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"vocab_size": len(tokens), "max_position_embeddings": 1024, "rms_norm_eps": 1e-5}
    matrices = [*(f"self_attn.{x}_proj" for x in "qkvo"), *(f"mlp.{x}_proj" for x in ("gate", "up", "down"))]
    shapes = {"model.embed_tokens": (len(tokens), 64), "model.norm": (64,)}
    shapes |= {f"model.layers.0.{name}": (64, 64) for name in matrices}
    shapes |= {f"model.layers.0.{name}_layernorm": (64,) for name in ("input", "post_attention")}
    descriptions = {
        "config.json": {"model_type": "llama", **sizes, **config},
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": {"chat_template": CHATML, "bos_token": tokens[257], "eos_token": tokens[258]},
    }
    files = {name: json.dumps(content).encode() for name, content in descriptions.items()}
    return files | {"model.safetensors": _safetensors(shapes)}


def write_checkpoint(folder, **config):
    folder.mkdir()
    for name, content in tiny_checkpoint(**config).items():
        (folder / name).write_bytes(content)
    return folder


def _safetensors(shapes):
    header, data = {}, b""
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = random.normal(0, 0.1, shape).astype(np.float32)
        stored = (values.view(np.uint32) >> 16).astype("<u2").tobytes()
        offsets = [len(data), len(data) + len(stored)]
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
        data += stored
    encoded = json.dumps(header).encode()
    return len(encoded).to_bytes(8, "little") + encoded + data
