"""Runs a suite's commands for a trial: an agent's, `setup`, `teardown` and `command` checks."""

import os
from collections.abc import Mapping, Sequence
from itertools import pairwise

from flipwatch.core.errors import ConfigError
from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.processes.child import Child, find_program
from flipwatch.core.runtime.context import TrialContext
from flipwatch.core.runtime.services import Services
from flipwatch.core.runtime.sources import CODE_SUFFIXES, SourceWatch, module_files


def command_sources(command: Sequence[str]) -> list[str]:
    """Return the words of a command that may name its files."""
    words = " ".join(command).split()  # a shell's script is one argument
    read = [word for before, word in pairwise(["", *words]) if not before.endswith(">")]
    modules = (word for option, word in pairwise(words) if option == "-m")
    return [*command, *read, *(file for name in modules for file in module_files(name))]


def source_watch(services: Services) -> SourceWatch:
    return services.resource(SourceWatch, lambda: SourceWatch(services.settings.folder))


def prepare_command(
    services: Services, key: str, command: Sequence[str], search_path: str | None, *, in_workspace: bool
) -> None:
    """Raise a ConfigError if the program is missing, and start to watch its files."""
    may_come_later = (
        in_workspace and "/" in command[0] and not os.path.lexists(services.settings.folder / command[0])
    )
    if not (may_come_later or find_program(command[0], services.settings.folder, search_path)):
        raise ConfigError(key, f"{command[0]!r} was not found, or is not executable")
    source_watch(services).watch(command_sources(command))


def check_unchanged(context: TrialContext, command: Sequence[str]) -> None:
    """Raise a TrialError if one of the command's files has changed since the run began."""
    watch = source_watch(context.services)
    watch.check(watch.watch(command_sources(command)))


def locate(context: TrialContext, command: Sequence[str]) -> list[str]:
    """In a workspace, return the command with full paths for the program and scripts beside the suite."""
    if not context.workspace:
        return list(command)
    assert context.workspace_source
    located = list(command)
    for place, word in enumerate(command):
        is_code = word.endswith(CODE_SUFFIXES) or (place == 0 and "/" in word)
        beside = context.services.settings.folder / word
        if not is_code or os.path.isabs(word) or not os.path.isfile(beside):
            continue
        if context.workspace_source.holds(word):
            continue
        if os.path.lexists(context.workspace / word):
            message = f"{word} is beside the suite, and the trial also made one in its workspace; rename one"
            raise TrialError(ErrorKind.CRASH, message)
        located[place] = str(beside)
    return located


async def start_command(
    context: TrialContext,
    command: Sequence[str],
    environment: Mapping[str, str],
    *,
    chatty: bool = False,
    background: bool = False,
) -> Child:
    """Start a command in the trial's workspace, or else in the suite's folder."""
    return await context.services.children.start(
        locate(context, command),
        {**environment, **context.environment()},
        folder=context.workspace,
        chatty=chatty,
        background=background,
    )
