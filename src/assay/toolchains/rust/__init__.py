"""Rust crates and workspaces, built by cargo."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from assay.places import user_folder
from assay.toolchains.check import Check
from assay.toolchains.manifests import Project
from assay.toolchains.output.findings import Findings
from assay.toolchains.rust.coverage import RustMeter
from assay.toolchains.rust.output import read_cargo
from assay.toolchains.toolchain import Copy, Install, PackageToolchain, PrivateCaches, Runner, Seed, Words
from assay.toolchains.words import VERSION, after_dashes

_JSON = "--message-format=json"
_OWN_OUTPUT = r"--message-format|--no-run"


def _narrow(arguments: Words, targets: Sequence[str]) -> Words:
    """By name, or by the files in `tests`. Any other file, or a mixture, needs the whole suite."""
    if not any(target.endswith(".rs") for target in targets):
        return after_dashes(arguments, targets)
    files = [found[1] for target in targets if (found := re.fullmatch(r"tests/([\w-]+)\.rs", target))]
    if len(files) < len(targets):
        return arguments
    return [*(word for file in files for word in ("--test", file)), *arguments]


class Rust(PackageToolchain):
    name = "rust"
    languages: ClassVar = {"rust": ".rs"}
    markers = ("Cargo.toml",)
    members_stand_alone = False
    programs = r"cargo|rustc"
    test_commands = r"cargo (?:test|nextest)"
    runners = (
        Runner(
            r"cargo test",
            "test",
            flags=(_JSON, "--no-fail-fast"),
            read=read_cargo,
            narrow=_narrow,
            counts=True,
            own_output=_OWN_OUTPUT,
        ),
        Runner(r"cargo (?:build|check)", "build", (_JSON,), read=read_cargo, own_output=_OWN_OUTPUT),
        Runner(r"cargo clippy", "lint", (_JSON,), read=read_cargo, own_output=_OWN_OUTPUT),
        Runner(r"cargo fmt", "lint"),
    )
    builds_itself = True
    not_downloaded = r"--offline was specified|you're using offline mode"
    missing_program = r"^error: no such command"
    machine_lines = r'^\{"reason":'
    meter = RustMeter()
    test_files = r"(?:tests?|[^/]*_tests?)\.rs"
    judge_files = r"\.?clippy\.toml|\.cargo/config(?:\.toml)?|\.?rustfmt\.toml|\.config/nextest\.toml"
    judge_settings: ClassVar = {
        "Cargo.toml": (
            *("test", "lints", "profile", "package.autotests", "lib.test", "lib.doctest", "lib.harness"),
            *("workspace.lints", "workspace.exclude", "workspace.default-members"),
        )
    }
    steers_runner = r"\bcfg!\(test\)|\bcfg\(not\(test\)\)|macro_rules! *assert(?:_eq|_ne)?\b"
    inline_test = r"test\]"
    package_name = rf"[A-Za-z][\w-]*(@[=^~<>]*{VERSION})?"
    package_example = "serde@1"
    cache_folders: ClassVar = {"CARGO_HOME": "cargo"}

    def checks(self, project: Project) -> Iterator[Check]:
        scope = " --workspace" if self.covers_nested(project) else ""
        # A build script may compile C.
        native = ("c",) if any(path.rpartition("/")[2] == "build.rs" for path in project.files) else ()
        checks = [
            project.check("build", f"cargo build{scope}"),
            project.check("test", f"cargo test{scope}", optional=True),
        ]
        if _uses_clippy(project):
            checks.append(project.check("lint", f"cargo clippy{scope}"))
        yield from (replace(check, also_covers=native, excluded=tuple(project.nested)) for check in checks)

    def covers_nested(self, project: Project) -> bool:
        return project.value("Cargo.toml", "workspace") is not None

    def redirect_outputs(self, scratch: Path) -> Mapping[str, str]:
        return {"CARGO_TARGET_DIR": f"{scratch}/target"}

    def read_output(self, lines: Sequence[str]) -> Findings:
        return read_cargo(lines)

    def prepare_copy(self, copy: Copy) -> Mapping[str, str]:
        # Shared by the copies, so that dependencies compile once, but never with the project, whose files are older.
        return {"CARGO_TARGET_DIR": str(copy.shared / "target")}

    def fetch_command(self, project: Project) -> str:
        return "cargo fetch"

    def install(self, project: Project, package: str) -> Install:
        return Install(project.path, [["cargo", "add", "--", package], ["cargo", "fetch"]])

    def cache_variables(self, caches: PrivateCaches) -> Mapping[str, str]:
        return {"CARGO_NET_OFFLINE": "true"} if caches.offline else {}

    def seeds(self) -> Iterator[Seed]:
        index = "registry/index/*/config.json registry/index/*/.cache/[12]/* registry/index/*/.cache/*/*/*"
        actions = {"link": "config config.toml bin registry/cache/*/*", "copy": f"{index} git/db/*"}
        yield Seed("cargo", user_folder("CARGO_HOME", ".cargo"), actions, r"\bcargo\b", ("Cargo.toml", "Cargo.lock"))


def _uses_clippy(project: Project) -> bool:
    lints = any(project.value("Cargo.toml", *keys, "lints", "clippy") is not None for keys in ((), ("workspace",)))
    denied = any(
        re.search(r"#!\[(deny|warn|forbid)\([^)]*clippy::", project.text(f"src/{name}.rs")) for name in ("lib", "main")
    )
    return lints or denied or project.has("clippy.toml", ".clippy.toml")
