"""The base of an arm kind that another package adds."""

import msgspec

from flipwatch.core.arms.agent import read_reply
from flipwatch.core.arms.base import Arm, Output
from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.reply import Reply, TrialInfo
from flipwatch.core.model.trial_error import TrialError, bad_reply
from flipwatch.core.runtime.context import TrialContext


class ArmPlugin(Arm, kw_only=True):
    """An arm kind. The fields of a subclass are its keys in a suite."""

    async def respond(self, trial: TrialInfo) -> str | Reply:
        """Answer one case. An exception makes the trial a `crash`."""
        raise NotImplementedError

    @property
    def replayable(self) -> bool:
        return False  # its calls do not pass the recorder

    def code(self) -> list[str]:
        return [f"runs the plugin {self.kind}"]

    async def answer(self, context: TrialContext) -> Output:
        await self.admit_trial(context)
        try:
            reply = await self.respond(TrialInfo(**context.info()))
        except Exception as error:
            raise TrialError(ErrorKind.CRASH, f"the plugin {self.kind!r} raised {error!r}") from error
        if not isinstance(reply, str | Reply):
            raise bad_reply(
                f"the plugin {self.kind!r} returned a {type(reply).__name__}, not text or a Reply"
            )
        return read_reply(context, msgspec.to_builtins(Reply(reply) if isinstance(reply, str) else reply))
