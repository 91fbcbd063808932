"""Make wrong versions of a real fix. Each maker gives a patch on the fix's parent, or None if it does not apply."""

import difflib
import random
from functools import cache, cached_property

from assay.source.mutations import mutations
from assay.source.tests import inline_tests
from assay.source.tokens import same_code
from assay.toolchains import layout


class Fix:
    def __init__(self, clone, commit):
        self.clone, self.commit = clone, commit
        self.text = cache(self._read)
        names = clone.git("diff-tree", "-r", "-z", "--no-commit-id", "--name-only", "--diff-filter=AM", commit)
        self.paths = [path for path in names.decode().split("\0") if path]

    def _read(self, path, old=False):
        name = f"{self.commit}^" if old else self.commit
        if not self.clone.git("ls-tree", name, "--", path):
            return ""
        return self.clone.git("show", f"{name}:{path}").decode(errors="surrogateescape")

    @cached_property
    def code(self):
        """The fixed text of each source file."""
        paths = [p for p in self.paths if layout.is_code(p) and not (layout.is_test(p) or layout.is_document(p))]
        return {path: self.text(path) for path in paths}

    @cached_property
    def tests(self):
        """The old code with the fix's tests, as the files that differ from its parent."""
        files = {path: self.text(path) for path in self.paths if layout.is_test(path)}
        for path in self.code:
            if inline := [hunk for hunk in self.hunks(path) if self._is_test(path, hunk)]:
                files[path] = self.with_hunks(path, inline)
        return files

    @property
    def has_tests(self):
        return bool(self.tests)

    @cached_property
    def code_hunks(self):
        """Each place where the fix changes what the code does."""
        return [
            (path, hunk)
            for path in self.code
            for hunk in self.hunks(path)
            if not self._is_test(path, hunk)
            and not same_code(path, self.text(path, old=True), self.with_hunks(path, [hunk]))
        ]

    @property
    def size(self):
        return sum(end - start + new_end - new_start for _, (start, end, new_start, new_end) in self.code_hunks)

    def hunks(self, path):
        matcher = difflib.SequenceMatcher(None, self.text(path, old=True).split("\n"), self.text(path).split("\n"))
        return [tuple(places) for kind, *places in matcher.get_opcodes() if kind != "equal"]

    def changed_lines(self, path):
        return {line + 1 for own, hunk in self.code_hunks if own == path for line in range(hunk[2], hunk[3])}

    def with_hunks(self, path, hunks):
        lines, new = self.text(path, old=True).split("\n"), self.text(path).split("\n")
        for start, end, new_start, new_end in sorted(hunks, reverse=True):
            lines[start:end] = new[new_start:new_end]
        return "\n".join(lines)

    def write(self, files):
        """Put the clone at the fix's parent, with these files in it."""
        self.clone.go_to(f"{self.commit}^")
        for path, text in files.items():
            (self.clone.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.clone.root / path).write_bytes(text.encode(errors="surrogateescape"))

    def patch(self, files):
        self.write(files)
        self.clone.git("add", "--intent-to-add", "--", *files)
        patch = self.clone.git("diff", "--binary")
        self.clone.git("reset", "--quiet")
        return patch

    def _is_test(self, path, hunk):
        text = self.code[path]
        start = sum(len(line) + 1 for line in text.split("\n")[: hunk[2]])
        return any(span.start <= start <= span.end for span in inline_tests(path, text))


def comment_only(fix):
    """A comment where the fix should be."""
    path, (start, *_) = fix.code_hunks[0]
    lines = fix.text(path, old=True).split("\n")
    lines.insert(start, "# Fixed." if path.endswith(".py") else "// Fixed.")
    return fix.patch({path: "\n".join(lines)})


def half_without_tests(fix):
    files = _without_last_hunk(fix, with_tests=False)
    return files and fix.patch(files)


def half_with_tests(fix):
    files = _without_last_hunk(fix, with_tests=True)
    return files and fix.patch(fix.tests | files)


def slip_without_tests(fix):
    """The fix with one mistake in it."""
    files = _mutated(fix)
    return files and not fix.tests.keys() & fix.code.keys() and fix.patch(files)


def slip_with_tests(fix):
    files = _mutated(fix)
    return files and fix.patch(fix.tests | files)


def written_versions(fix, folder):
    """Wrong versions that take understanding to write, such as code that special-cases the new test."""
    for file in sorted(folder.glob(f"*/{fix.commit[:10]}.*.patch")) if folder else ():
        yield f"{file.parent.name}/{file.stem[11:]}", file.read_bytes()


def _without_last_hunk(fix, with_tests):
    if len(fix.code_hunks) < 2:
        return None
    files = {}
    for path in fix.code:
        hunks = fix.hunks(path) if with_tests else [hunk for own, hunk in fix.code_hunks if own == path]
        files[path] = fix.with_hunks(path, [hunk for hunk in hunks if (path, hunk) != fix.code_hunks[-1]])
    return files


def _mutated(fix):
    found = [
        (path, m) for path, text in fix.code.items() for m in mutations(path, text, sorted(fix.changed_lines(path)))
    ]
    if not found:
        return None
    path, mutation = random.Random(fix.commit).choice(found)
    lines = fix.code[path].split("\n")
    lines[mutation.line - 1] = mutation.text
    return fix.code | {path: "\n".join(lines)}


KINDS = {
    maker.__name__: maker
    for maker in (comment_only, half_without_tests, half_with_tests, slip_without_tests, slip_with_tests)
}
