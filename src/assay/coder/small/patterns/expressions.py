"""Fixes within one expression. Each pattern yields the texts that could take its place."""

import ast
import re
from collections.abc import Callable, Iterator

from assay.coder.small.patterns.function import Function, most_similar

_CONVERSIONS = ("list", "tuple", "int", "float", "str", "abs", "sorted")
_METHODS = ("strip", "lower", "upper", "copy")
_RELATIVES = (
    ("match", "fullmatch", "search"),
    ("strip", "lstrip", "rstrip"),
    ("split", "rsplit"),
    ("find", "rfind"),
    ("partition", "rpartition"),
    ("int", "float", "round"),
    ("str", "repr"),
    ("list", "tuple", "set"),
    ("remove", "discard"),
)
_REGEX_SIGN = re.compile(r"\\[dswb]|[])][*+?]|\[.+-.+\]|%s[*+]")
_REGEX_SLIPS = (
    (r"(?<!\\)\+", ("*",)),
    (r"(?<!\\)\*", ("+", "*?")),
    (r"(?<=[])dsw])(?![*+?{a-z])", ("+", "?")),
    (r"(?=['\"]\Z)", ("$", r"\\b")),
    (r"(?<=\A[rR]['\"])", ("^",)),
)
_TYPES = ("list", "tuple", "str", "bytes", "set", "dict", "int", "float")
_ABSTRACT_TYPES = ("Mapping", "Sequence", "Iterable", "Iterator", "Number")


def _is_read(node: ast.expr) -> bool:
    return isinstance(getattr(node, "ctx", ast.Load()), ast.Load)


def _is_condition(function: Function, node: ast.expr) -> bool:
    parent = function.parents[node]
    if isinstance(parent, (ast.If, ast.While, ast.IfExp)):
        return parent.test is node
    return isinstance(parent, ast.BoolOp) and _is_condition(function, parent)


def _falsy_for_none(function: Function, node: ast.expr) -> Iterator[str]:
    """A zero or an empty value is taken for a missing one, or the reverse."""
    match node:
        case ast.Name() | ast.Attribute() | ast.Subscript() if _is_condition(function, node):
            yield f"{function.text(node)} is not None"
        case ast.UnaryOp(op=ast.Not(), operand=ast.Name() | ast.Attribute() as value):
            yield f"{function.text(value)} is None"
        case ast.Compare(left=value, ops=[ast.Is() | ast.IsNot() as test], comparators=[ast.Constant(value=None)]):
            yield f"not {function.operand(value)}" if isinstance(test, ast.Is) else function.operand(value)
        case ast.BoolOp(op=ast.Or(), values=[value, default]) if not _is_condition(function, node):
            yield f"{function.operand(default)} if {function.operand(value)} is None else {function.operand(value)}"
        case ast.Call(func=ast.Name(id="hasattr"), args=[value, name]):
            yield f"getattr({function.text(value)}, {function.text(name)}, None)"
        case ast.Call(func=ast.Attribute(value=holder, attr="get"), args=[key]) if _is_condition(function, node):
            yield f"{function.operand(key)} in {function.operand(holder)}"


def _wrong_name(function: Function, node: ast.expr) -> Iterator[str]:
    match node:
        case ast.Name(id=name, ctx=ast.Load()) if name == function.unit.owner:
            yield from {"self": ["type(self)"], "cls": ["cls"]}.get("".join(function.parameters[:1]), [])
        case ast.Name(id=name, ctx=ast.Load()) if name != "self":
            parent = function.parents[node]
            if not (isinstance(parent, ast.Call) and parent.func is node):
                yield from (other for other in function.names_at(node) if other != name)
        case ast.Attribute(value=ast.Name(id="self"), attr=name) if name in function.attributes:
            yield from (f"self.{other}" for other in function.attributes if other != name)


def _related_function(function: Function, node: ast.expr) -> Iterator[str]:
    if isinstance(node, (ast.Name, ast.Attribute)):
        text = function.text(node)
        name = text.rpartition(".")[2]
        for family in (family for family in _RELATIVES if name in family):
            yield from (text.removesuffix(name) + other for other in family if other != name)
    if isinstance(node, ast.Subscript) and _is_read(node) and "KeyError" in function.clues.raised:
        yield f"{function.text(node.value)}.get({function.text(node.slice)})"
    if isinstance(node, ast.Attribute) and node.attr in ("__name__", "__qualname__") and _is_read(node):
        holder = function.text(node.value)  # Not all that can be called has a name.
        yield f'getattr({holder}, "{node.attr}", repr({holder}))'


def _forgotten_argument(function: Function, node: ast.expr) -> Iterator[str]:
    """A parameter is not passed on."""
    if isinstance(node, ast.Call):
        opened = function.text(node)[:-1].rstrip().removesuffix(",")
        comma = "" if opened.endswith("(") else ", "
        given = {*function.names_in(node), *(keyword.arg for keyword in node.keywords)}
        for name in (name for name in function.parameters if name not in (*given, "self", "cls")):
            yield f"{opened}{comma}{name}={name})"
            yield f"{opened}{comma}{name})"


def _missing_call(function: Function, node: ast.expr) -> Iterator[str]:
    """A value is used without being converted, copied or bounded."""
    parent = function.parents[node]
    is_called = isinstance(parent, ast.Call) and parent.func is node
    is_value = isinstance(node, (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.BinOp)) and _is_read(node)
    if not is_value or is_called or isinstance(parent, ast.Expr) or function.text(node) in ("self", "cls"):
        return
    yield from (f"{name}({function.text(node)})" for name in _CONVERSIONS)
    if "re" in function.imported:
        yield f"re.escape({function.text(node)})"
    if isinstance(node, ast.BinOp):
        yield f"max(0, {function.text(node)})"
    else:
        yield from (f"{function.text(node)}.{name}()" for name in _METHODS)


