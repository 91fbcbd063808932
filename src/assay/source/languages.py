"""The languages that Assay can read, and the tree-sitter grammar of each. A grammar is loaded when first needed."""

import functools
import importlib.util
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tree_sitter


@dataclass(frozen=True)
class Language:
    # As a Markdown code fence and Pygments spell it.
    name: str
    suffixes: tuple[str, ...]
    # The module that holds the grammar, and its function that gives it. Without one, Pygments supplies the tokens.
    module: str = ""
    entry: str = "language"
    # What must stand before a method that is given without its class.
    class_opening: str = ""
    # Its grammar comes with the `grammars` extra.
    is_extra: bool = False


LANGUAGES = (
    Language("python", (".py", ".pyi"), "tree_sitter_python"),
    Language("go", (".go",), "tree_sitter_go"),
    Language("rust", (".rs",), "tree_sitter_rust"),
    Language("javascript", (".js", ".mjs", ".cjs"), "tree_sitter_javascript", class_opening="class _ {"),
    Language("jsx", (".jsx",), "tree_sitter_javascript", class_opening="class _ {"),
    Language("typescript", (".ts", ".mts", ".cts"), "tree_sitter_typescript", "language_typescript", "class _ {"),
    Language("tsx", (".tsx",), "tree_sitter_typescript", "language_tsx", "class _ {"),
    Language("java", (".java",), "tree_sitter_java", class_opening="class _ {"),
    Language("csharp", (".cs",), "tree_sitter_c_sharp", class_opening="class _ {", is_extra=True),
    Language("php", (".php",), "tree_sitter_php", "language_php", "<?php class _ {", is_extra=True),
    Language("c", (".c",), "tree_sitter_c"),
    # A header may be either, and the C++ grammar reads C too.
    Language("c", (".h",), "tree_sitter_cpp"),
    Language("cpp", (".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".ipp", ".inl"), "tree_sitter_cpp"),
    Language("ruby", (".rb",), "tree_sitter_ruby"),
    Language("bash", (".sh", ".bash"), "tree_sitter_bash"),
    Language("kotlin", (".kt", ".kts")),
    Language("swift", (".swift",)),
)
_BY_SUFFIX = {suffix: language for language in LANGUAGES for suffix in language.suffixes}


def language_for(path: str) -> Language | None:
    language = _BY_SUFFIX.get(PurePosixPath(path).suffix.lower())
    return _as_installed(language) if language and language.is_extra else language


def only_declares(path: str) -> bool:
    """Whether a file holds types for code that is elsewhere, and so nothing that runs."""
    return path.endswith((".pyi", ".d.ts", ".d.mts", ".d.cts"))


def lacks_its_grammar(path: str) -> bool:
    language = language_for(path)
    return language is not None and language.is_extra and not language.module


@functools.cache
def _as_installed(language: Language) -> Language:
    return language if importlib.util.find_spec(language.module) else replace(language, module="")


def language_of(path: str) -> str:
    """The name of a file's language, or else its suffix."""
    language = language_for(path)
    return language.name if language else PurePosixPath(path).suffix.lower().lstrip(".")


@functools.cache
def grammar(language: Language) -> "tree_sitter.Language":
    import tree_sitter

    return tree_sitter.Language(getattr(importlib.import_module(language.module), language.entry)())
