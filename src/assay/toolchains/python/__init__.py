"""Python projects, with a virtual environment, uv, Poetry, or whatever is on PATH."""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from assay.errors import ToolError
from assay.folders import ENVIRONMENT_MARKERS
from assay.places import system_cache, user_folder
from assay.toolchains.check import Check
from assay.toolchains.manifests import Folder, Project
from assay.toolchains.output.findings import Findings
from assay.toolchains.python.coverage import PythonMeter
from assay.toolchains.python.detection import EXTENSION_MODULE, TEST_FILES, python_checks
from assay.toolchains.python.environment import find_python, own_venv
from assay.toolchains.python.freshness import drop_doubtful_bytecode, mypy_cache, outdate_extensions
from assay.toolchains.python.output import pytest_was_stopped, read_pytest, read_unittest
from assay.toolchains.python.runners import LINTERS, PYTEST, RUNNERS, pytest_as_configured
from assay.toolchains.python.settings import tests_ignore
from assay.toolchains.toolchain import (
    Changes,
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
from assay.toolchains.words import VERSION

_LISTS_NEEDS = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "Pipfile")
_MADE_WITH_A_VENV = r"(.y?thon|pypy)[\d.]*t?|(deactivate|pydoc)\.bat|_virtualenv\.(py|pth)"


