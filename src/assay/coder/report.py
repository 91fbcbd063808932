"""What a coding turn came to."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from assay.core.events import Result, Stop
from assay.core.messages import Usage
from assay.policy.policy import DeniedCall

if TYPE_CHECKING:
    from assay.checks.evidence.evidence import Evidence
    from assay.checks.results import CheckResult
    from assay.checks.verdict.judgement import Judgement, Verdict


@dataclass(frozen=True)
class Report(Result):
    """`exit_code` is what `assay run` exits with. `kept` says which attempt a search left, if there was one."""

    judgement: Judgement = field(repr=False)
    exit_code: int
    sandbox: str = ""
    sandbox_gaps: tuple[str, ...] = ()
    session: str = ""
    kept: str = ""
    error: str = ""
    denied: tuple[DeniedCall, ...] = ()

    @classmethod
    def of_failure(cls, error: str, stop: Stop, exit_code: int) -> Report:
        """For a run that ended before its turn began."""
        from assay.checks.verdict.decide import Facts, judgement_of

        return cls("", stop, 0, Usage(), judgement_of(Facts()), exit_code, error=error)

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict

    @property
    def changed(self) -> list[str]:
        return list(self.judgement.changed)

    @property
    def evidence(self) -> Evidence | None:
        return self.judgement.evidence

    @property
    def checks(self) -> list[CheckResult]:
        return list(self.judgement.checks)

    def to_json(self) -> dict[str, Any]:
        extras = {"cached": self.usage.cached or None, "cost": self.usage.cost}
        usage = {"input": self.usage.input, "output": self.usage.output}
        return {
            "verdict": self.verdict,
            "stop": self.stop,
            "text": self.text,
            **self.judgement.to_json(),
            "steps": self.steps,
            "usage": usage | {name: value for name, value in extras.items() if value is not None},
            "sandbox": self.sandbox or None,
            "session": self.session or None,
            "kept": self.kept or None,
            "error": self.error or None,
            "denied": [
                {"tool": call.tool, "call": call.title, "why": call.why, "rule": rule}
                for call in self.denied
                for rule in call.rules or (None,)
            ],
        }


def is_acceptable(judgement: Judgement, allow_old_failures: bool) -> bool:
    if judgement.short_of:
        return False
    passes = judgement.verdict in ("verified", "unchanged", "unchecked")
    return passes or (allow_old_failures and judgement.only_old_failures)
