"""The runner's side of a worker that has imported a function and forks on request.

The runner sends a fork's number with two descriptors: a socket for the request and reply, and a pipe for the
log. The worker answers "started NUMBER PID", and later "exited NUMBER STATUS", or else "failed NUMBER ERRNO".
"""

import asyncio
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

from flipwatch.core.processes.child import Child, Children

_CHUNK_BYTES = 256 * 1024


class ForkedChild(Child):
    """A child that a worker forked."""

    def __init__(self, children: Children, channel: socket.socket, log: int) -> None:
        super().__init__(children)
        self.may_have_children = True  # until it says otherwise
        self.ending = False
        self._loop = asyncio.get_running_loop()
        self._channel, self._log_pipe = channel, log
        self._unsent = memoryview(b"")
        self._open = {channel.fileno(), log}
        for descriptor, receive in ((channel.fileno(), self.add_output), (log, self.add_log)):
            os.set_blocking(descriptor, False)
            self._loop.add_reader(descriptor, self._read, descriptor, receive)

    def send(self, data: bytes, *, last: bool = False) -> None:
        self._unsent = memoryview(data)
        self._write()

    async def end(self) -> None:
        self.ending = True
        if self.alive:
            self.kill_group()
        if self.may_have_children:
            self._children.tell_reaper("sweep", self.number)
        try:
            await asyncio.shield(self._exited)
        finally:
            self.close()

    def close(self) -> None:
        for descriptor in self._open:
            self._loop.remove_reader(descriptor)
        self._loop.remove_writer(self._channel)
        self._channel.close()
        os.close(self._log_pipe)

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[self._channel.send(self._unsent) :]
        except BlockingIOError:
            pass
        except OSError:  # it has died, which its status will say
            self._unsent = memoryview(b"")
        if self._unsent:
            self._loop.add_writer(self._channel, self._write)
        else:
            self._loop.remove_writer(self._channel)

    def _read(self, descriptor: int, receive: Callable[[bytes], None]) -> None:
        try:
            data = os.read(descriptor, _CHUNK_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            receive(data)
            return
        self._loop.remove_reader(descriptor)
        self._open.remove(descriptor)
        if not self._open:
            self._closed.set_result(None)


class ForkServer:
    """The socket over which one worker is asked to fork. The worker inherits `worker_end`."""

    def __init__(self, children: Children) -> None:
        self.alive = True
        self._children = children
        self._forks: dict[str, ForkedChild] = {}
        self._socket, self.worker_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.setblocking(False)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._socket, self._receive)

    async def fork(self) -> ForkedChild:
        """Return a new fork, which waits for one request. Raise an OSError if the worker has gone."""
        channel, forks_channel = socket.socketpair()
        log, forks_log = os.pipe()
        fork = ForkedChild(self._children, channel, log)
        try:
            while not self._try_to_send(fork.number, [forks_channel.fileno(), forks_log]):
                await asyncio.sleep(0.01)
        except BaseException:
            fork.close()
            raise
        finally:
            forks_channel.close()
            os.close(forks_log)
        self._forks[fork.number] = fork
        return fork

    def close(self) -> None:
        """Stop listening. Forks that still run are killed, as nobody could report their exit."""
        if self.alive:
            self.alive = False
            self._loop.remove_reader(self._socket)
            self._socket.close()
            self.worker_end.close()
            for number in list(self._forks):
                self._note_exit(number, -signal.SIGKILL)

    def _try_to_send(self, number: str, descriptors: list[int]) -> bool:
        with suppress(BlockingIOError):
            socket.send_fds(self._socket, [number.encode()], descriptors)
            return True
        return False

    def _receive(self) -> None:
        while self.alive:
            try:
                message = self._socket.recv(256).decode()
            except BlockingIOError:
                return
            except OSError:
                message = ""
            if not message:
                self.close()
                return
            event, number, value = message.split()
            fork = self._forks[number]
            if event == "started":
                fork.pid = int(value)
                if fork.ending:
                    fork.kill_group()
            elif event == "exited":
                self._note_exit(number, int(value))
            else:
                fork.add_log(f"could not fork: {os.strerror(int(value))}".encode())
                self._note_exit(number, 1)

    def _note_exit(self, number: str, status: int) -> None:
        fork = self._forks.pop(number)
        fork.kill_group()
        fork.set_status(status)
