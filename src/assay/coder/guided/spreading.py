"""Carry a rename that the model made on one line to the rest of the project, where no test may be watching."""

import re
from collections.abc import Sequence

from assay.coder.guided.sources import Sources, is_test
from assay.coder.guided.units import Unit, language_of

MAX_FILES = 20


def spread_rename(unit: Unit, lines: Sequence[str], task: str, sources: Sources) -> dict[str, str]:
    """The new text of each file that uses the old name. Empty unless the task names both, and the old one is gone."""
    before, after = (re.findall(r"\w+|\S", text) for text in (unit.text, "\n".join(lines)))
    changed = [i for i, (a, b) in enumerate(zip(before, after, strict=False)) if a != b]
    if len(before) != len(after) or len({(before[i], after[i]) for i in changed}) != 1:
        return {}
    at = changed[0]
    old, new = before[at], after[at]
    if not {old, new} <= set(re.findall(r"[^\W\d]\w*", task)):
        return {}
    language = language_of(unit.path)
    code = {p: text for p, text in sources.texts.items() if language_of(p) == language and not is_test(p)}
    defined = re.compile(rf"\b(?:def|class|function|func|fn|type) {old}\b|^{old} =|^\s*{old}: \w|\.{old} = ", re.M)
    if any(defined.search(text) for text in code.values()):
        return {}
    if at > 1 and before[at - 1] == ".":
        # Other objects may have an attribute of that name, so it is only renamed on the same variable.
        use = re.compile(rf"(?<=\b{re.escape(before[at - 2])}\.){old}\b")
        users = list(code) if before[at - 2].isidentifier() and before[at - 2] not in ("self", "this") else [unit.path]
    else:
        use = re.compile(rf"""(?<![\w."']){old}\b""")
        imports = re.compile(rf"\bimport (?:[\w, ]*|[({{][\w,\s]*)\b{old}\b")
        users = [path for path, text in code.items() if path == unit.path or imports.search(text)]
    texts = {path: use.sub(new, code[path]) for path in users if path in code and use.search(code[path])}
    return texts if len(texts) <= MAX_FILES else {}
