"""The forms in which model families write a tool call as text."""

import ast
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from assay.core.messages import JsonObject

MAX_CANDIDATES = 512
MAX_PYTHON_CHARACTERS = 200_000

TAGS = ("<tool_call>", "<|tool_call>", "<start_function_call>", "<|python_tag|>", "[TOOL_CALLS]")
FENCES = ("```json", "```tool_call", "```tool_code", "```")

_WRAPPERS = "|".join(map(re.escape, TAGS + FENCES))
_START = re.compile(rf'{_WRAPPERS}|<function=|(?:\[\s*)?\{{\s*"(?:name|arguments|parameters)"')
_OPENING = re.compile(rf"(?:(?:{_WRAPPERS})\s*){{0,3}}")
_CLOSING = re.compile(r"(?:\s*(?:</tool_call>|<tool_call\|>|<end_function_call>|<\|eo[mt]_id\|>))*;?")
_CLOSING_FENCE = re.compile(r"\s*```")
_FUNCTION = re.compile(r"<function=([\w.-]+)>")
_PARAMETER = re.compile(
    r"\s*<parameter=([^>\s]+)>\n?(.*?)\n?(?:</parameter>|(?=<parameter=|</function>|</tool_call>)|\Z)", re.DOTALL
)
_FUNCTION_END = re.compile(r"(?:\s*</function>)?")
_MISTRAL = re.compile(r"([\w.-]+)(?:\[CALL_ID\]\w+)?\[ARGS\]\s*")
_GEMMA = re.compile(r"call:([\w.-]+)(?=\{)")
_GEMMA_TOKEN = re.compile(r'\s*(?:(<\|"\|>|<escape>)(.*?)\1|([\w.$-]+)(?=\s*:)|([][{},:]|[\w.+-]+))', re.DOTALL)

Written: TypeAlias = tuple[str, JsonObject]
_Parsed: TypeAlias = tuple[list[Written], int]


class Markup(NamedTuple):
    """`text[start:end]` writes these calls; `body` is that without tags and fences."""

    start: int
    end: int
    body: str
    calls: list[Written]


def find_markup(text: str, position: int = 0) -> Iterator[Markup]:
    for _ in range(MAX_CANDIDATES):
        start = _START.search(text, position)
        if start is None:
            return
        markup = _markup_at(text, start.start())
        position = markup.end if markup else start.end()
        if markup:
            yield markup


def _markup_at(text: str, start: int) -> Markup | None:
    body = _past(_OPENING, text, start)
    opening = text[start:body]
    try:
        calls, end = _parser(text, body, opening)(text, body)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    if not calls and "<tool_call>" not in opening:
        return None
    closed = _past(_CLOSING, text, end)
    if "```" in opening:
        closed = _past(_CLOSING, text, _past(_CLOSING_FENCE, text, closed))
    return Markup(start, closed, text[body:end].strip(), calls)


def _parser(text: str, position: int, opening: str) -> Callable[[str, int], _Parsed]:
    if _FUNCTION.match(text, position):
        return _xml
    if "call>" in opening and _GEMMA.match(text, position):
        return _gemma
    if "[TOOL_CALLS]" in opening and _MISTRAL.match(text, position):
        return _mistral
    return _python if "tool_code" in opening and not text.startswith("{", position) else _json


def _json(text: str, position: int) -> _Parsed:
    value, end = _decode(text, position)
    calls = []
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, dict) or not isinstance(item.get("name"), str) or "description" in item:
            raise ValueError("not a call")
        arguments = item.get("arguments", item.get("parameters"))
        calls.append((item["name"], _object(_decode(arguments, 0)[0] if isinstance(arguments, str) else arguments)))
    return calls, end


def _xml(text: str, position: int) -> _Parsed:
    function = _matched(_FUNCTION, text, position)
    position = function.end()
    if text.startswith("{", position):
        arguments, position = _decode(text, position)
    else:
        arguments = {}
        while parameter := _PARAMETER.match(text, position):
            arguments[parameter[1]] = parameter[2]
            position = parameter.end()
    return [(function[1], arguments)], _past(_FUNCTION_END, text, position)


def _mistral(text: str, position: int) -> _Parsed:
    head = _matched(_MISTRAL, text, position)
    arguments, end = _decode(text, head.end())
    return [(head[1], _object(arguments))], end


def _gemma(text: str, position: int) -> _Parsed:
    """JSON, but for bare keys and a special token in place of the quotation mark."""
    head = _matched(_GEMMA, text, position)
    position, depth = head.end(), 0
    pieces: list[str] = []
    while depth or not pieces:
        token = _matched(_GEMMA_TOKEN, text, position)
        _, string, key, other = token.groups()
        pieces.append(other or json.dumps(key or string))
        if other == "{":
            depth += 1
        elif other == "}":
            depth -= 1
        position = token.end()
    return [(head[1], _object(_decode("".join(pieces), 0)[0]))], position


def _python(text: str, position: int) -> _Parsed:
    end = text.find("\n```", position)
    code = text[position:end] if end >= 0 else text[position:].rstrip().removesuffix("```")
    if len(code) > MAX_PYTHON_CHARACTERS:
        raise ValueError("too long")
    return [_python_call(getattr(statement, "value", None)) for statement in ast.parse(code).body], position + len(code)


def _python_call(node: ast.AST | None) -> Written:
    match node:
        case ast.Call(ast.Name("print"), [ast.Call() as inner], []):
            return _python_call(inner)
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [], keywords):
            arguments = {keyword.arg or "": ast.literal_eval(keyword.value) for keyword in keywords}
            return name, _decode(json.dumps(arguments), 0)[0]
    raise ValueError("not a call with named arguments")


def _decode(text: str, position: int) -> tuple[Any, int]:
    # Models often put real line breaks in strings, which strict JSON forbids.
    return json.JSONDecoder(strict=False, parse_constant=int).raw_decode(text, position)


def _object(value: Any) -> JsonObject:
    if not isinstance(value, dict):
        raise ValueError("arguments are not an object")
    return value


def _matched(pattern: re.Pattern[str], text: str, position: int) -> re.Match[str]:
    if match := pattern.match(text, position):
        return match
    raise ValueError("unfinished call")


def _past(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position