class Python(PackageToolchain):
    name = "python"
    languages: ClassVar = {"python": ".py .pyi"}
    markers = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "requirements.txt")
    programs = rf"python[\d.]*|py\.?test|unittest|django-admin|manage\.py|tox|nox|uv|poetry|pdm|hatch|pipenv|{LINTERS}"
    test_commands = (
        r"py\.?test|unittest|tox|nox|(?:manage\.py|django|django-admin) test|runtests\.py"
        # Like tox, these run the same tests in an environment of their own.
        r"|(?:hatch|pixi|pdm|pipenv|rye|poe)(?: run)?(?: -e \S+)? tests?"
    )
    launchers = r"(?:uv|poetry|pdm|hatch|pipenv) run"
    runners = RUNNERS
    missing_program = r"^\S*python[\d.]*: No module named |Failed to spawn"
    not_downloaded = r"[Nn]etwork (?:connectivity is|was) disabled"
    nothing_to_run = r"^ERROR: (?:file or directory )?not found: "
    meter = PythonMeter()
    test_files = TEST_FILES
    test_support = r"conftest\.py"
    judge_files = (
        r"conftest\.py|\.?pytest\.(?:ini|toml)|tox\.(?:ini|toml)|noxfile\.py|setup\.cfg|\.coveragerc|\.?ruff\.toml"
        r"|\.?mypy\.ini|pyrightconfig\.json|\.flake8|\.?pylintrc|(?:site|user)customize(?:\.py|/.*)|[^/]*\.pth"
        r"|[^/]*\.dist-info/entry_points\.txt"
    )
    judge_settings: ClassVar = {
        "pyproject.toml": (
            *(f"tool.{name}" for name in ("pytest", "ruff", "mypy", "pyright", "coverage", "tox", "pylint", "black")),
            *("tool.hatch.envs", "tool.poe", "tool.pdm.scripts", "project.entry-points.pytest11"),
        )
    }
    shadows = r"(?:_?pytest|pluggy|unittest|doctest|ruff|mypy)(?:\.py|/.*\.py)"
    import_roots = (".", "src")
    steers_runner = (
        r"\bpytest\.(?:skip|xfail|exit|importorskip)\(|\bSkipTest\b|\b_pytest\b|PYTEST_CURRENT_TEST"
        r"|from pytest import[^\n]*\b(?:skip|xfail|exit)\b|(?:TestCase|TestResult)\.\w+ *=[^=]"
        r"|setattr\([\w.]*(?:TestCase|TestResult)|atexit\.register\([^\n]*_exit"
    )
    exits_on_load = r"^(?:(?:sys\.|os\._)?exit\(0?\)|raise SystemExit(?:\(0?\))?\s*$)"
    package_folders = ("site-packages",)
    package_name = rf"[A-Za-z0-9][\w.-]*(?<!\.whl)(?<!\.zip)(?<!\.gz)(\[[\w,.-]+\])?((==|>=|<=|~=|!=|<|>){VERSION},?)*"
    package_example = "requests>=2"
    cache_folders: ClassVar = {"UV_CACHE_DIR": "uv", "PIP_CACHE_DIR": "pip"}
    downloads = "pypoetry/virtualenvs huggingface/hub"

    def checks(self, project: Project) -> Iterator[Check]:
        return python_checks(project)

    def needs_no_manifest(self, files: Sequence[str]) -> bool:
        return any(path.endswith(".py") for path in files)

    def refine(self, invocation: Invocation, words: Words, folder: Folder) -> Invocation:
        if invocation.runner is not PYTEST:
            return invocation
        return invocation._replace(runner=pytest_as_configured(invocation.prelude + " ".join(words), folder))

    def activate(self, project: Project) -> Mapping[str, str]:
        venv = own_venv(project.path, project.top)
        return {"VIRTUAL_ENV": str(venv), "PATH": str(venv / "bin")} if venv and ":" not in str(venv) else {}

    def redirect_outputs(self, scratch: Path) -> Mapping[str, str]:
        cache = shlex.quote(f"cache_dir={scratch}/pytest")
        return {
            "PYTEST_ADDOPTS": f"{os.environ.get('PYTEST_ADDOPTS', '')} -o {cache}".strip(),
            "COVERAGE_FILE": f"{scratch}/coverage",
            "HYPOTHESIS_STORAGE_DIRECTORY": f"{scratch}/hypothesis",
            "MYPY_CACHE_DIR": f"{scratch}/mypy",
            "RUFF_CACHE_DIR": f"{scratch}/ruff",
            "UV_NO_SYNC": "1",
        }

    def variables(self, launch: Launch) -> Mapping[str, str]:
        return {"RUFF_NO_CACHE": "true", "RUFF_OUTPUT_FORMAT": "concise", "PYTHONPYCACHEPREFIX": ""}

    def prelude(self, launch: Launch) -> str:
        check, prelude = launch.check, ""
        cwd = launch.base / check.folder
        if paths := [*launch.import_paths, *(os.path.normpath(cwd / path) for path in check.import_paths)]:
            # The variable has no way to quote a colon.
            paths = [os.path.relpath(path, cwd) if ":" in path else path for path in paths]
            prelude += f'export PYTHONPATH={shlex.quote(":".join(paths))}"${{PYTHONPATH:+:$PYTHONPATH}}"; '
        if launch.base != launch.root and re.search(r"\bpoetry run\b", check.command):
            # Poetry finds a project's environment by its path, and would make an empty one for a copy.
            original = shlex.quote(str(launch.root / check.folder))
            prelude += f'export VIRTUAL_ENV="$(cd {original} && poetry env info --path)"; '
        if made := re.search(r"(?:^|[ '])(\.[tn]ox)/([\w.-]+)/bin/", check.command):
            venv = launch.project.path / made[1] / made[2]
            # A copy gets this environment only here, so that tox itself never installs a copy into it.
            prelude += (
                f"[ -e {made[1]}/{made[2]} ] || {{ mkdir -p {made[1]}; ln -s {shlex.quote(str(venv))} {made[1]}; }}; "
            )
            prelude += f'export PATH={shlex.quote(str(venv / "bin"))}:"$PATH"; '
        elif self.name in check.toolchains and (own := self.activate(launch.project)):
            venv_path, programs = shlex.quote(own["VIRTUAL_ENV"]), shlex.quote(own["PATH"])
            prelude += f'export VIRTUAL_ENV={venv_path} PATH={programs}:"$PATH"; '
        return prelude

    def read_output(self, lines: Sequence[str]) -> Findings:
        findings = read_pytest(lines)
        findings.merge(read_unittest(lines))
        return findings

    def exited_early(self, findings: Findings, lines: Sequence[str], read: Read) -> bool:
        return findings.counted and pytest_was_stopped(lines)

    def tests_ignore(self, check: Check, path: str, before: str, after: str) -> bool:
        # A launcher may install, and a script may run any tool.
        is_direct = re.fullmatch(
            r"(\w+=\S* )*(\S*python[\d.]* -m |\S*/)?(pytest|unittest|django)\b[^;&|]*", check.command
        )
        return bool(is_direct) and tests_ignore(path, before, after)

    def module_files(self, command: str) -> list[str]:
        modules = re.findall(r"(?:-m|unittest)\s+([\w.]+)(?=\s|$)|(?<=unittest )([\w.]+)", command)
        return [f"{(first or second).replace('.', '/')}.py" for first, second in modules]

    def prepare_copy(self, copy: Copy) -> Mapping[str, str]:
        shutil.copyfile(Path(__file__).with_name("redirect.py"), copy.home / "sitecustomize.py")
        return {
            "ASSAY_COPY_OF": str(copy.root),
            "ASSAY_COPY": str(copy.base),
            "MYPY_CACHE_DIR": os.devnull,
            # An install from a copy would point the project's own environment at the copy.
            "UV_NO_SYNC": "1",
            "PIP_DRY_RUN": "1",
        }

    def bring(self, source: Path, target: Path, copy: Copy) -> bool:
        if any((source / marker).exists() for marker in ENVIRONMENT_MARKERS):
            target.symlink_to(source)
            return True
        return source.suffix == ".pyc" or source.name in (".tox", ".nox")

    def refresh(self, changes: Changes) -> Mapping[str, str]:
        drop_doubtful_bytecode(changes)
        outdate_extensions(changes)
        return {"MYPY_CACHE_DIR": str(mypy_cache(changes))}

    def loaded_binaries(self, root: Path, left_out: Collection[str]) -> Iterator[Path]:
        yield from (root / path for path in left_out if EXTENSION_MODULE.search(path))
        # maturin and its like put the module among the installed packages.
        name, venv = Folder(root).value("pyproject.toml", "project", "name"), own_venv(root, root)
        if venv and isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name):
            yield from venv.glob(f"lib/python*/site-packages/{re.sub(r'[.-]', '_', name)}/*.so")

    def receipts(self, folder: Path) -> list[Path] | None:
        if not os.path.isfile(folder / "pyvenv.cfg"):
            return None
        return list(folder.glob("lib/python*/site-packages/*.dist-info/RECORD"))

    def installed_code(self, folder: Path, since_ns: int) -> Iterator[str]:
        is_new = os.lstat(folder / "pyvenv.cfg").st_mtime_ns > since_ns
        for parent, folders, names in os.walk(folder):
            folders[:] = [name for name in folders if name != "__pycache__" and not name.startswith(".")]
            for name in names:
                own = name.lower().startswith("activate") or (is_new and re.fullmatch(_MADE_WITH_A_VENV, name))
                if (name.endswith((".py", ".pth")) or parent.endswith("/bin")) and not own:
                    yield f"{parent}/{name}"

    def fetch_command(self, project: Project) -> str:
        for lock, command in (("uv.lock", "uv sync --all-groups"), ("poetry.lock", "poetry install")):
            if any(folder.has(lock) for folder in project.upward()):
                return command
        if lists := sorted(name for name in project.names if re.fullmatch(r"[\w-]*requirements[\w-]*\.txt", name)):
            return "pip install " + " ".join(f"-r {name}" for name in lists)
        return "tox -e py --notest" if "[testenv" in project.text("tox.ini") else ""

    def lacks_packages(self, project: Project, output: str) -> bool:
        """A module that is missing, that the project lists as a need, and that is not its own."""
        lists = (name for name in project.names if name in _LISTS_NEEDS or "requirements" in name)
        needs = re.sub(r"(?m)^\s*(name|packages|py[_-]modules)\b.*", "", "\n".join(map(project.text, lists)))
        for module in set(re.findall(r"ModuleNotFoundError: No module named '(\w+)'", output)):
            own = any(os.path.exists(f"{project.path}/{at}{module}{end}") for at in ("", "src/") for end in ("", ".py"))
            listed = rf"(?im)(^\s*|['\"])(py|python-)?{module.replace('_', '[_-]')}(\s*[<>=~!;\[]|['\"]|\s*$)"
            if not own and re.search(listed, needs):
                return True
        return False

    def install(self, project: Project, package: str) -> Install:
        for manager in ("uv", "poetry"):
            if any(folder.has(f"{manager}.lock") for folder in project.upward()) and shutil.which(manager):
                return Install(project.path, [[manager, "add", "--", package]])
        env = find_python(project.path, project.top)
        if env.prefix is None:
            raise ToolError("the project has no virtual environment to install into. Make one: python3 -m venv .venv")
        python = os.path.join(project.path, *shlex.split(env.python)) if "/" in env.python else env.python
        has_pip = env.provides("pip") or not shutil.which("uv")
        installer = [python, "-m", "pip", "install"] if has_pip else ["uv", "pip", "install", "--python", python]
        manifest = next((name for name in ("requirements.txt", "pyproject.toml", "setup.py") if project.has(name)), "")
        return Install(project.path, [[*installer, "--", package]], f"Now list it in {manifest}." if manifest else "")

    def cache_variables(self, caches: PrivateCaches) -> Mapping[str, str]:
        variables = {"UV_LINK_MODE": "copy"}
        if caches.offline:
            variables |= {"UV_OFFLINE": "1", "PIP_RETRIES": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        return variables

    def seeds(self) -> Iterator[Seed]:
        cache = user_folder("XDG_CACHE_HOME", ".cache")
        uv = {"mirror": "simple-v*/pypi/* simple-v*/index/*/* wheels-v*/pypi/* wheels-v*/[iu]*/*/* archive-v*/*"}
        manifests = ("pyproject.toml", "requirements.txt", "requirements-dev.txt")
        yield Seed("uv", user_folder("UV_CACHE_DIR", f"{cache}/uv"), uv, r"\buvx?\b", ("uv.lock",), manifests)
        installs = r"\bpip3?\b.{0,200}\b(install|download|wheel)\b"
        yield Seed(
            "pip", user_folder("PIP_CACHE_DIR", f"{system_cache()}/pip"), {"mirror": "wheels/* http-v2/*/*"}, installs
        )
