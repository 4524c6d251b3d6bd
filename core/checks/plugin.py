"""The base of a check kind that another package adds."""

from flipwatch.core.arms.base import Output
from flipwatch.core.checks.base import Check
from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.reply import Reply, TrialInfo
from flipwatch.core.model.trace import CheckResult
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.runtime.context import TrialContext


class CheckPlugin(Check, kw_only=True):
    """A check kind. The fields of a subclass are its keys in a suite."""

    async def passes(self, reply: Reply, trial: TrialInfo) -> bool | tuple[bool, str]:
        """Return whether the reply passes, with a reason if wanted. An exception is a `grader` error."""
        raise NotImplementedError

    def code(self) -> list[str]:
        return [f"runs the plugin {self.kind}"]

    async def grade(self, context: TrialContext, output: Output) -> CheckResult:
        scores = {name: score for name, score in output.scores.items() if score is not None}
        reply = Reply(output.text, list(output.steps), scores, list(output.artifacts))
        async with context.deadline():
            try:
                answer: object = await self.passes(reply, TrialInfo(**context.info()))
            except Exception as error:
                raise TrialError(ErrorKind.GRADER, f"the plugin {self.kind!r} raised {error!r}") from error
        match answer:
            case bool(passed):
                return self.result(context, "pass" if passed else "fail")
            case (bool(passed), str(reason)):
                return self.result(context, "pass" if passed else "fail", reason)
        raise TrialError(
            ErrorKind.GRADER, f"the plugin {self.kind!r} returned {answer!r}, which is no verdict"
        )
