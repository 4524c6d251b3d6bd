"""A Python function, sync or async, run in worker processes."""

from collections.abc import Iterable

from flipwatch.core.arms.agent import AgentArm, ReplyFields, read_reply
from flipwatch.core.arms.base import Output
from flipwatch.core.model.trial_error import bad_reply
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.pool import function_in_words, shared_pool, source_files
from flipwatch.core.runtime.services import Services


class PythonArm(AgentArm, tag="python", kw_only=True):
    function: str
    python: str | None = None  # the interpreter; default: Flipwatch's own

    def code(self) -> Iterable[str]:
        return [function_in_words(self.function, self.python) + self.through]

    def sources(self) -> Iterable[str]:
        return source_files(self.function)

    async def prepare(self, services: Services) -> None:
        await super().prepare(services)
        await shared_pool(services, self.function, self.python, self.settings).warm(("input", "trial"))

    async def answer(self, context: TrialContext) -> Output:
        await self.wait_its_turn(context)
        pool = shared_pool(context.services, self.function, self.python, self.settings)
        value = await pool.call(
            context, {"input": self.input(context.case.variables), "trial": context.info()}
        )
        if value is None:
            raise bad_reply("the function returned None")
        is_reply = (
            isinstance(value, dict)
            and "output" in value
            and value.keys() <= set(ReplyFields.__struct_fields__)
        )
        return read_reply(context, value if is_reply else {"output": value})
