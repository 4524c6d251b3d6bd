"""A Python function, sync or async, run in worker processes."""

from collections.abc import Iterable
from typing import Any

from flipwatch.core.arms.agent import AgentArm, ReplyFields
from flipwatch.core.model.trial_error import bad_reply
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.pool import Function, shared_pool
from flipwatch.core.runtime.services import Services


class PythonArm(AgentArm, tag="python", kw_only=True):
    """Calls a function with the case's input."""

    function: str
    python: str | None = None  # the interpreter; default: Flipwatch's own
    keep_workers: bool = False  # reuse processes, and so their module state, from trial to trial

    @property
    def runs(self) -> str:
        return str(self._function)

    def sources(self) -> Iterable[str]:
        return [*self._function.sources, *super().sources()]

    async def prepare(self, services: Services) -> None:
        await super().prepare(services)
        await shared_pool(services, self._function, self.settings).warm(("input", "trial"))

    @property
    def _function(self) -> Function:
        return Function(self.function, self.python, self.keep_workers, self.workspace, bool(self.setup))

    async def run_agent(self, context: TrialContext, given: Any) -> dict[str, Any]:
        pool = shared_pool(context.services, self._function, self.settings)
        value = await pool.call(context, {"input": given, "trial": context.info()})
        if value is None:
            raise bad_reply("the function returned None")
        is_reply = (
            isinstance(value, dict)
            and "output" in value
            and value.keys() <= set(ReplyFields.__struct_fields__)
        )
        return dict(value) if is_reply else {"output": value}
