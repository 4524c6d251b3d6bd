"""Arms whose trials each get a fresh start: a workspace, and commands that run before and after."""

import secrets
import shlex
from collections.abc import Iterable
from contextlib import AsyncExitStack

from flipwatch.core.arms.base import Arm
from flipwatch.core.errors import ConfigError
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.programs import (
    check_unchanged,
    command_sources,
    locate,
    prepare_command,
    start_command,
)
from flipwatch.core.runtime.services import Services
from flipwatch.core.runtime.workspace import Workspace, workspace_source


class WorkspaceArm(Arm, kw_only=True):
    """An arm that takes `workspace`, `setup` and `teardown`."""

    workspace: str | bool = False  # a folder to copy for each trial; true gives an empty one
    setup: list[str] = []
    teardown: list[str] = []

    @property
    def command_environment(self) -> dict[str, str]:
        """Further variables for `setup` and `teardown`."""
        return {}

    @property
    def leaves_state(self) -> bool:
        """Whether a check may look at what the arm left, in a workspace or in what `setup` resets."""
        return bool(self.workspace or self.setup)

    def code(self) -> Iterable[str]:
        commands = {"before": self.setup, "after": self.teardown}
        return [f"runs {shlex.join(words)} {when} each trial" for when, words in commands.items() if words]

    def sources(self) -> Iterable[str]:
        folder = [self.workspace.rstrip("/") + "/"] if isinstance(self.workspace, str) else []
        return [*command_sources(self.setup), *command_sources(self.teardown), *folder]

    async def prepare(self, services: Services) -> None:
        if self.workspace == "":
            raise ConfigError("workspace", "expected a folder, or true for an empty one")
        if self.workspace:
            await workspace_source(services, self.workspace).prepare()
        search_path = self.command_environment.get("PATH")
        for key, command in (("setup", self.setup), ("teardown", self.teardown)):
            if command:
                prepare_command(services, key, command, search_path, in_workspace=bool(self.workspace))

    async def set_up(self, context: TrialContext) -> Workspace | None:
        """Make the workspace and run `setup`. The context's cleanup runs `teardown` and removes it."""
        workspace = None
        if self.workspace:
            workspace = await context.cleanup.enter_async_context(context.open_workspace(self.workspace))
        # What `setup` leaves running, such as a server, is ended only after `teardown`.
        background = await context.cleanup.enter_async_context(AsyncExitStack())
        if self.teardown:
            self._schedule_teardown(context)
        if self.setup:
            try:
                await self._run(context, "setup", self.setup, background)
            finally:  # one that fails may have printed a key that it wrote
                if workspace:
                    context.services.secrets.add_from_workspace(workspace.path)
            if workspace:
                await workspace.note_setup()
        return workspace

    def _schedule_teardown(self, context: TrialContext) -> None:
        children, key = context.services.children, secrets.token_hex(8)
        command = locate(context, self.teardown)
        job = {
            "command": command,
            "folder": str(context.workspace or context.services.settings.folder),
            "environment": self.command_environment | context.environment(),
        }
        children.tell_reaper("hold", key, job)

        async def tear_down() -> None:
            try:
                async with AsyncExitStack() as cleanup:
                    await self._run(context, "teardown", command, cleanup)
            except TrialError as error:
                context.log += f"\n{error.message}\n"
                context.notes.append(f"A `teardown` of {context.arm} failed. The trial's log says how.")
            children.tell_reaper("release", key)

        context.cleanup.push_async_callback(tear_down)

    async def _run(
        self, context: TrialContext, key: str, command: list[str], cleanup: AsyncExitStack
    ) -> None:
        try:
            async with context.deadline():
                child = await start_command(
                    context, command, self.command_environment, chatty=True, background=True
                )
                cleanup.push_async_callback(child.end)
                child.send(b"", last=True)
                status = await child.finish()
        except TrialError as error:
            raise TrialError(error.kind, f"`{key}` failed: {error.message}") from None
        if key == "setup":
            check_unchanged(context, command)
        if status:
            failure = child.crash(f"`{key}`")
            context.log += child.take_log()
            raise failure
