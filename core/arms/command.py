"""Any program: input on stdin, output on stdout."""

import secrets
import shlex
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from flipwatch.core.arms.agent import AgentArm, read_reply
from flipwatch.core.arms.base import Output
from flipwatch.core.errors import ConfigError
from flipwatch.core.limits import MAX_OUTPUT_BYTES, MIB
from flipwatch.core.model.trial_error import bad_reply
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.processes.child import find_program
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.pool import decode_reply, source_files
from flipwatch.core.runtime.proxy import open_endpoint
from flipwatch.core.runtime.services import Services


class CommandArm(AgentArm, tag="command", kw_only=True):
    command: Annotated[list[str], Meta(min_length=1)]

    def code(self) -> Iterable[str]:
        return [f"runs {shlex.join(self.command)}{self.through}"]

    def sources(self) -> Iterable[str]:
        words = " ".join(self.command).split()  # a shell's script is one argument
        modules = (word for option, word in pairwise(words) if option == "-m")
        return [*self.command, *words, *(file for name in modules for file in source_files(f"{name}:"))]

    async def prepare(self, services: Services) -> None:
        await super().prepare(services)
        if not find_program(self.command[0], services.settings.folder, self.env.get("PATH")):
            raise ConfigError("command", f"{self.command[0]!r} was not found, or is not executable")

    async def answer(self, context: TrialContext) -> Output:
        await self.wait_its_turn(context)
        reply_file = context.services.scratch / f"{secrets.token_hex(8)}.json"
        context.cleanup.callback(reply_file.unlink, missing_ok=True)
        async with open_endpoint(context.services, self.settings) as line, line.serving(context):
            environment = line.environment | context.environment() | {"FLIPWATCH_REPLY": str(reply_file)}
            child = await context.services.children.start(self.command, environment)
            try:
                child.send(as_text(self.input(context.case.variables)).encode(), last=True)
                if await child.finish():
                    context.log += child.output.decode(errors="replace")
                    raise child.crash()
            finally:
                context.log += child.take_log()
                await child.end()
        output = child.output.decode(errors="replace").removesuffix("\n")
        return read_reply(context, {"output": output} | _extras(reply_file))


def _extras(reply_file: Path) -> dict[str, Any]:
    if not reply_file.is_file():
        return {}
    if reply_file.stat().st_size > MAX_OUTPUT_BYTES:
        raise bad_reply(f"FLIPWATCH_REPLY is longer than the limit of {MAX_OUTPUT_BYTES // MIB} MiB")
    fields = decode_reply(reply_file.read_bytes())
    if not isinstance(fields, dict):
        raise bad_reply("FLIPWATCH_REPLY must hold a JSON object")
    return fields
