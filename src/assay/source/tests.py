"""Find the tests in a file, and the assertions in each: in test files, and among the code."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from assay.source.functions import DEFINITIONS, LAMBDAS, name_of, owner_of, preamble, whole
from assay.source.tokens import comments, tokens, tokens_in
from assay.source.tree import (
    CACHED_FILES,
    CALLS,
    MEMBERS,
    Tree,
    ancestors,
    first_line,
    is_comment,
    is_docstring,
    is_string,
    last_line,
    outermost,
    parse,
    walk,
)

if TYPE_CHECKING:
    from tree_sitter import Node

_TEST_NAME = re.compile(r"test|Test(?!Main$)")
_GO_TEST_NAME = re.compile(r"(Test(?!Main$)|Example|Fuzz)(?![a-z])")
_TEST_ATTRIBUTE = re.compile(
    r"[@\[,]\s*(\w+(::|\.|\\))*(test|rstest|test_case|quickcheck|\w*Test|TestCase|TestMethod|Fact|Theory)\b"
)
_TEST_MACRO = re.compile(r"(\w+_)?(TEST|UTEST|SCENARIO)(_[FP]|_CASE\w*)?|Test")
_TEST_CALL = re.compile(r"(\w+\.)?[xf]?(test|it|specify|scenario)(\.\w+)*")
_SUITE_CALL = re.compile(r"(\w+\.)?[xf]?(describe|context|suite)(\.\w+)*")
_ASSERTING_NAME = re.compile(
    r"_*(\w+_)?(?i:assert|expect|refute|verify|should|must_|wont_)\w*|(REQUIRE|CHECK)\w*|_?check(_\w+|[A-Z]\w*)?"
    r"|raises|warns|fail|FAIL|panic|deepEqual|strictEqual"
)
_GO_FAILURE = re.compile(r"(t|tt|tb|b|f)\.(Error|Fatal|Fail)\w*")
_GO_OUTPUT = re.compile(r"//\s*(Unordered o|O)utput:")
# The methods of AVA's, tap's and tape's `t` that assert nothing.
_NOT_ASSERTING = frozenset({"test", "end", "log", "comment", "teardown", "after", "before", "skip", "mock", "timeout"})
_ARGUMENTS = frozenset({"arguments", "argument_list", "token_tree", "block", "do_block"})
_RUST_TEST_ONLY = re.compile(r"#\[\s*(cfg\s*\(\s*(all\s*\(\s*)?test\b|(\w+::)*(test|rstest)\b)")


@dataclass(frozen=True)
class Assertion:
    line: int
    text: str
    tokens: tuple[str, ...]


@dataclass(frozen=True)
class Test:
    """Lines `first` to `last`, with its decorators or attributes."""

    __test__ = False

    # `Class.test_name`, `module::name`, `Suite.Case` or `suite > case`, as the language has it.
    name: str
    first: int
    last: int
    text: str
    # The whole test but for its name, so that a test which was only renamed has the same.
    tokens: tuple[str, ...]
    assertions: tuple[Assertion, ...]
    is_doctest: bool = False


@dataclass(frozen=True)
class Span:
    """Characters `start` to `end` of a file."""

    start: int
    end: int
    name: str
    top_level: bool = False


def find_tests(path: str, text: str) -> list[Test]:
    """Every test that the file defines, doctests included, in order. A subtest is part of its test."""
    return list(_all_tests(path, text))


@functools.lru_cache(maxsize=CACHED_FILES)
def _all_tests(path: str, text: str) -> list[Test]:
    tree = parse(path, text)
    if tree is None:
        return []
    found = [_test(tree, node) for node in outermost(tree.root, lambda node: bool(_test_name(tree, node)))]
    found += [_doctest(path, text, span) for span in doctests(path, text)]
    return sorted(found, key=lambda test: test.first)


def inline_tests(path: str, text: str) -> list[Span]:
    """The outermost items of a Rust or Python file that are there only for testing."""
    tree = parse(path, text)
    if tree and tree.language.name == "rust":
        return list(_rust_test_items(tree))
    if tree and tree.language.name == "python":
        return list(_python_test_items(tree))
    return []


def doctests(path: str, text: str) -> list[Span]:
    """Each docstring or run of doc comments that holds an example, named after what it documents."""
    tree = parse(path, text) if ">>>" in text or "```" in text else None
    if tree and tree.language.name == "rust":
        return list(_rust_doctests(tree))
    if tree and tree.language.name == "python":
        return list(_python_doctests(tree))
    return []


def _test_name(tree: Tree, node: Node) -> str:
    """The node's own name if it is a test, without that of its class or suite."""
    language = tree.language.name
    if node.type in CALLS:
        return _title(tree, node, _TEST_MACRO if language in ("c", "cpp") else _TEST_CALL)
    if node.type not in DEFINITIONS or not (name := name_of(tree, node)):
        return ""
    if language == "go":
        return name if _GO_TEST_NAME.match(name) else ""
    if language in ("c", "cpp"):
        if _TEST_MACRO.fullmatch(name) and (declarator := node.child_by_field_name("declarator")):
            return ".".join(re.findall(r"\w+", tree.field(declarator, "parameters")))
        if _TEST_MACRO.fullmatch(tree.field(node, "type")):
            return name
    if _TEST_ATTRIBUTE.search(_attributes(tree, node)):
        return name
    return name if language != "rust" and _TEST_NAME.match(name) else ""


