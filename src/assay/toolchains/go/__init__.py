"""Go modules."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import ClassVar
from urllib.parse import quote

from assay.places import system_cache, user_folder
from assay.toolchains.check import Check
from assay.toolchains.go.coverage import GoMeter
from assay.toolchains.go.output import read_go, read_go_json
from assay.toolchains.manifests import Folder, Project
from assay.toolchains.output.findings import Findings
from assay.toolchains.toolchain import Install, Launch, PackageToolchain, PrivateCaches, Runner, Seed, Words
from assay.toolchains.words import VERSION


def _narrow(arguments: Words, targets: Sequence[str]) -> Words:
    names = [target.rpartition(" ")[2].partition("/")[0] for target in targets]
    is_test = [re.fullmatch(r"(Test|Example|Fuzz)\w*", name) for name in names]
    if all(is_test):
        return ["-run", f"^({'|'.join(dict.fromkeys(names))})$", *arguments]
    if any(is_test):  # One command cannot choose both tests and folders.
        return arguments
    folders = (PurePosixPath(target).parent if target.endswith(".go") else PurePosixPath(target) for target in targets)
    return [word for word in arguments if word != "./..."] + [f"./{folder}" for folder in folders]


class Go(PackageToolchain):
    name = "go"
    languages: ClassVar = {"go": ".go"}
    markers = ("go.mod",)
    programs = r"go|golangci-lint|gotestsum"
    test_commands = r"go test|gotestsum"
    runners = (
        Runner(
            r"go test",
            "test",
            flags=("-json", "-count=1"),
            read=read_go_json,
            narrow=_narrow,
            counts=True,
            own_output="-bench",
        ),
        # Without an output path, `go build` drops a binary into the project.
        Runner(r"go build(?= \./\.\.\.$)", "build", ("-o", "/dev/null")),
        Runner(r"go build", "build"),
        Runner(r"go vet|golangci-lint", "lint"),
    )
    builds_itself = True
    nothing_to_run = r"^no packages to (?:vet|test)"
    not_downloaded = r"module lookup disabled|^go: download go\S+ for \S+: toolchain not available"
    meter = GoMeter()
    test_files = r"[^/]*_test\.go"
    judge_files = r"\.golangci\.\w+"
    steers_runner = r"\btesting\.Testing\(\)|func init\(\) *\{[^}]*os\.Exit\(0\)"
    package_name = rf"[a-z0-9][a-z0-9-]*(\.[a-z0-9-]+)+(/\w[\w.~-]*)*(@{VERSION})?"
    package_example = "golang.org/x/text@v0.14.0"
    cache_folders: ClassVar = {"GOCACHE": "go-build", "GOMODCACHE": "go-mod"}

    def checks(self, project: Project) -> Iterator[Check]:
        if any(name.startswith("_") for name in project.folder.split("/")):  # Go itself passes over such folders.
            return
        native = ("c",) if any(path.endswith((".c", ".cc", ".cpp")) for path in project.files) else ()
        inner = (path.parent for depth in ("*", "*/*", "*/*/*") for path in project.path.glob(f"{depth}/go.mod"))
        excluded = (
            *(os.path.relpath(path, project.path) for path in inner),
            *(n for n in project.names if n[0] == "_"),
        )
        checks = [project.check("build", "go build ./..."), project.check("test", "go test ./...", optional=True)]
        yield from (replace(check, also_covers=native, excluded=excluded) for check in (*checks, _linter(project)))

    def prelude(self, launch: Launch) -> str:
        """Read modules where the user's own runs do, since what Go has compiled is filed under their paths."""
        if self.name not in launch.check.toolchains:
            return ""
        theirs = _module_cache(_settings(os.environ))
        required = re.findall(r"(?m)^(?:require)?\s+(\S+) (v\S+)", launch.project.text("go.mod"))
        modules = [re.sub(r"[A-Z]", lambda upper: f"!{upper[0].lower()}", "@".join(pair)) for pair in required]
        absent = [module for module in modules if not os.path.isdir(theirs / module)]
        # That folder cannot be written, so it serves only if nothing that it lacks could be had in another way.
        archives = (theirs / "cache/download" / f"{module.replace('@', '/@v/')}.zip" for module in absent)
        elsewhere = any(map(os.path.exists, [*archives, *(launch.caches / "go-mod" / module for module in absent)]))
        if len(absent) == len(modules) or elsewhere or (absent and launch.network):
            return ""
        return f"export GOMODCACHE={shlex.quote(str(theirs))}; "

    def read_output(self, lines: Sequence[str]) -> Findings:
        return read_go(lines)

    def source_folders(self, printed: str, test: str) -> list[str]:
        """Go prints bare names, which belong to the test's package: some ending of its import path is a folder."""
        steps = test.partition(" ")[0].split("/") if printed.endswith(".go") else []
        return ["/".join(steps[start:]) for start in range(len(steps))]

    def fetch_command(self, project: Project) -> str:
        return "go mod download"

    def install(self, project: Project, package: str) -> Install:
        # Tidying drops a module that nothing imports yet, so it is fetched again afterwards.
        return Install(project.path, [["go", "get", package], ["go", "mod", "tidy", "-e"], ["go", "get", package]])

    def cache_variables(self, caches: PrivateCaches) -> Mapping[str, str]:
        settings = _settings(caches.user)
        variables = {"GOPATH": f"{caches.folder / 'go'}:{settings['GOPATH']}"}
        downloads = _module_cache(settings) / "cache/download"
        # A module cache is also a proxy. With the network it is left out, since it would answer for `@latest`.
        if not caches.network and os.path.isdir(downloads):
            usual = settings.get("GOPROXY", "").replace("off", "") or "https://proxy.golang.org,direct"
            variables |= {"GOPROXY": f"file://{quote(str(downloads))},{usual}", "GONOPROXY": "none"}
        return variables

    def seeds(self) -> Iterator[Seed]:
        built = Path(_settings(os.environ).get("GOCACHE") or system_cache() / "go-build")
        yield Seed("go-build", built, {"mirror": "[0-9a-f][0-9a-f]/"}, r"\bgo (build|test|run|vet)\b", ("go.mod",))


def _linter(project: Project) -> Check:
    settings = [name for name in project.names if name.startswith(".golangci.")]
    if not (settings and shutil.which("golangci-lint")):
        return project.check("lint", "go vet ./...", optional=True)
    fixes = any(re.search(r'\bfix"? *[:=] *true', project.text(name)) for name in settings)
    return replace(project.check("lint", "golangci-lint run"), on_copy=fixes)


def _settings(user: Mapping[str, str]) -> dict[str, str]:
    """The user's variables, over what `go env -w` has saved."""
    on_mac = sys.platform == "darwin"
    config = Path.home() / "Library/Application Support" if on_mac else user_folder("XDG_CONFIG_HOME", ".config")
    pairs = [*re.findall(r"(?m)^(\w+)=(.*)$", Folder(config).text("go/env")), *user.items()]
    return {"GOPATH": str(Path.home() / "go")} | {name: value for name, value in pairs if value}


def _module_cache(settings: Mapping[str, str]) -> Path:
    return Path(settings.get("GOMODCACHE") or f"{settings['GOPATH'].split(':')[0]}/pkg/mod")
