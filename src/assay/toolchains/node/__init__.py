"""JavaScript and TypeScript packages, run by Node or Bun, with npm, pnpm, Yarn or Bun as the package manager."""

import os
import re
import shlex
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from assay.places import system_cache, user_folder
from assay.toolchains.check import Check, Kind
from assay.toolchains.manifests import Folder, Project
from assay.toolchains.node.coverage import NodeMeter
from assay.toolchains.node.output import read_node
from assay.toolchains.node.runners import RUN, RUNNERS
from assay.toolchains.node.scripts import only_reads, package_manager, scripts_in
from assay.toolchains.output.findings import Findings
from assay.toolchains.toolchain import (
    Copy,
    Install,
    Invocation,
    Launch,
    PackageToolchain,
    PrivateCaches,
    Read,
    Seed,
    Words,
)
from assay.toolchains.words import VERSION, plain_words, recognise

# For each check, the names that projects give its script. The first that is there is taken.
_SCRIPTS: tuple[tuple[Kind, tuple[str, ...]], ...] = (
    ("build", ("build",)),
    ("test", ("test", "test:unit", "test-unit", "tests", "test:ci", "test:run")),
    ("lint", ("lint:check", "lint")),
    ("lint", ("typecheck", "type-check")),
)
_RECEIPTS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")