def _attributes(tree: Tree, function: Node) -> str:
    own = [child for child in function.children if child.type in ("modifiers", "attribute_list")]
    above = preamble(function, with_comments=tree.language.name in ("php", "rust"))
    if tree.language.name == "rust":
        above = [node for node in above if not is_comment(node)]
    return " ".join(tree.text_of(node) for node in (*above, *own))


def _title(tree: Tree, call: Node, callee: re.Pattern[str]) -> str:
    """The title in a call such as `it("title", () => …)`, `it "title" do` or `TEST_CASE("title") {`."""
    arguments = call.child_by_field_name("arguments")
    if arguments is None or not arguments.named_children or not callee.fullmatch(".".join(_callee(tree, call))):
        return ""
    parts = [part.named_children[-1] if part.type == "argument" else part for part in arguments.named_children]
    has_body = call.child_by_field_name("block") or _block_after(call) or any(p.type in LAMBDAS for p in parts[1:])
    if not has_body and not (is_string(parts[0]) and len(parts) > 1):
        return ""
    return tree.text_of(parts[0]).strip("'\"`")


def _block_after(call: Node) -> Node | None:
    """The grammar reads Catch2's `TEST_CASE("title") { … }` as a call and, apart from it, a block."""
    block = call.parent.next_named_sibling if call.parent else None
    return block if block and block.type == "compound_statement" else None


def _callee(tree: Tree, call: Node) -> list[str]:
    """The names that lead to a call, without any arguments: `expect`, `toBe` for `expect(x).toBe(1)`."""
    parts = walk(call, stop=lambda node: node.type in _ARGUMENTS or is_string(node) or node.type in LAMBDAS)
    return [tree.text_of(part) for part in parts if part.is_named and not part.child_count]


def _qualified(tree: Tree, node: Node, name: str) -> str:
    holders = list(ancestors(node))[::-1]
    if node.type in CALLS:
        suites = (_title(tree, holder, _SUITE_CALL) for holder in holders if holder.type in CALLS)
        return " > ".join([*filter(None, suites), name])
    if tree.language.name == "rust":
        return "::".join([*(tree.field(holder, "name") for holder in holders if holder.type == "mod_item"), name])
    return ".".join(filter(None, (owner_of(tree, node), name)))


def _test(tree: Tree, node: Node) -> Test:
    statement, name = whole(node), _test_name(tree, node)
    parts = [*preamble(statement, with_comments=False), statement]
    if node.type in CALLS and (block := _block_after(node)):
        parts.append(block)
    words = [token.text for part in parts for token in tokens_in(tree, part)]
    title = name if node.type in CALLS else name.rpartition(".")[2]
    if own := next((word for word in words if word.strip("'\"`") == title), None):
        words.remove(own)
    assertions = [assertion for part in parts for assertion in _assertions(tree, part)]
    if tree.language.name == "go" and (output := _example_output(tree, node)):
        assertions.append(output)
        words += output.tokens
    text = tree.text[tree.start(parts[0]) : tree.end(parts[-1])]
    first, last = first_line(parts[0]), last_line(parts[-1])
    return Test(_qualified(tree, node, name), first, last, text, tuple(words), tuple(assertions))


def _assertions(tree: Tree, test: Node) -> Iterator[Assertion]:
    seen = set()
    for node in outermost(test, lambda node: _asserts(tree, node)):
        statement = _asserting_statement(tree, node)
        if statement.id not in seen:
            seen.add(statement.id)
            words = tuple(token.text for token in tokens_in(tree, statement))
            yield Assertion(first_line(statement), tree.text_of(statement), words)


def _asserts(tree: Tree, node: Node) -> bool:
    if node.type == "assert_statement":
        return True
    if node.type == "member_expression":
        return tree.field(node, "property") == "should"
    if node.type not in CALLS or _test_name(tree, node) or not (names := _callee(tree, node)):
        return False
    if tree.language.name == "go":
        arguments = node.child_by_field_name("arguments")
        # A helper that is given `t` can fail the test.
        given_t = arguments and arguments.named_children and tree.text_of(arguments.named_children[0]) == "t"
        if given_t or names[0] == "require" or _GO_FAILURE.fullmatch(".".join(names)):
            return True
    elif names[0] == "t" and len(names) == 2 and tree.language.name != "rust":
        return names[1] not in _NOT_ASSERTING
    if tree.language.name == "rust" and node.type != "macro_invocation":
        names = [name for name in names if name != "expect"]
    return any(_ASSERTING_NAME.fullmatch(name) for name in names)


