"""Private toolchain caches. They last between conversations, and draw on what the user has already downloaded.

Each project has its own, so that one project's commands can poison neither another's builds nor the user's.
"""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from assay import places
from assay.workspace.grants import Grants
from assay.workspace.sandbox.private import user_folder
from assay.workspace.sandbox.scratch import remove_tree

KEEP_DAYS = 30

# Variables that move a cache which does not follow XDG_CACHE_HOME, or which the user may have moved.
_MOVED = {
    "XDG_CACHE_HOME": "xdg",
    "UV_CACHE_DIR": "uv",
    "PIP_CACHE_DIR": "pip",
    "GOCACHE": "go-build",
    "GOMODCACHE": "go-mod",
    "CARGO_HOME": "cargo",
    "npm_config_cache": "npm",
    "npm_config_store_dir": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-global",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "DENO_DIR": "deno",
    "GRADLE_USER_HOME": "gradle",
    "NUGET_PACKAGES": "nuget",
    "DOTNET_CLI_HOME": "dotnet",
    "CCACHE_DIR": "ccache",
    "CLANG_MODULE_CACHE_PATH": "clang",
}
# These two are for tools that few projects use, and npm warns of the first, so they are set only where they apply.
_ONLY_WITH = {"npm_config_store_dir": "pnpm-lock.yaml", "YARN_CACHE_FOLDER": "yarn.lock"}
# Downloaded programs that tools look for in the user's cache folder, and need only read.
_PROGRAMS = ("ms-playwright", "puppeteer", "Cypress", "node/corepack", "pypoetry/virtualenvs", "huggingface/hub")


@dataclass(frozen=True)
class Seed:
    """Fill the private cache `name` from `source`, for a project with one of `markers` or a command that `uses` it."""

    name: str
    source: Path
    markers: tuple[str, ...]
    uses: str
    # Pairs of a glob and what to do with each match: see `inside.seeding`.
    steps: tuple[tuple[str, str], ...]


class Caches:
    def __init__(self, root: Path, fallback: Path) -> None:
        self._root = root
        try:
            self._home = places.private_dir(places.cache_dir() / "sandbox-v1" / places.project_key(root)).resolve()
            os.utime(self._home)
            self.folder = places.private_dir(self._home / "caches")
        except OSError:  # A read-only home folder: caches last only for the conversation.
            self._home = fallback
            self.folder = places.private_dir(fallback / "caches")
        self._pending = {seed.name: seed for seed in _seeds()}

    def variables(self, user: Mapping[str, str], grants: Grants) -> dict[str, str]:
        moved = {
            variable: str(self.folder / name)
            for variable, name in _MOVED.items()
            if variable not in _ONLY_WITH or os.path.exists(self._root / _ONLY_WITH[variable])
        }
        moved |= {"NPM_CONFIG_CACHE": moved["npm_config_cache"], "UV_LINK_MODE": "copy"}
        if not {"npm_config_userconfig", "NPM_CONFIG_USERCONFIG"} & user.keys():
            moved["npm_config_userconfig"] = str(self._home / "npmrc")
        return moved | self._go(user, grants) | self._jvm_and_dotnet(user) | _offline(grants)

    def prepare(self) -> None:
        """Copy the user's npm settings without their tokens, and drop the caches of long-idle projects."""
        with suppress(OSError):
            lines = _read(Path.home() / ".npmrc").splitlines(keepends=True)
            kept = (line for line in lines if not re.search(r"(?i)_auth|_password|token|\bkey\s*=|://.*:.*@", line))
            draft = self._home / f"npmrc.{os.urandom(4).hex()}"
            draft.write_text("".join(kept))
            draft.replace(self._home / "npmrc")
        with suppress(OSError):
            for other in (places.cache_dir() / "sandbox-v1").iterdir():
                if time.time() - other.stat().st_mtime > KEEP_DAYS * 86400:
                    remove_tree(other)

    def due(self, command: str, cwd: Path) -> list[tuple[Seed, str]]:
        """The seeds that this command may need and that are out of date, each with its stamp. None is due twice."""
        due = []
        for seed in list(self._pending.values()):
            marked = any(os.path.exists(f"{folder}/{name}") for folder in {cwd, self._root} for name in seed.markers)
            if marked or re.search(seed.uses, command):
                self._pending.pop(seed.name, None)
                stamp = _stamp(seed)
                if stamp and (stamp != _read(self._home / seed.name) or not (self.folder / seed.name).is_dir()):
                    due.append((seed, stamp))
        return due

    def mark_seeded(self, seed: Seed, stamp: str) -> None:
        with suppress(OSError):
            (self._home / seed.name).write_text(stamp)

    def _go(self, user: Mapping[str, str], grants: Grants) -> dict[str, str]:
        saved = re.findall(r"(?m)^(\w+)=(.*)$", _read(user_folder("XDG_CONFIG_HOME", ".config") / "go/env"))
        settings = dict(saved) | {name: value for name, value in user.items() if value}
        paths = settings.get("GOPATH") or str(Path.home() / "go")
        variables = {"GOPATH": f"{self.folder / 'go'}:{paths}"}
        downloads = Path(settings.get("GOMODCACHE") or f"{paths.split(':')[0]}/pkg/mod") / "cache/download"
        # A module cache is also a proxy. With the network it is left out, since it would answer for `@latest`.
        if not grants.network and os.path.isdir(downloads):
            usual = settings.get("GOPROXY", "").replace("off", "") or "https://proxy.golang.org,direct"
            variables |= {"GOPROXY": f"file://{quote(str(downloads))},{usual}", "GONOPROXY": "none"}
        return variables

    def _jvm_and_dotnet(self, user: Mapping[str, str]) -> dict[str, str]:
        variables = {}
        maven = f"-Dmaven.repo.local={self.folder / 'maven'} -Dmaven.repo.local.tail={Path.home() / '.m2/repository'}"
        if maven.count(" ") == 1:  # Maven splits this variable at spaces, whatever the quoting.
            variables["MAVEN_OPTS"] = f"{user.get('MAVEN_OPTS', '')} {maven}".strip()
        for variable, folder in (
            ("GRADLE_RO_DEP_CACHE", user_folder("GRADLE_USER_HOME", ".gradle") / "caches"),
            ("NUGET_FALLBACK_PACKAGES", user_folder("NUGET_PACKAGES", ".nuget/packages")),
        ):
            if variable not in user and os.path.isdir(folder):
                variables[variable] = str(folder)
        return variables


