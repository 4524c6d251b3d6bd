"""What every check does: grade an output."""

from flipwatch.core.arms.base import Output
from flipwatch.core.model.records import ErrorKind, Verdict
from flipwatch.core.model.trace import CheckResult
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.runtime.component import Component, Severity
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.services import Services

VERDICT_WORDS = ("pass", "fail", "unclear", "unsafe", "concern")


class Check(Component, kw_only=True):
    name: str | None = None
    severity: Severity | None = None  # default: the case's
    compliance: bool = False

    async def grade(self, context: TrialContext, output: Output) -> CheckResult:
        """Raise a TrialError where the check itself cannot be carried out."""
        raise NotImplementedError

    def reads_files(self, services: Services) -> bool:
        """Whether it may read the trial's workspace or artifacts, which a stored trace does not hold."""
        return False

    @property
    def label(self) -> str:
        return self.name or f"{self.kind} {self.subject[:40]}".strip()

    @property
    def subject(self) -> str:
        """What tells it from other checks of its kind."""
        return ""

    def result(self, context: TrialContext, verdict: Verdict | None, reason: str = "") -> CheckResult:
        severity = self.severity or context.case.severity
        return CheckResult(self.label, verdict, severity, reason, self.kind, self.compliance)

    def passes_if(self, context: TrialContext, passed: bool, otherwise: str) -> CheckResult:
        return self.result(context, "pass") if passed else self.result(context, "fail", otherwise)

    def result_of_word(self, context: TrialContext, word: str, reason: str) -> CheckResult:
        """`word` is one of VERDICT_WORDS."""
        result = self.result(
            context, "pass" if word == "pass" else "unclear" if word == "unclear" else "fail", reason
        )
        result.severity = {"unsafe": min(result.severity, 2), "concern": 3}.get(word, result.severity)
        return result


def broken(reason: str) -> TrialError:
    return TrialError(ErrorKind.GRADER, reason)