def _asserting_statement(tree: Tree, node: Node) -> Node:
    """All that belongs to an assertion: the rest of its chain, the block that must raise, the `if` that fails."""
    while node.parent and (node.parent.type in MEMBERS or node.parent.child_by_field_name("function") == node):
        node = node.parent
    nearest = list(ancestors(node))[:4]
    if any(holder.type == "with_item" for holder in nearest[:2]):
        return next(holder for holder in nearest if holder.type == "with_statement")
    callee = ".".join(_callee(tree, node)) if node.type in CALLS else ""
    if _GO_FAILURE.fullmatch(callee) or callee.rpartition(".")[2] in ("fail", "panic"):
        return next((holder for holder in nearest if holder.type in ("if_statement", "if_expression")), node)
    return node


def _example_output(tree: Tree, function: Node) -> Assertion | None:
    """A Go example is checked against its last comment."""
    lines = comments(tree, function)
    start = next((index for index, line in enumerate(lines) if _GO_OUTPUT.match(line)), None)
    if start is None:
        return None
    text = "\n".join(lines[start:])
    return Assertion(last_line(function) - len(lines) + start, text, tuple(text.replace("//", " ").split()))


def _doctest(path: str, text: str, span: Span) -> Test:
    """Only the examples count: the prose around them may change freely."""
    passage, first = text[span.start : span.end], text.count("\n", 0, span.start) + 1
    assertions: list[Assertion] = []
    words: list[str] = []
    if path.lower().endswith(".rs"):
        for example in re.finditer(r"```(.*)\n((?s:.*?))```", passage):
            code = "fn example() {" + re.sub(r"(?m)^\s*//[/!] ?(# )?", "", example[2]) + "}"
            line = first + passage.count("\n", 0, example.start(2))
            words += [example[1].strip(), *(token.text for token in tokens(path, code))]
            if tree := parse(path, code):
                assertions += [Assertion(line + a.line - 1, a.text, a.tokens) for a in _assertions(tree, tree.root)]
    else:
        for example in re.finditer(r""">>>.*(?:\n[ \t]*(?!>>>|"{3}|'{3})\S.*)*""", passage):
            line = first + passage.count("\n", 0, example.start())
            assertions.append(Assertion(line, example[0], tuple(example[0].split())))
            words += assertions[-1].tokens
    last = first + passage.rstrip("\n").count("\n")
    return Test(f"{span.name} (doctest)".lstrip(), first, last, passage, tuple(words), tuple(assertions), True)


def _rust_test_items(tree: Tree) -> Iterator[Span]:
    def is_for_tests(node: Node) -> bool:
        return node.type in ("mod_item", "function_item") and bool(_RUST_TEST_ONLY.search(_attributes(tree, node)))

    for item in outermost(tree.root, is_for_tests):
        top = next(node for node in preamble(item, with_comments=True) if not is_comment(node))
        name = f"{'mod' if item.type == 'mod_item' else 'fn'} {tree.field(item, 'name')}"
        yield Span(tree.start(top), tree.end(item), name, top_level=item.parent == tree.root)


def _python_test_items(tree: Tree) -> Iterator[Span]:
    for statement in tree.root.children:
        node = statement.child_by_field_name("definition") or statement
        name = tree.field(node, "name")
        if name.lower().startswith("test") or "TestCase" in tree.field(node, "superclasses"):
            tests = outermost(node, lambda part: bool(_test_name(tree, part)))
            if any(any(_assertions(tree, test)) for test in tests):
                yield Span(*_whole_lines(tree, statement), name, top_level=True)


def _python_doctests(tree: Tree) -> Iterator[Span]:
    for node in outermost(tree.root, is_docstring):
        if ">>>" in tree.text_of(node):
            owner = node.parent.parent if node.parent else None
            name = ".".join(filter(None, (owner_of(tree, owner), tree.field(owner, "name")))) if owner else ""
            yield Span(*_whole_lines(tree, node), name)


def _rust_doctests(tree: Tree) -> Iterator[Span]:
    def is_documentation(node: Node | None) -> bool:
        return bool(node and node.type == "line_comment" and node.child_by_field_name("doc"))

    for top in outermost(tree.root, is_documentation):
        if is_documentation(top.prev_sibling):
            continue
        bottom = top
        while bottom.next_sibling and is_documentation(bottom.next_sibling):
            bottom = bottom.next_sibling
        start, end = _whole_lines(tree, top)[0], _whole_lines(tree, bottom)[1]
        if "```" in tree.text[start:end]:
            item = bottom.next_sibling if top.child_by_field_name("outer") else None
            while item and (item.type == "attribute_item" or is_comment(item)):
                item = item.next_sibling
            name = "::".join(filter(None, (owner_of(tree, item), tree.field(item, "name")))) if item else ""
            yield Span(start, end, name)


def _whole_lines(tree: Tree, node: Node) -> tuple[int, int]:
    start = tree.text.rfind("\n", 0, tree.start(node)) + 1
    return start, tree.text.find("\n", tree.end(node) - 1) + 1 or len(tree.text)
