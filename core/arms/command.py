"""Any program: input on stdin, output on stdout."""

import secrets
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from flipwatch.core.arms.agent import AgentArm
from flipwatch.core.limits import MAX_OUTPUT_BYTES, MIB
from flipwatch.core.model.trial_error import bad_reply
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.pool import decode_reply
from flipwatch.core.runtime.programs import check_unchanged, command_sources, prepare_command, start_command
from flipwatch.core.runtime.proxy import open_endpoint
from flipwatch.core.runtime.services import Services


class CommandArm(AgentArm, tag="command", kw_only=True):
    """Starts a program for each trial."""

    command: Annotated[list[str], Meta(min_length=1)]

    @property
    def runs(self) -> str:
        return f"runs {shlex.join(self.command)}"

    def sources(self) -> Iterable[str]:
        return [*command_sources(self.command), *super().sources()]

    async def prepare(self, services: Services) -> None:
        await super().prepare(services)
        prepare_command(
            services, "command", self.command, self.env.get("PATH"), in_workspace=bool(self.workspace)
        )

    async def run_agent(self, context: TrialContext, given: Any) -> dict[str, Any]:
        reply_file = context.services.children.scratch / f"{secrets.token_hex(8)}.json"
        context.cleanup.callback(reply_file.unlink, missing_ok=True)
        async with open_endpoint(context.services, self.settings) as endpoint, endpoint.serving(context):
            environment = endpoint.environment | {"FLIPWATCH_REPLY": str(reply_file)}
            child = await start_command(context, self.command, environment)
            try:
                child.send(as_text(given).encode(), last=True)
                status = await child.finish()
                check_unchanged(context, self.command)
                if status:
                    context.log += child.output.decode(errors="replace")
                    raise child.crash()
            finally:
                context.log += child.take_log()
                await child.end()
        return {"output": child.output.decode(errors="replace").removesuffix("\n")} | _extras(reply_file)


def _extras(reply_file: Path) -> dict[str, Any]:
    if not reply_file.is_file():
        return {}
    if reply_file.stat().st_size > MAX_OUTPUT_BYTES:
        raise bad_reply(f"FLIPWATCH_REPLY is longer than the limit of {MAX_OUTPUT_BYTES // MIB} MiB")
    fields = decode_reply(reply_file.read_bytes())
    if not isinstance(fields, dict):
        raise bad_reply("FLIPWATCH_REPLY must hold a JSON object")
    return fields
