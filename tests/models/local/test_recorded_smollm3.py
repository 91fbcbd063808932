"""What the built-in engine really sent when SmolLM3-3B, in Q4_0, answered a question about examples/shop.

The replies are byte for byte as recorded. `pages.json` keeps only the fields that Assay reads.
"""

import json
import shutil
from pathlib import Path

from support.chat_server import ChatServer, Raw

from assay import Coder
from assay.models.text_calls.prompt import AFTER_RESULT, BEFORE_ANSWER

RECORDED = Path(__file__).with_name("smollm3")
QUESTION = "Which method counts the items in a cart?"


def test_it_searches_reads_and_then_answers_from_what_it_read(project):
    shutil.copytree(Path(__file__).parents[3] / "examples/shop", project, dirs_exist_ok=True)
    replies = [Raw([path.read_bytes()]) for path in sorted(RECORDED.glob("reply-*.sse"))]
    events = []
    with (
        ChatServer(*replies, pages=json.loads((RECORDED / "pages.json").read_text())) as server,
        Coder(project, "compatible:local", base_url=server.url, small="off", on_event=events.append) as coder,
    ):
        report = coder.run(QUESTION)

    results = [event.result for event in events if event.type == "tool_finished"]
    assert [(result.name, result.is_error) for result in results] == [("grep", False), ("read_file", False)]
    assert "use read_file" in results[0].text and "def count(self)" in results[1].text
    assert "the `count` method in the `Cart` class" in report.text and report.verdict == "unchanged"
    assert "".join(event.text for event in events if event.type == "text_delta").strip() == report.text.strip()

    first, again, second, last = server.requests
    assert "shop/cart.py" in first["messages"][0]["content"] and "tools" not in first
    # Its first call was not valid JSON, so it was decoded again under grep's schema.
    assert again["messages"][:2] == first["messages"] and "response_format" in again
    # Its template drops calls from the history, so they travel as text, and each request extends the last.
    assert last["messages"][:4] == second["messages"] and second["messages"][:2] == first["messages"]
    assert [message["role"] for message in last["messages"][1:]] == ["user", "assistant"] * 2 + ["user"]
    assert json.loads(last["messages"][4]["content"]) == {"name": "read_file", "arguments": {"path": "shop/cart.py"}}
    assert first["messages"][1]["content"] == f"{QUESTION}\n\n{BEFORE_ANSWER}"
    assert last["messages"][-1]["content"].endswith(AFTER_RESULT)
