"""A program as a check: it gets the output on stdin, and its exit status is the verdict."""

import shlex
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Annotated

from msgspec import Meta

from flipwatch.core.arms.base import Output
from flipwatch.core.checks.base import Check
from flipwatch.core.model.trace import CheckResult
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.programs import check_unchanged, command_sources, prepare_command, start_command
from flipwatch.core.runtime.services import Services

_REASON_CHARACTERS = 2000


class CommandCheck(Check, tag="command", kw_only=True):
    """Runs in the trial's workspace. Status 0 passes, 1 fails, and any other is an error."""

    command: Annotated[list[str], Meta(min_length=1)]

    @property
    def subject(self) -> str:
        return shlex.join(self.command)

    def code(self) -> Iterable[str]:
        return [f"runs {self.subject} as a check"]

    def sources(self) -> Iterable[str]:
        return command_sources(self.command)

    @property
    def reads_files(self) -> bool:
        return True

    async def prepare(self, services: Services) -> None:
        prepare_command(services, "command", self.command, None, in_workspace=True)

    async def grade(self, context: TrialContext, output: Output) -> CheckResult:
        # A model's arm has no workspace, but the checks of its trials must not share a folder either.
        folder = nullcontext() if context.workspace else context.open_workspace(True)
        async with folder, context.deadline():
            child = await start_command(context, self.command, {}, chatty=True)
            try:
                child.send(output.text.encode(errors="replace"), last=True)
                status = await child.finish()
            finally:
                await child.end()
        check_unchanged(context, self.command)
        if status not in (0, 1):
            failure = child.crash("the command")
            context.log += child.take_log()
            raise failure
        printed = context.services.secrets.clean_text(child.take_log()).strip()[-_REASON_CHARACTERS:]
        return self.passes_if(context, status == 0, printed or "it exited with status 1")
