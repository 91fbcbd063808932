"""Scripted servers for the other wire formats. Each signs its replies, and rejects what the real service would."""

import base64
import json

from support.chat_server import ChatServer, Raw, ScriptedServer, sse


def signature(call_id):
    return base64.b64encode(f"signed {call_id}".encode()).decode()


class AnthropicServer(ScriptedServer):
    prefix = ""
    model = "anthropic:claude-sonnet-5-6"

    def check(self, body):
        waiting, seen = [], set()
        assert not body.keys() & {"temperature", "top_p"}, "sampling parameters"
        assert body["messages"][-1]["role"] == "user", "a prefill"
        for position, message in enumerate(body["messages"]):
            blocks = message["content"]
            assert blocks and message["role"] == ("user", "assistant")[position % 2], "roles out of turn"
            assert [b.get("tool_use_id") for b in blocks[: len(waiting)]] == waiting, "a call with no result"
            assert not any(b["type"] == "tool_result" for b in blocks[len(waiting) :]), "a result with no call"
            assert all(b["text"].strip() for b in blocks if b["type"] == "text"), "empty text"
            waiting = [b["id"] for b in blocks if b["type"] == "tool_use"]
            assert seen.isdisjoint(waiting), "ids must be unique"
            seen.update(waiting)
            if blocks[0]["type"] == "thinking":
                assert blocks[0]["signature"] == signature(waiting[0]), "altered thinking"

    def events(self, text, calls, body):
        blocks = []
        if calls:
            deltas = [{"thinking": "Hm."}, {"signature": signature(calls[0].id)}]
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        if text:
            blocks.append(({"type": "text", "text": ""}, [{"text": text[:3]}, {"text": text[3:]}]))
        for call in calls:
            arguments = json.dumps(call.arguments)
            deltas = [{"partial_json": arguments[:5]}, {"partial_json": arguments[5:]}]
            blocks.append(({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, deltas))
        usage = {"input_tokens": 10, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20}
        events = [{"type": "message_start", "message": {"usage": usage}}]
        for index, (block, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        stop = {"stop_reason": "tool_use" if calls else "end_turn"}
        return sse(
            *events, {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}}, {"type": "message_stop"}
        )


class ResponsesServer(ScriptedServer):
    model = "openai:gpt-6.2-sol"

    def check(self, body):
        waiting, items = [], body["input"]
        for position, item in enumerate(items):
            if item["type"] == "function_call":
                assert isinstance(json.loads(item["arguments"]), dict), "arguments that are no object"
                waiting.append(item["call_id"])
            elif item["type"] == "function_call_output":
                assert waiting and waiting.pop(0) == item["call_id"], "a result with no call"
            else:
                assert not waiting, "a call with no result"
            if item["type"] == "reasoning":
                following = next(later for later in items[position:] if later["type"] == "function_call")
                assert item["encrypted_content"] == signature(following["call_id"]), "altered reasoning"
        assert not waiting, "a call with no result"

    def events(self, text, calls, body):
        items = [
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": signature(c.id)} for c in calls[:1]
        ]
        if text:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            items.append(
                {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
            )
        items += [
            {
                "type": "function_call",
                "id": "fc_1",
                "call_id": c.id,
                "name": c.name,
                "arguments": json.dumps(c.arguments),
            }
            for c in calls
        ]
        usage = {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 70}}
        return sse(
            {"type": "response.created"},
            {"type": "response.output_text.delta", "delta": text},
            *({"type": "response.output_item.done", "item": item} for item in items),
            {"type": "response.completed", "response": {"usage": usage}},
        )


class GeminiServer(ScriptedServer):
    prefix = ""
    model = "gemini:gemini-3.8-flash"

    def check(self, body):
        waiting, previous = [], None
        for content in body["contents"]:
            parts = content["parts"]
            answers = [p["functionResponse"].get("id") for p in parts if "functionResponse" in p]
            assert parts and answers == waiting, "calls and results do not match"
            assert not answers or len(answers) == len(parts), "other parts among the results"
            calls = [p for p in parts if "functionCall" in p]
            waiting = [p["functionCall"].get("id") for p in calls]
            if calls:
                assert previous == "user", "a call turn must follow a user turn"
                accepted = (signature(waiting[0]), "skip_thought_signature_validator")
                assert calls[0].get("thoughtSignature") in accepted, "an unsigned call"
            previous = content["role"]
        assert previous == "user", "the last turn must be the user's"

    def events(self, text, calls, body):
        parts = [{"text": text[:3]}, {"text": text[3:]}]
        for call in calls:
            signed = {"thoughtSignature": signature(call.id)} if call is calls[0] else {}
            parts.append({"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}, **signed})
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 5, "cachedContentTokenCount": 70}
        chunks = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
        return sse(*chunks, {"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage})


class OpenRouterServer(ChatServer):
    model = "openrouter:anthropic/claude-sonnet-5-6"

    def check(self, body):
        super().check(body)
        for message in body["messages"]:
            for detail in message.get("reasoning_details", ()):
                whole = {"type": "reasoning.text", "index": 0, "text": "Hm."}
                assert detail == whole | {"signature": signature(message["tool_calls"][0]["id"])}, "altered reasoning"

    def events(self, text, calls, body):
        pieces = [{"text": "H"}, {"text": "m."}, {"signature": signature(calls[0].id)}] if calls else []
        details = [[{"type": "reasoning.text", "index": 0, **piece}] for piece in pieces]
        return sse(*({"choices": [{"delta": {"reasoning_details": d}}]} for d in details)) + super().events(
            text, calls, body
        )


SIGNING_SERVERS = [AnthropicServer, ResponsesServer, GeminiServer, OpenRouterServer]
SERVERS = [ChatServer, *SIGNING_SERVERS]


class OllamaServer(ScriptedServer):
    prefix = ""
    model = "ollama:tiny:1b"

    def __init__(self, *steps, capabilities=("tools",), trained=131_072, size=8e9, parameters="", **options):
        super().__init__(*steps, **options)
        facts = {"general.architecture": "x", "x.context_length": trained, "general.parameter_count": int(size)}
        self.shown = {"capabilities": capabilities, "model_info": facts, "parameters": parameters}
        self.evaluated = 20

    def respond(self, path, headers, body):
        return Raw(self.shown) if path == "/api/show" else super().respond(path, headers, body)

    def events(self, text, calls, body):
        calls = [{"function": {"name": call.name, "arguments": call.arguments}} for call in calls]
        last = {"done": True, "done_reason": "stop", "prompt_eval_count": self.evaluated, "eval_count": 3}
        events = [{"message": {"thinking": "Hm."}}, {"message": {"content": text, "tool_calls": calls}}, last]
        return [json.dumps(event).encode() + b"\n" for event in events]


def history_of(body):
    return body.get("messages") or body.get("input") or body["contents"]
