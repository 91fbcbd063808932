import os
import venv

import pytest

_PROVIDER_PREFIXES = ("ASSAY_", "ANTHROPIC_", "OPENAI_", "GEMINI_", "GOOGLE_", "OPENROUTER_", "OLLAMA_")
_PROVIDER_PREFIXES += ("COMPATIBLE_", "AWS_", "AZURE_", "CLOUD_ML_")
_SLOW_AFTER = (
    "checks.tampering.detect.QUICK_SECONDS",
    "checks.verdict.flaky.WORTH_NARROWING_SECONDS",
    "checks.run.targets.WORTH_NARROWING_SECONDS",
    "checks.suspects.WHOLE_SUITE_SECONDS",
    "coder.hooks.recording.SLOW_SECONDS",
    "workspace.git_status.MAX_SECONDS",
)


@pytest.fixture(autouse=True)
def isolated_user(tmp_path_factory, monkeypatch):
    """No test sees the developer's settings, state or keys."""
    home = tmp_path_factory.mktemp("user")
    for name in list(os.environ):
        if (name.startswith(_PROVIDER_PREFIXES) and not name.startswith("ASSAY_TEST_")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "claude"))
    monkeypatch.setenv("CODEX_HOME", str(home / "codex"))
    monkeypatch.setenv("ASSAY_AGENTS_HOME", str(home / "agents"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", os.path.expanduser("~/.cache/huggingface")))
    return home


@pytest.fixture(autouse=True)
def any_speed(monkeypatch):
    """Assay works differently where something is slow. A test that wants that sets the threshold itself."""
    for threshold in _SLOW_AFTER:
        monkeypatch.setattr(f"assay.{threshold}", 60)


@pytest.fixture
def project(tmp_path):
    """An empty project folder, with room beside it for files outside the project."""
    root = tmp_path.resolve() / "project"
    root.mkdir()
    return root


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """An environment without pytest, in which projects are checked with unittest."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return folder