class Node(PackageToolchain):
    name = "node"
    languages: ClassVar = {
        "javascript": ".js .cjs .mjs .jsx .vue .svelte",
        "typescript": ".ts .cts .mts .tsx",
    }
    markers = ("package.json", "tsconfig.json", "bunfig.toml")
    programs = r"node|np[mx]|pnpm|yarn|bunx?|jest|vitest|mocha|tsc|eslint"
    test_commands = rf"{RUN}test|jest|vitest|mocha|node --test|bun test"
    launchers = r"npx|bunx|pnpm exec|(?:yarn|pnpm)(?= jest| vitest| mocha)|nyc|c8|cross-env(?: \w+=\S+)+"
    runners = RUNNERS
    nothing_to_run = r"^Could not find '|^Error: No test files found|^error: 0 test files matching"
    not_downloaded = r"ERR_PNPM_META_FETCH_FAIL|Error when performing the request to"
    meter = NodeMeter()
    test_files = r"(?:[^/]*[._-](?:test|spec)|test(?:-[^/]*)?)\.[cm]?[jt]sx?|[^/]*\.test-d\.ts"
    test_folders = r"__tests__|__snapshots__|__mocks__|__fixtures__"
    judge_files = (
        r"(?:jest|vitest|vite|ava|playwright|karma|babel|eslint)\.(?:config|conf|setup|workspace)\.\w+|setupTests\.\w+"
        r"|\.(?:mocharc|eslintrc|babelrc|taprc|c8rc|nycrc|prettierrc)(?:\.\w+)?|\.(?:eslint|prettier)ignore"
        r"|biome\.jsonc?|tsconfig[^/]*\.json|\.npmrc|\.yarnrc(?:\.yml)?|pnpm-workspace\.yaml|\.node-version"
        r"|bunfig\.toml|\.ox(?:lint|fmt)rc\.json|turbo\.json"
    )
    judge_settings: ClassVar = {
        "package.json": (
            "scripts",
            "config",
            "jest",
            "mocha",
            "ava",
            "tap",
            "c8",
            "nyc",
            "eslintConfig",
            "eslintIgnore",
        )
    }
    steers_runner = (
        r"\bassert\.\w+ *=[^=]|assert['\"]\)\.\w+ *=[^=]|process\.on\(['\"]exit[^\n]*(?:exitCode *= *0|exit\(0)"
    )
    exits_on_load = r"^process\.exit\(0?\)"
    package_folders = ("node_modules",)
    package_name = rf"(@[a-z0-9][\w.-]*/)?[A-Za-z0-9][\w.-]*(?<!\.tgz)(?<!\.gz)(@[=^~<>]*\w{VERSION}|@[=^~<>]*\w)?"
    package_example = "lodash@4"
    cache_folders: ClassVar = {
        "npm_config_cache": "npm",
        "NPM_CONFIG_CACHE": "npm",
        "PNPM_HOME": "pnpm",
        "YARN_CACHE_FOLDER": "yarn",
        "YARN_GLOBAL_FOLDER": "yarn-global",
        "BUN_INSTALL_CACHE_DIR": "bun",
        "SPAWN_WRAP_SHIM_ROOT": "spawn-wrap",
    }
    downloads = "ms-playwright puppeteer Cypress node/corepack"

    def checks(self, project: Project) -> Iterator[Check]:
        manager = package_manager(project)
        scripts, chosen = scripts_in(project.text), []
        for kind, names in _SCRIPTS:
            # One that watches for changes never ends.
            usable = (n for n in names if scripts.get(n) and not re.search(r"--watch(All)?( |$)", scripts[n]))
            if name := next(usable, ""):
                check = project.check(kind, _script_command(manager, name, scripts))
                hooks = f"pre{name}" in scripts or f"post{name}" in scripts
                yield replace(check, on_copy=kind == "lint" and (hooks or not only_reads(scripts[name])))
                chosen.append(check)
        if (manager == "bun" or project.has("bunfig.toml")) and all(check.kind != "test" for check in chosen):
            chosen.append(project.check("test", "bun test", optional=True))
            yield chosen[-1]
        steps = "\n".join(self.task_steps(check.command, project.text) for check in chosen)
        steps += "\n" + self.task_steps(steps, project.text)
        if (
            project.has("tsconfig.json")
            and not project.has("deno.json", "deno.jsonc")
            and not re.search(r"\b(tsc|tsgo)\b", steps)
        ):
            installed = (folder.path / "node_modules/.bin/tsc" for folder in project.upward())
            tsc = next((os.path.relpath(path, project.path) for path in installed if os.path.exists(path)), "tsc")
            # Bun and its like run TypeScript as it is, and then nothing says that the project passes `tsc`.
            if tsc != "tsc" or not chosen or "typescript" in _dependencies(project):
                yield project.check("build", f"{shlex.quote(tsc)} --noEmit")

    def covers_nested(self, project: Project) -> bool:
        has_members = project.has("pnpm-workspace.yaml") or bool(project.value("package.json", "workspaces"))
        return has_members and bool(scripts_in(project.text).get("test"))

    def refine(self, invocation: Invocation, words: Words, folder: Folder) -> Invocation:
        """A package script that ends in its only call of a test runner passes its arguments on to that."""
        script = re.fullmatch(rf"{RUN}([\w:-]+)( --ignore-scripts)?", " ".join(words))
        if not script or invocation.program:
            return invocation
        *first, last = scripts_in(folder.text).get(script[1], "").split(" && ")
        earlier = " ".join(first)
        inner = recognise(plain_words(re.sub(r"^(\w+=[\w./:,=-]* +)+", "", last)), self.runners, self.launchers)
        runs_others = re.search(
            r"\b(cd|ava|tap|jest|vitest|mocha)\b|--test|[|;]", earlier + self.task_steps(earlier, folder.text)
        )
        if not inner or inner.runner.kind != "test" or runs_others:
            return invocation
        # Before version 10, `pnpm test` takes the flags for its own.
        program = {"npm": [*words, "--"], "pnpm": ["pnpm", "run", script[1]]}.get(words[0], words)
        return invocation._replace(runner=inner.runner, program=program)

    def task_definitions(self, command: str, read: Read) -> str:
        return "; ".join(scripts_in(read).values()) if re.search(rf"\b{RUN}", command) else ""

    def task_steps(self, command: str, read: Read) -> str:
        scripts = scripts_in(read)
        called = re.findall(rf"\b{RUN}([\w:-]+)", command)
        return "\n".join(scripts.get(f"{hook}{name}", "") for name in called for hook in ("pre", "", "post")).strip()

    def activate(self, project: Project) -> Mapping[str, str]:
        folders = (str(folder.path / "node_modules/.bin") for folder in project.upward())
        return {"PATH": ":".join(folder for folder in folders if ":" not in folder and os.path.isdir(folder))}

    def variables(self, launch: Launch) -> Mapping[str, str]:
        variables = {"npm_config_update_notifier": "false"}
        check = launch.check
        if check.kind == "test" and (self.name in check.toolchains or set(check.toolchains) <= {"make", "just"}):
            # Stops watch modes, and keeps Jest and Vitest from writing the snapshots that they should compare with.
            variables["CI"] = "1"
        return variables

    def read_output(self, lines: Sequence[str]) -> Findings:
        return read_node(lines)

    def exited_early(self, findings: Findings, lines: Sequence[str], read: Read) -> bool:
        """Node reports a file that exits with 0 before its first test as one test that passed."""
        passed = (name for name, outcome in findings.outcomes.items() if outcome == "passed")
        texts = (read(name) for name in passed if re.fullmatch(r"[^>]{1,400}\.[cm]?[jt]s", name))
        return any("node:test" in text and re.search(r"^(test|it|describe)\(", text, re.MULTILINE) for text in texts)

    def tests_ignore(self, check: Check, path: str, before: str, after: str) -> bool:
        """Every run has the same installed packages, whatever the lock file says."""
        return os.path.basename(path) in ("package-lock.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock")

    def bring(self, source: Path, target: Path, copy: Copy) -> bool:
        if source.name == "node_modules":
            _link_packages(source, target, copy)
        return source.name == "node_modules" or source.suffix == ".tsbuildinfo"

    def loaded_binaries(self, root: Path, left_out: Collection[str]) -> Iterator[Path]:
        return (path for pattern in ("*.node", "build/*/*.node") for path in root.glob(pattern))

    def receipts(self, folder: Path) -> list[Path] | None:
        return [folder / name for name in _RECEIPTS] if folder.name == "node_modules" else None

    def installed_code(self, folder: Path, since_ns: int) -> Iterator[str]:
        for parent, folders, names in os.walk(folder):
            # Tools keep caches and generated code in hidden folders, such as `.vite` and `.prisma`.
            folders[:] = [name for name in folders if not name.startswith(".") or name in (".bin", ".pnpm")]
            holds_programs = parent.endswith(("/bin", "/.bin"))
            yield from (f"{parent}/{n}" for n in names if holds_programs or n.endswith((".js", ".cjs", ".mjs")))

    def fetch_command(self, project: Project) -> str:
        return f"{package_manager(project)} install"

    def lacks_packages(self, project: Project, output: str) -> bool:
        installed = any(folder.has("node_modules", ".pnp.cjs") for folder in project.upward())
        wanted = re.findall(
            r"(?:Cannot find|Could not resolve|Failed to load) (?:module|package|url) '?(@?\w[^'\s]*)", output
        )
        return not installed and any(
            f"{name}/".startswith(f"{own}/") for name in wanted for own in _dependencies(project)
        )

    def install(self, project: Project, package: str) -> Install:
        manager = package_manager(project)
        return Install(project.path, [[manager, "install" if manager == "npm" else "add", "--", package]])

    def cache_variables(self, caches: PrivateCaches) -> Mapping[str, str]:
        if not caches.offline:
            return {}
        return {
            "npm_config_prefer_offline": "true",
            "npm_config_fetch_retries": "0",
            "npm_config_audit": "false",
            "npm_config_update_notifier": "false",
        }

    def seeds(self) -> Iterator[Seed]:
        actions = {"link": "_cacache/content-v*/*/*/*/*", "copy": "_cacache/index-v*/*/*/*"}
        source, markers = user_folder("npm_config_cache", ".npm"), ("package.json", "package-lock.json")
        # npm files everything many levels down, but passes it through its `tmp`.
        yield Seed("npm", source, actions, r"\bnp[mx]\b", markers, watched=("_cacache/tmp",))
        # pnpm keeps here the versions of itself and of Node that projects pin.
        data = Path.home() / "Library" if sys.platform == "darwin" else user_folder("XDG_DATA_HOME", ".local/share")
        pinned = {"link": ".tools/*/*/ nodejs/*/"}
        yield Seed("pnpm", user_folder("PNPM_HOME", f"{data}/pnpm"), pinned, r"\bpnpm\b", ("pnpm-lock.yaml",))
        berry = user_folder("YARN_GLOBAL_FOLDER", ".yarn/berry")
        yield Seed("yarn-global", berry, {"link": "cache/*.zip"}, r"\byarn\b", (".yarnrc.yml",))
        classic = user_folder(
            "YARN_CACHE_FOLDER", str(system_cache() / ("Yarn" if sys.platform == "darwin" else "yarn"))
        )
        yield Seed("yarn", classic, {"link": "v6/*/"}, r"\byarn\b")


