"""Starting, hearing and ending child processes."""

import asyncio
import itertools
import os
import secrets
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from flipwatch.core.limits import MAX_OUTPUT_BYTES, MIB
from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trial_error import TrialError, bad_reply
from flipwatch.core.processes import reaper

_LOG_BYTES = 64 * 1024
_SECONDS_TO_CLOSE_PIPES = 0.5


def find_program(name: str, folder: Path, search_path: str | None = None) -> str | None:
    return shutil.which(str(folder / name) if "/" in name else name, path=search_path)


class Child(asyncio.SubprocessProtocol):
    def __init__(self, number: str, tell_reaper: Callable[[str], None], *, chatty: bool) -> None:
        loop = asyncio.get_running_loop()
        self.output = bytearray()
        self._log = bytearray()
        self._number, self._tell_reaper = number, tell_reaper
        self._chatty = chatty  # its stdout is only a log
        self._exited: asyncio.Future[None] = loop.create_future()
        self._closed: asyncio.Future[None] = loop.create_future()
        self._news = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        self._tell_reaper(f"add {self._transport.get_pid()}")

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2 or self._chatty:
            self._log += data
            del self._log[:-_LOG_BYTES]
        elif len(self.output) <= MAX_OUTPUT_BYTES:
            self.output += data
            self._news.set()

    def process_exited(self) -> None:
        self._kill_group()
        self._tell_reaper(f"drop {self._transport.get_pid()}")
        self._exited.set_result(None)
        self._news.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set_result(None)

    @property
    def alive(self) -> bool:
        return not self._exited.done()

    def send(self, data: bytes, *, last: bool = False) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)
            if last:
                self._stdin.close()

    async def line(self) -> bytes:
        while not self.output.endswith(b"\n"):
            if not self.alive:
                await self.finish()
                raise self.crash()
            await self._hear()
        line, self.output = bytes(self.output), bytearray()
        return line

    async def finish(self) -> int:
        """Wait for it to exit and for the last of its output."""
        while self.alive:
            await self._hear()
        # A descendant that left the group may hold the pipes open.
        await asyncio.wait([self._closed], timeout=_SECONDS_TO_CLOSE_PIPES)
        self._check_size()
        return self._transport.get_returncode() or 0

    def crash(self) -> TrialError:
        status = self._transport.get_returncode() or 0
        how = f"was killed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
        last_line = self._log.decode(errors="replace").strip().rpartition("\n")[2]
        return TrialError(ErrorKind.CRASH, f"the process {how}" + (f": {last_line}" if last_line else ""))

    def take_log(self) -> str:
        log, self._log = self._log, bytearray()
        return log.decode(errors="replace")

    async def end(self) -> None:
        if not self._closed.done():
            if self.alive:
                self._kill_group()
            self._tell_reaper(f"sweep {self._number}")
        try:
            await asyncio.shield(self._exited)
        finally:
            self._transport.close()

    async def _hear(self) -> None:
        await self._news.wait()
        self._news.clear()
        self._check_size()

    def _check_size(self) -> None:
        if len(self.output) > MAX_OUTPUT_BYTES:
            raise bad_reply(f"the output is longer than the limit of {MAX_OUTPUT_BYTES // MIB} MiB")

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._transport.get_pid(), signal.SIGKILL)


class Children:
    """Starts processes that the reaper will find."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._mark = f"FLIPWATCH_RUNNER_{secrets.token_hex(8).upper()}"
        self._numbers = itertools.count()
        self._environment = dict(os.environ)
        self._reaper = subprocess.Popen(
            [sys.executable, "-P", reaper.__file__, self._mark],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            bufsize=0,
        )

    async def start(
        self, command: Sequence[str], environment: Mapping[str, str], *, chatty: bool = False
    ) -> Child:
        number = str(next(self._numbers))
        try:
            _, child = await asyncio.get_running_loop().subprocess_exec(
                lambda: Child(number, self._tell_reaper, chatty=chatty),
                *command,
                cwd=self._folder,
                env={**self._environment, **environment, self._mark: number},
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise TrialError(ErrorKind.CRASH, f"could not start {command[0]}: {error}") from error
        return child

    async def close(self) -> None:
        await asyncio.to_thread(self._reaper.communicate)

    def _tell_reaper(self, line: str) -> None:
        assert self._reaper.stdin
        with suppress(BrokenPipeError, ValueError):
            self._reaper.stdin.write(f"{line}\n".encode())
