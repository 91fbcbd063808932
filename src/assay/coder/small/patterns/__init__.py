"""The shapes that small fixes to Python code most often take: a wrong name, a missing guard, a missing call.

They follow the published catalogues of one-statement bugs (ManySStuBs4J, PySStuBs). None takes a value from a test.
"""

import ast
from collections.abc import Collection, Iterator

from assay.coder.small.patterns.expressions import EXPRESSION_PATTERNS
from assay.coder.small.patterns.function import Clues, parsed
from assay.coder.small.patterns.statements import STATEMENT_PATTERNS
from assay.coder.small.units import Unit


def python_fixes(unit: Unit, indexes: Collection[int], clues: Clues) -> Iterator[tuple[int, list[str]]]:
    """Versions of a function, each with the index of the line that it changes. The likelier patterns come first.

    A version is not sure to compile.
    """
    function = parsed(unit, clues)
    if function is None:
        return
    body = [node for statement in function.node.body for node in ast.walk(statement)]
    # Before Python 3.12, the parts of an f-string that spans lines have no true positions.
    misplaced = {part for node in body if _is_long_f_string(node) for part in ast.walk(node)}
    expressions = [n for n in body if isinstance(n, ast.expr) and n.lineno - 1 in indexes and n not in misplaced]
    statements = [n for n in body if isinstance(n, ast.stmt) and n.lineno - 1 in indexes and function.starts_line(n)]
    for rewrite in EXPRESSION_PATTERNS:
        for expression in expressions:
            for new in rewrite(function, expression):
                yield expression.lineno - 1, function.with_expression(expression, new)
    for change in STATEMENT_PATTERNS:
        for statement in statements:
            for lines in change(function, statement):
                yield statement.lineno - 1, lines


def _is_long_f_string(node: ast.AST) -> bool:
    return isinstance(node, ast.JoinedStr) and node.lineno != node.end_lineno
