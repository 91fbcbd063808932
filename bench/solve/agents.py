"""The command that gives each agent a task. All of them get the same words and the same check."""

from dataclasses import dataclass
from pathlib import Path

from bench import peers
from bench.solve.suite import Task

PORT = 18080
URL = f"http://127.0.0.1:{PORT}/v1"
FAILURE_LINES = 25


@dataclass(frozen=True)
class Setup:
    task: Task
    home: Path
    model: str
    window: int
    reply_tokens: int
    seconds: float
    assay_flags: tuple

    @property
    def check(self):
        return "" if self.task.kind == "question" else self.task.check

    def prompt_with_failure(self):
        """Assay runs the check before it asks the model, so its peers are shown that output too."""
        if not self.check:
            return self.task.prompt
        output = self.task.run_visible(self.task.files).stdout.splitlines()
        # Test runners end with a summary, except Node's, which reports each failure in place.
        failure = next((number for number, line in enumerate(output) if line.lstrip().startswith("not ok")), None)
        shown = output[-FAILURE_LINES:] if failure is None else output[failure : failure + FAILURE_LINES]
        return "\n".join([self.task.prompt, "", f"`{self.check}` must pass. It now prints:", *shown])


def assay(setup, *flags):
    check = ["--check", setup.check] if setup.check else []
    options = ["--json", "--timeout", f"{setup.seconds:g}", *check, *flags, *setup.assay_flags]
    return [*peers.assay_command(URL, setup.model), *options, setup.task.prompt]


def assay_plain(setup):
    return assay(setup, "--small", "off", "--attempts", "1")


def aider(setup, *files):
    """Whole files are the edit format that Aider recommends for weak models. It finds files through its map."""
    name = f"openai/{setup.model}"
    facts = {"max_input_tokens": setup.window, "max_output_tokens": setup.reply_tokens, "litellm_provider": "openai"}
    settings = {"name": name, "edit_format": "whole", "use_repo_map": True}
    peers.write_json(setup.home / "facts.json", {name: facts | {"mode": "chat"}})
    peers.write_json(setup.home / "settings.yml", [settings | {"extra_params": {"max_tokens": setup.reply_tokens}}])
    mode = ["--auto-test", "--test-cmd", setup.check] if setup.check else ["--chat-mode", "ask"]
    return [
        *("env", "LITELLM_LOCAL_MODEL_COST_MAP=True", peers.installed("aider")),
        *("--model", name, "--openai-api-base", URL, "--openai-api-key", "none"),
        *("--model-metadata-file", setup.home / "facts.json", "--model-settings-file", setup.home / "settings.yml"),
        *("--yes-always", "--no-auto-commits", "--no-gitignore", "--no-pretty", "--no-suggest-shell-commands"),
        *("--no-check-update", "--no-analytics", "--no-show-model-warnings", "--no-show-release-notes"),
        *("--no-detect-urls", "--map-tokens", "0" if files else "512", "--map-multiplier-no-files", "1"),
        *mode,
        *("--message", setup.prompt_with_failure(), *files),
    ]


def aider_given_files(setup):
    """Aider as people use it: told which files matter. No other agent gets this help."""
    return aider(setup, *setup.task.relevant_files)


def pi(setup):
    command = peers.pi_command(setup.home, URL, setup.model, contextWindow=setup.window, maxTokens=setup.reply_tokens)
    # Its default reserve is larger than a small model's whole window.
    compaction = {"reserveTokens": setup.reply_tokens, "keepRecentTokens": setup.window // 4}
    peers.write_json(setup.home / ".pi/agent/settings.json", {"compaction": compaction})
    return [*command, setup.prompt_with_failure()]


AGENTS = {"assay": assay, "assay-plain": assay_plain, "aider": aider, "aider-given-files": aider_given_files, "pi": pi}