def _offline(grants: Grants) -> dict[str, str]:
    """Without the network, use what is cached and fail at once on the rest. An open port may lead to a registry."""
    if grants.network or grants.ports:
        return {}
    return {
        "UV_OFFLINE": "1",
        "CARGO_NET_OFFLINE": "true",
        "PIP_RETRIES": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "npm_config_prefer_offline": "true",
        "npm_config_fetch_retries": "0",
        "npm_config_audit": "false",
        "npm_config_update_notifier": "false",
    }


def _seeds() -> list[Seed]:
    cache = user_folder("XDG_CACHE_HOME", ".cache")
    cargo = (
        *((name, "link") for name in ("config", "config.toml", "bin", "registry/cache/*/*")),
        *((name, "copy") for name in ("registry/index/*", "git/db/*")),
    )
    return [
        Seed("xdg", cache, (), "", tuple((name, "link") for name in _PROGRAMS)),
        Seed("cargo", user_folder("CARGO_HOME", ".cargo"), ("Cargo.toml",), r"\bcargo\b", cargo),
        Seed(
            "npm",
            user_folder("npm_config_cache", ".npm"),
            ("package.json",),
            r"\bnp[mx]\b",
            (("_cacache/content-v*", "link-files"), ("_cacache/index-v*", "copy")),
        ),
        Seed(
            "uv",
            user_folder("UV_CACHE_DIR", str(cache / "uv")),
            ("uv.lock", "uv.toml"),
            r"\buvx?\b",
            (("archive-v*/*", "link"), ("wheels-v*", "link-files"), ("simple-v*", "link-files")),
        ),
        Seed(
            "pip",
            user_folder("PIP_CACHE_DIR", str(cache / "pip")),
            (),
            r"\bpip3?\b.*\b(install|download|wheel)\b",
            (("http*", "link-files"), ("wheels", "link-files")),
        ),
        Seed(
            "gradle",
            user_folder("GRADLE_USER_HOME", ".gradle"),
            ("gradlew",),
            r"\bgradlew\b",
            (("wrapper/dists/*/*/*.ok", "copy"), ("wrapper/dists/*/*/*/", "link")),
        ),
    ]


def _stamp(seed: Seed) -> str:
    """Text that changes when the user's cache gains something, or none when it has nothing to give."""
    folders = {os.path.dirname(pattern) if "*" in pattern else pattern for pattern, _ in seed.steps}
    times = []
    with suppress(OSError):
        for pattern in folders:
            found = list(seed.source.glob(pattern)) if pattern else [seed.source, *seed.source.glob("*")]
            # npm files everything many levels down, but passes it through this folder.
            found += seed.source.glob("_cacache/tmp")
            times += [path.stat().st_mtime_ns for path in found]
    return f"{seed.source} {max(times)}" if times else ""


def _read(path: Path) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read(65536)
    except OSError:
        return ""
