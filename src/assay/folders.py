"""The names of the folders that tools make, which are no part of a project's own source."""

VERSION_CONTROL = frozenset({".git", ".hg", ".svn", ".jj", ".bzr"})
CACHES = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".pytype", ".pyre"}
    | {".import_linter_cache", ".nyc_output", ".parcel-cache", ".turbo", ".sass-cache", ".gradle", ".zig-cache"}
)
PACKAGES = frozenset(
    {"node_modules", "bower_components", "__pypackages__", ".venv", ".tox", ".nox", ".eggs", ".terraform"}
)
BUILD_OUTPUT = frozenset({".next", ".nuxt", ".svelte-kit", ".dart_tool", ".stack-work", "dist-newstyle"})
# The name alone says that a tool made it.
GENERATED = VERSION_CONTROL | CACHES | PACKAGES | BUILD_OUTPUT

# Projects also keep source under these names, so it takes more, such as an ignore rule, to leave one out for good.
LIKELY_PACKAGES = frozenset({"venv", "site-packages"})
LIKELY_OUTPUT = frozenset(
    {"build", "_build", ".build", "dist", "out", "target", "obj", "coverage", "htmlcov", ".cache", "DerivedData"}
    | {"test-results", "playwright-report", "zig-out", "Pods"}
)
VENDORED = frozenset({"vendor", "third_party"})

# What a quick look round a project, as for its manifests, does not enter.
SKIPPED = GENERATED | LIKELY_PACKAGES | LIKELY_OUTPUT | VENDORED

# What a folder holds if, whatever its name, it is a Python environment or a build's output.
ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})
BUILD_MARKERS = frozenset({"CACHEDIR.TAG", "CMakeCache.txt", "meson-info"})