def _needless_call(function: Function, node: ast.expr) -> Iterator[str]:
    match node:
        case ast.Call(func=ast.Name(), args=[value], keywords=[]) if not isinstance(value, ast.Starred):
            yield function.operand(value)
        case ast.Call(func=ast.Attribute(value=value), args=[], keywords=[]):
            yield function.text(value)


def _misplaced_bracket(function: Function, node: ast.expr) -> Iterator[str]:
    if isinstance(node, ast.BinOp) and isinstance(node.left, ast.BinOp):
        text, first = function.text(node), function.text(node.left.left)
        if rest := re.fullmatch(rf"({re.escape(first)} \S+ )(.+)", text):
            yield f"{rest[1]}({rest[2]})"
    match node:
        case ast.BoolOp(op=ast.Or(), values=[ast.BoolOp(op=ast.And(), values=[*guards, last]), *others]):
            either = " or ".join(map(function.operand, [last, *others]))
            yield " and ".join([*map(function.operand, guards), f"({either})"])
    if isinstance(node, ast.Call):
        for inner in ast.walk(node):
            if isinstance(inner, ast.BinOp) and isinstance(function.parents[inner], ast.Call):
                whole, left = function.text(inner), function.text(inner.left)
                yield function.text(node).replace(whole, left, 1) + whole.removeprefix(left)


def _loose_or_strict_regex(function: Function, node: ast.expr) -> Iterator[str]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and _REGEX_SIGN.search(node.value):
        text = function.text(node)
        for pattern, replacements in _REGEX_SLIPS:
            for found in re.finditer(pattern, text):
                yield from (text[: found.start()] + found.expand(new) + text[found.end() :] for new in replacements)


def _number_off_by_one(function: Function, node: ast.expr) -> Iterator[str]:
    """Only in an index or a bound. Any other number that passes a test was most likely fitted to it."""
    if isinstance(function.parents[node], (ast.Slice, ast.Compare)):
        if isinstance(node, ast.Constant) and type(node.value) is int:
            yield from (str(node.value + 1), str(node.value - 1))
        elif isinstance(function.parents[node], ast.Slice):
            yield from (f"{function.text(node)} + 1", f"{function.text(node)} - 1")


def _incomplete_condition(function: Function, node: ast.expr) -> Iterator[str]:
    if not _is_condition(function, node) or isinstance(function.parents[node], ast.BoolOp):
        return
    text = function.text(node)
    joinable = f"({text})" if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or) else text
    for part in (part for part in ast.walk(function.parents[node]) if isinstance(part, ast.Subscript)):
        holder, key = function.operand(part.value), function.text(part.slice)
        if "IndexError" in function.clues.raised and not isinstance(part.slice, ast.Slice):
            yield f"len({holder}) > {key} and {joinable}"
        if "KeyError" in function.clues.raised:
            yield f"{key} in {holder} and {joinable}"
    for name in function.values_in(node) or function.names_at(node):
        yield from (f"{name} and {joinable}", f"not {name} or {text}")
        yield from (f"{name} is not None and {joinable}", f"{name} is None or {text}")


def _no_fallback(function: Function, node: ast.expr) -> Iterator[str]:
    """A value that may be None is used as a container, a text or a number."""
    if isinstance(node, (ast.Name, ast.Attribute, ast.Call)) and _is_read(node) and function.clues.met_none:
        parent = function.parents[node]
        if not isinstance(parent, ast.Expr) and getattr(parent, "func", None) is not node:
            yield from (f"({function.text(node)} or {empty})" for empty in ("[]", "{}", '""', "0"))


def _needless_condition(function: Function, node: ast.expr) -> Iterator[str]:
    if isinstance(node, ast.BoolOp):
        word = " or " if isinstance(node.op, ast.Or) else " and "
        for dropped in node.values:
            yield word.join(function.operand(value) for value in node.values if value is not dropped)


def _too_few_types(function: Function, node: ast.expr) -> Iterator[str]:
    """A test of a type, or a handler, leaves one out."""
    match function.parents[node]:
        case ast.Call(func=ast.Name(id="isinstance"), args=[_, types]) if types is node:
            others = [*_TYPES, *(name for name in _ABSTRACT_TYPES if name in function.imported)]
            yield from others[len(_TYPES) :]
        case ast.ExceptHandler():
            others = list(function.clues.raised)
        case _:
            return
    present = [function.text(part) for part in (node.elts if isinstance(node, ast.Tuple) else [node])]
    yield from (f"({', '.join([*present, other])})" for other in others if other not in present)


def _similar_name(function: Function, node: ast.expr) -> Iterator[str]:
    """A function, a constant or an attribute was taken for another of its file."""
    if isinstance(node, ast.Attribute) and _is_read(node):
        similar = most_similar(node.attr, function.file_attributes)
        yield from (function.text(node).removesuffix(node.attr) + other for other in similar)
    elif isinstance(node, ast.Name) and _is_read(node) and node.id in function.file_names:
        yield from most_similar(node.id, function.file_names)


def _needless_argument(function: Function, node: ast.expr) -> Iterator[str]:
    if isinstance(node, ast.Call):
        yield re.sub(r",\s*[\w.=]+\)\Z", ")", function.text(node))


EXPRESSION_PATTERNS: tuple[Callable[[Function, ast.expr], Iterator[str]], ...] = (
    _falsy_for_none,
    _wrong_name,
    _related_function,
    _forgotten_argument,
    _too_few_types,
    _loose_or_strict_regex,
    _misplaced_bracket,
    _number_off_by_one,
    _similar_name,
    _no_fallback,
    _missing_call,
    _incomplete_condition,
    _needless_call,
    _needless_argument,
    _needless_condition,
)
