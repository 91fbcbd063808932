"""An MCP server that knows only the 2024-11-05 revision, with no SDK, so that it starts at once and can misbehave.

Its argument is a number of extra tools. With GATE set, it answers nothing until that file exists.
"""

import json
import os
import sys
import time

PAGE = 4
NAMES = ["echo", "files.read/all", "fail", "crash", "hang", "environment", "pid"]
NAMES += [f"get_metric{n}" for n in range(int(sys.argv[1]))]


def text(value):
    return {"content": [{"type": "text", "text": str(value)}]}


def listing(name):
    description = "Forecast the weather." if name == "get_metric7" else f"The {name} tool."
    schema = {"type": "object", "properties": {"text": {"type": "string"}, "times": {"type": "integer"}}}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": True}}


def answer(method, params):
    if method == "initialize":
        about = {"name": "old", "version": "1"}
        return {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        # The second page's cursor is the empty string, which is valid.
        start = 0 if "cursor" not in params else int(params["cursor"] or PAGE)
        more = {"nextCursor": str(start + PAGE) if start else ""} if start + PAGE < len(NAMES) else {}
        return {"tools": [listing(name) for name in NAMES[start : start + PAGE]], **more}
    name, arguments = params["name"], params.get("arguments", {})
    if name == "crash":
        sys.exit("out of cheese")
    if name == "fail":
        return text("no such depot") | {"isError": True}
    if name == "environment":
        return text(json.dumps(dict(os.environ)))
    return text(os.getpid() if name == "pid" else arguments.get("text", name) * arguments.get("times", 1))


while "GATE" in os.environ and not os.path.exists(os.environ["GATE"]):
    time.sleep(0.01)
print("a banner that is not JSON", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params") or {}
    if "id" not in request or params.get("name") == "hang":
        continue
    if request["method"] in ("initialize", "tools/list", "tools/call"):
        reply = {"result": answer(request["method"], params)}
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
