"""Other coding agents, installed from their registries into a cache folder, and pointed at a loopback model."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "assay-bench"
FROM_NPM = {"pi": "@mariozechner/pi-coding-agent@0.73.1", "codex": "@openai/codex@0.177.3"}
# Each with the versions of Python that it runs on.
FROM_PYPI = {"aider": ("aider-chat==0.86.2", ">=3.10,<3.13"), "tau": ("tau-ai==0.4.8", ">=3.12")}


class InstallError(Exception):
    pass


def requirement(name):
    return FROM_NPM.get(name) or FROM_PYPI[name][0]


def installed(name):
    """The path of the agent's command. The first call installs it."""
    folder = CACHE / name
    stamp = folder / "installed.txt"
    if not stamp.exists() or stamp.read_text() != requirement(name):
        print(f"Installing {requirement(name)} into {folder}", file=sys.stderr)
        for step in _steps(name, folder):
            try:
                subprocess.run(step, check=True, stdout=sys.stderr)
            except (OSError, subprocess.CalledProcessError) as error:
                raise InstallError(f"{requirement(name)} did not install: {error}") from error
        stamp.write_text(requirement(name))
    return str(folder / ("node_modules/.bin" if name in FROM_NPM else "bin") / name)


def _steps(name, folder):
    if name in FROM_NPM:
        return [["npm", "install", "--silent", "--no-fund", "--no-audit", "--prefix", folder, FROM_NPM[name]]]
    package, python = FROM_PYPI[name]
    uv = shutil.which("uv") or Path(sys.executable).with_name("uv")
    create = [] if (folder / "bin/python").exists() else [[uv, "venv", "-q", "--no-project", "-p", python, folder]]
    return [*create, [uv, "pip", "install", "-q", "--compile-bytecode", "--python", folder / "bin/python", package]]


def assay_command(url, model):
    return [str(Path(sys.executable).with_name("assay")), "run", "--model", f"compatible:{model}", "--base-url", url]


def pi_command(home, url, model, **limits):
    provider = {
        "baseUrl": url,
        "api": "openai-completions",
        "apiKey": "none",
        "compat": {"supportsDeveloperRole": False, "supportsReasoningEffort": False, "maxTokensField": "max_tokens"},
        "models": [{"id": model, **limits}],
    }
    write_json(home / ".pi/agent/models.json", {"providers": {"bench": provider}})
    return [installed("pi"), "--offline", "--provider", "bench", "--model", model, "--print"]


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
