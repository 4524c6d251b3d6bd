"""What every check does: grade an output."""

from contextlib import suppress

from flipwatch.core.arms.base import Output
from flipwatch.core.errors import ConfigError
from flipwatch.core.model.records import ErrorKind, Verdict
from flipwatch.core.model.trace import CheckResult
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.parsing.templates import render
from flipwatch.core.runtime.component import Component, Severity
from flipwatch.core.runtime.context import TrialContext

VERDICT_WORDS = ("pass", "fail", "unclear", "unsafe", "concern")
_SUBJECT_CHARACTERS = 40


class Check(Component, kw_only=True):
    """One of a suite's [[checks]] tables."""

    name: str | None = None
    severity: Severity | None = None  # default: the case's
    compliance: bool = False

    async def grade(self, context: TrialContext, output: Output) -> CheckResult:
        """Raise a TrialError where the check itself cannot be carried out."""
        raise NotImplementedError

    @property
    def reads_files(self) -> bool:
        """Whether it may read the trial's workspace or artifacts, which a stored trace does not hold."""
        return False

    @property
    def label(self) -> str:
        """Its name in every case. A result has the case's value in place of a template."""
        return self.name or self._label(self.subject)

    @property
    def subject(self) -> str:
        """What tells it from other checks of its kind. It may be a template."""
        return ""

    def result(self, context: TrialContext, verdict: Verdict | None, reason: str = "") -> CheckResult:
        severity = self.severity or context.case.severity
        return CheckResult(self._label_in(context), verdict, severity, reason, self.kind, self.compliance)

    def passes_if(self, context: TrialContext, passed: bool, otherwise: str) -> CheckResult:
        return self.result(context, "pass") if passed else self.result(context, "fail", otherwise)

    def result_of_word(self, context: TrialContext, word: str, reason: str) -> CheckResult:
        """`word` is one of VERDICT_WORDS."""
        result = self.result(
            context, "pass" if word == "pass" else "unclear" if word == "unclear" else "fail", reason
        )
        result.severity = {"unsafe": min(result.severity, 2), "concern": 3}.get(word, result.severity)
        return result

    def _label_in(self, context: TrialContext) -> str:
        label = self.label
        if (
            not self.name
            and ("{{" in self.subject or "{%" in self.subject)
            and label == self._label(self.subject)
        ):
            with suppress(ConfigError):
                value = render("value", self.subject, context.case.variables)
                # A secret that is cut in two is no longer recognised.
                long = len(value) > _SUBJECT_CHARACTERS
                return self._label(context.services.secrets.clean_text(value) if long else value)
        return label

    def _label(self, subject: str) -> str:
        return f"{self.kind} {' '.join(subject.split())[:_SUBJECT_CHARACTERS]}".strip()


def broken(reason: str) -> TrialError:
    """Return the error of a check that could not be carried out."""
    return TrialError(ErrorKind.GRADER, reason)
