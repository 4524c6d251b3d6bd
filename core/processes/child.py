"""Starts child processes, collects what they print, and ends them."""

import asyncio
import itertools
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import cast

from flipwatch.core.limits import MAX_OUTPUT_BYTES, MIB
from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trial_error import TrialError, bad_reply
from flipwatch.core.processes import reaper

_LOG_BYTES = 64 * 1024
_SECONDS_TO_CLOSE_PIPES = 0.5


def find_program(name: str, folder: Path, search_path: str | None = None) -> str | None:
    """Return the executable's path, or None. A name with a slash is relative to `folder`."""
    return shutil.which(str(folder / name) if "/" in name else name, path=search_path)


class Child(ABC):
    """A process that leads its own process group, with its output and the end of its log."""

    def __init__(self, children: "Children") -> None:
        loop = asyncio.get_running_loop()
        self.pid = 0
        self.output = bytearray()
        self.number = children.next_number()
        self._children = children
        self._log = bytearray()
        self._exited: asyncio.Future[int] = loop.create_future()
        self._closed: asyncio.Future[None] = loop.create_future()  # no process holds its pipes open
        self._changed = asyncio.Event()

    @abstractmethod
    def send(self, data: bytes, *, last: bool = False) -> None:
        """Write to its input, and with `last` close that."""

    @abstractmethod
    async def end(self) -> None:
        """Kill it and whatever it started."""

    @property
    def alive(self) -> bool:
        return not self._exited.done()

    def add_output(self, data: bytes) -> None:
        if len(self.output) <= MAX_OUTPUT_BYTES:
            self.output += data
            self._changed.set()

    def add_log(self, data: bytes) -> None:
        self._log += data
        del self._log[:-_LOG_BYTES]

    def set_status(self, status: int) -> None:
        self._exited.set_result(status)
        self._changed.set()

    async def read_line(self) -> bytes:
        """Return its next line of output, or raise a TrialError if it exits first."""
        while self.alive and not self.output.endswith(b"\n"):
            await self._wait_for_change()
        if not self.output.endswith(b"\n"):
            await self.finish()
            if not self.output.endswith(b"\n"):
                raise self.crash()
        line, self.output = bytes(self.output), bytearray()
        return line

    async def finish(self) -> int:
        """Wait for it to exit and for the last of its output. Return its status."""
        while self.alive:
            await self._wait_for_change()
        # A descendant may hold the pipes open.
        await asyncio.wait([self._closed], timeout=_SECONDS_TO_CLOSE_PIPES)
        self._check_size()
        return self._exited.result()

    def crash(self, subject: str = "the process") -> TrialError:
        """Return the error that says how it exited, with the last line of its log."""
        status = self._exited.result()
        how = f"was killed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
        last_line = self._log.decode(errors="replace").strip().rpartition("\n")[2]
        return TrialError(ErrorKind.CRASH, f"{subject} {how}" + (f": {last_line}" if last_line else ""))

    def take_log(self) -> str:
        log, self._log = self._log, bytearray()
        return log.decode(errors="replace")

    def kill_group(self) -> None:
        if self.pid:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)

    async def _wait_for_change(self) -> None:
        await self._changed.wait()
        self._changed.clear()
        self._check_size()

    def _check_size(self) -> None:
        if len(self.output) > MAX_OUTPUT_BYTES:
            raise bad_reply(f"the output is longer than the limit of {MAX_OUTPUT_BYTES // MIB} MiB")


class _Spawned(Child, asyncio.SubprocessProtocol):
    """A child that was started from a command."""

    def __init__(self, children: "Children", *, chatty: bool, background: bool) -> None:
        super().__init__(children)
        self._chatty, self._background = chatty, background

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        self.pid = self._transport.get_pid()
        self._children.tell_reaper("add", self.pid)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        (self.add_log if fd == 2 or self._chatty else self.add_output)(data)

    def process_exited(self) -> None:
        if not self._background:
            self.kill_group()
        self._children.tell_reaper("drop", self.pid)
        self.set_status(self._transport.get_returncode() or 0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set_result(None)

    def send(self, data: bytes, *, last: bool = False) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)
            if last:
                self._stdin.close()

    async def end(self) -> None:
        if self.alive:
            self.kill_group()
        if self._background or not self._closed.done():
            self._children.tell_reaper("sweep", self.number)
        try:
            await asyncio.shield(self._exited)
        finally:
            self._transport.close()


class Children:
    """Starts processes, and the reaper that ends them even if this process is killed."""

    def __init__(self, folder: Path) -> None:
        self.mark = f"FLIPWATCH_RUNNER_{secrets.token_hex(8).upper()}"
        self._folder = folder
        self._numbers = itertools.count()
        self._environment = dict(os.environ)
        self._reaper = subprocess.Popen(
            [sys.executable, "-P", reaper.__file__, self.mark],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            bufsize=0,
        )

    @cached_property
    def scratch(self) -> Path:
        """A temporary folder that the reaper removes."""
        folder = tempfile.mkdtemp(prefix="flipwatch-")
        self.tell_reaper("hold", folder, {"remove": folder})
        return Path(folder)

    def next_number(self) -> str:
        return str(next(self._numbers))

    async def start(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        *,
        folder: Path | None = None,
        chatty: bool = False,
        background: bool = False,
        pass_fds: Sequence[int] = (),
    ) -> Child:
        """Start `command`, or raise a TrialError.

        With `chatty` its stdout joins its log. With `background` what it starts runs on until `end`.
        """
        child = _Spawned(self, chatty=chatty, background=background)
        folder = folder or self._folder
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: child,
                *command,
                cwd=folder,
                env={**self._environment, "PWD": str(folder), **environment, self.mark: child.number},
                start_new_session=True,
                pass_fds=pass_fds,
            )
        except (OSError, ValueError) as error:
            raise TrialError(ErrorKind.CRASH, f"could not start {command[0]}: {error}") from error
        return child

    async def close(self) -> None:
        await asyncio.to_thread(self._reaper.communicate)

    def tell_reaper(self, *message: object) -> None:
        """Send one of the messages that the reaper's docstring lists."""
        assert self._reaper.stdin
        with suppress(BrokenPipeError, ValueError):
            self._reaper.stdin.write(f"{json.dumps(message)}\n".encode())