def _script_command(manager: str, name: str, scripts: Mapping[str, str]) -> str:
    command = f"{manager} test" if name == "test" and manager != "bun" else f"{manager} run {name}"
    # An audit after the tests asks the registry, and says nothing about the code.
    audits = re.search(r"\baud(it)?\b", scripts.get(f"post{name}", ""))
    if manager == "npm" and audits and scripts.get(f"pre{name}", "npm run lint") == "npm run lint":
        return f"{command} --ignore-scripts"
    return command


def _dependencies(project: Project) -> list[str]:
    groups = (project.value("package.json", key) for key in ("dependencies", "devDependencies"))
    return [name for group in groups if isinstance(group, dict) for name in group]


def _link_packages(source: Path, target: Path, copy: Copy) -> None:
    """Link each package. One that is itself a link to a folder of the project must lead to the copy's."""
    target.mkdir()
    for package in source.iterdir():
        real = package.resolve()
        if package.name.startswith("@") and not package.is_symlink():
            _link_packages(package, target / package.name, copy)
        elif real.is_relative_to(copy.root) and "node_modules" not in real.relative_to(copy.root).parts:
            (target / package.name).symlink_to(copy.base / real.relative_to(copy.root))
        elif package.name not in (".cache", ".vite", ".vite-temp", ".tmp"):
            (target / package.name).symlink_to(package)
