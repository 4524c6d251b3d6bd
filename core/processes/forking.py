"""Inside a worker: finds out whether forks after an import would act like new processes, and makes them.

Like the worker, it needs the standard library only, from Python 3.9 on.
"""

from __future__ import annotations

import builtins
import gc
import importlib
import io
import os
import random
import select
import signal
import socket
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType, MethodType
from typing import Any

_TRIAL_VARIABLES = {"FLIPWATCH_ARM", "FLIPWATCH_CASE", "FLIPWATCH_RUN", "FLIPWATCH_WORKSPACE"}
# Audit events whose first argument is a path, and those of programs that inherit the current folder.
_PATH_EVENTS = {"open", "os.chdir", "os.listdir", "os.mkdir", "os.remove", "os.scandir", "sqlite3.connect"}
_PROGRAM_EVENTS = {"os.system", "subprocess.Popen"}
_STATELESS_DEVICES = ("/dev/null", "/dev/random", "/dev/urandom")
_THREADS_THAT_SURVIVE_FORKING = ("jemalloc_bg_thd",)  # pyarrow's allocator restarts its own
_NUMPY_SEED_BITS = 128
_RANDOM = "seeds or draws random numbers"
# What these packages import only at their first call, which every fork would otherwise repeat.
_IMPORTED_LATE = {
    "openai": ("openai.resources.chat.chat", "openai.resources.responses.responses"),
    "anthropic": ("anthropic.resources.messages.messages",),
    "httpx": ("httpcore",),
    "httpx2": ("httpcore2",),
    "anyio": ("anyio._backends._asyncio",),
    "asyncio": ("concurrent.futures.thread",),
    "socket": ("encodings.idna",),
}
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def _is_installed(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file


def is_library(file: str) -> bool:
    """Whether a source file is Python's or an installed package's, and not the user's own."""
    return _is_installed(file) or file.startswith((_STANDARD_LIBRARY, "<"))


@contextmanager
def _patched(owner: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Replace a function with `wrapper`, which gets the original before its arguments."""
    original = getattr(owner, name)

    def method(*arguments: Any, **named: Any) -> Any:
        return wrapper(original, *arguments, **named)

    # A module's function must not turn into a method when a class keeps it, as pathlib's did until 3.11.
    replacement = method if isinstance(owner, type) else MethodType(wrapper, original)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        if getattr(owner, name) is replacement:
            setattr(owner, name, original)


class ImportWatch:
    """Watches the import of the user's module for what its forks would wrongly have in common."""

    def __init__(self, module: str, *, paths: bool) -> None:
        """With `paths` it also watches for relative paths, through an audit hook that stays for good."""
        self.reads_trial = ""  # the trial's variable that it looked for
        self.uses_folder = False  # it depends on the current folder
        self.data_files: list[str] = []  # those that the user's code read
        self._module = module
        self._active = False
        self._shared = ""
        self._descriptors = set(_descriptors())
        self._unseeded: dict[random.Random, Any] = {}  # generators, with their first states
        self._entropy: set[int] = set()  # what numpy took from the system
        self._numpy_generators: list[Any] = []
        self._global_state = random.getstate()
        self._paths = paths

    @contextmanager
    def watching(self) -> Iterator[None]:
        if self._paths:
            sys.addaudithook(self._audit)
        with ExitStack() as patches:
            for owner, name, wrapper in (
                (builtins, "__import__", self._import),
                (builtins, "open", self._open),
                (io, "open", self._open),
                (os, "getcwd", self._getcwd),
                (os, "getpid", self._getpid),
                (os, "mkdir", self._mkdir),
                (os, "urandom", self._urandom),
                (type(os.environ), "__getitem__", self._getenv),
                (random, "_urandom", self._urandom),  # the source of `secrets`
                (random.Random, "seed", self._seed),
                (random.SystemRandom, "getrandbits", self._system_bits),
            ):
                patches.enter_context(_patched(owner, name, wrapper))
            self._active = True
            try:
                yield
            finally:
                self._active = False

    def obstacle(self) -> str:
        """Return what the import did that rules out forking, to follow "importing it", or ""."""
        if self.reads_trial:
            return f"reads {self.reads_trial}"
        if threads := [each.name for each in threading.enumerate() if each is not threading.main_thread()]:
            return f"starts a thread ({threads[0]})"
        if has_children():
            return "starts a process"
        for descriptor, target in _descriptors().items():
            if descriptor not in self._descriptors and not _can_be_shared(descriptor, target):
                return f"opens {target if target.startswith('/') else 'a socket, pipe or event loop'}"
        if self._shared:
            return self._shared
        if self._used_random_numbers():
            return _RANDOM
        return f"starts a thread ({thread})" if (thread := _native_thread()) else ""

    def reseed(self) -> None:
        """In a fork: seed each generator anew. Python has done so for the `random` module's own."""
        for generator in self._unseeded:
            generator.seed()
        for bits in self._numpy_generators:
            bits.state = type(bits)().state
        torch = sys.modules.get("torch")
        if torch and torch.initial_seed() >= 2**32:  # the system's seed, not one that a person chose
            torch.seed()

    def _used_random_numbers(self) -> bool:
        """Whether a generator was drawn from, or given a seed, which may have come from the clock."""
        if numpy_random := sys.modules.get("numpy.random"):
            kind = numpy_random.BitGenerator
            self._numpy_generators = [each for each in gc.get_objects() if issubclass(type(each), kind)]
        return (
            random.getstate() != self._global_state
            or any(generator.getstate() != state for generator, state in self._unseeded.items() if state)
            or not all(map(self._is_untouched, self._numpy_generators))
        )

    def _is_untouched(self, bits: Any) -> bool:
        seed = bits._seed_seq  # public only from numpy 1.25
        entropy = getattr(seed, "entropy", None)
        from_system = isinstance(entropy, int) and entropy in self._entropy
        return from_system and bool(type(bits)(seed).random_raw() == bits.random_raw())

    def _by_user(self, *, through_packages: bool = True) -> bool:
        """Whether the running call comes from one of the user's modules, and not from a library's import."""
        frame: FrameType | None = sys._getframe(1) if self._active else None
        while frame:
            file = frame.f_code.co_filename
            own = not is_library(file) or frame.f_globals.get("__name__") == self._module
            if file.startswith("<frozen importlib"):
                return False
            if own and file != __file__:
                return True
            if _is_installed(file) and file != __file__ and not through_packages:
                return False
            frame = frame.f_back
        return False

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._active:
            return
        if event in _PATH_EVENTS:
            path = "." if arguments[0] is None else arguments[0]
            relative = isinstance(path, (str, bytes, os.PathLike)) and not os.path.isabs(path)
            self.uses_folder |= relative and path != ":memory:" and self._by_user()
        elif event in _PROGRAM_EVENTS:
            self.uses_folder |= self._by_user(through_packages=False)

    def _import(self, do_import: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        """What a library draws while it is imported, such as its first id, is not the agent's state."""
        if not self._active or is_library(sys._getframe(1).f_code.co_filename):
            return do_import(*arguments, **named)
        untouched = random.getstate() == self._global_state
        module = do_import(*arguments, **named)
        location = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), "")
        if untouched and is_library(location):
            self._global_state = random.getstate()
        return module

    def _open(self, do_open: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        file = do_open(*arguments, **named)
        if self._by_user() and isinstance(file.name, str) and not file.writable():
            # By its descriptor, as asking for the current folder would count as the user's doing.
            self.data_files.append(os.readlink(f"/proc/self/fd/{file.fileno()}"))
        return file

    def _getcwd(self, getcwd: Callable[[], str]) -> str:
        self.uses_folder |= self._by_user()
        return getcwd()

    def _getpid(self, getpid: Callable[[], int]) -> int:
        if self._active and not is_library(sys._getframe(1).f_code.co_filename):
            self._shared = "reads the process's id"
        return getpid()

    def _mkdir(self, mkdir: Callable[..., None], *arguments: Any, **named: Any) -> None:
        if sys._getframe(1).f_code.co_name == "mkdtemp" and self._by_user():
            self._shared = "makes a temporary folder"
        mkdir(*arguments, **named)

    def _urandom(self, urandom: Callable[[int], bytes], size: int) -> bytes:
        if self._by_user(through_packages=False):
            self._shared = _RANDOM
        return urandom(size)

    def _getenv(self, getitem: Callable[[Any, Any], Any], environment: Any, name: Any) -> Any:
        if name in _TRIAL_VARIABLES:
            self.reads_trial = name
        return getitem(environment, name)

    def _seed(self, seed: Callable[..., None], generator: Any, a: Any = None, version: int = 2) -> None:
        seed(generator, a, version)
        by_user = self._by_user(through_packages=False)  # a library's draws are not the agent's state
        if a is None:
            self._unseeded[generator] = generator.getstate() if by_user else None
        elif by_user:
            self._shared = _RANDOM

    def _system_bits(self, getrandbits: Callable[[Any, int], int], generator: Any, bits: int) -> int:
        shared, value = self._shared, getrandbits(generator, bits)
        if self._active and bits >= _NUMPY_SEED_BITS and "numpy" in sys.modules:
            self._entropy.add(value)
            self._shared = shared  # numpy's compiled code has no frames, so this looked like the user's draw
        return value


def import_ahead() -> None:
    for package, modules in _IMPORTED_LATE.items():
        if is_library(getattr(sys.modules.get(package), "__file__", None) or ""):
            for module in modules:
                with suppress(Exception):  # another version of the package
                    importlib.import_module(module)


def _descriptors() -> dict[int, str]:
    """Return this process's open descriptors, with what each refers to."""
    found = {}
    for name in os.listdir("/proc/self/fd"):
        with suppress(OSError):  # the listing's own
            found[int(name)] = os.readlink(f"/proc/self/fd/{name}")
    return found


def _can_be_shared(descriptor: int, target: str) -> bool:
    """Logs can be. A database, a connection or a GPU cannot, nor a file with one position for all readers."""
    import fcntl

    if target in _STATELESS_DEVICES or os.path.sameopenfile(descriptor, 2):
        return True
    write_only = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
    return write_only and stat.S_ISREG(os.fstat(descriptor).st_mode)


def _native_thread() -> str:
    """Return the name of a thread that Python did not start, or ""."""
    # A library that is ready for forks, such as numpy's OpenBLAS, stops its threads at the first.
    if not (pid := os.fork()):
        os._exit(0)
    os.waitpid(pid, 0)
    for task in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
        with suppress(OSError), open(f"/proc/self/task/{task}/stat") as file:
            name, _, fields = file.read().partition("(")[2].rpartition(")")
            exiting = int(fields.split()[6]) & 4  # the kernel's PF_EXITING
            if name not in _THREADS_THAT_SURVIVE_FORKING and not exiting:
                return name
    return ""


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def call_from(address: str, port: int) -> None:
    """Make connections to the recorder's port leave from `address`, which tells it whose they are."""

    def binding(connect: Callable[[socket.socket, Any], Any]) -> Callable[[socket.socket, Any], Any]:
        def bound_connect(connection: socket.socket, target: Any) -> Any:
            if target == ("127.0.0.1", port):
                with suppress(OSError):  # the recorder then looks the connection up
                    connection.bind((address, 0))
            return connect(connection, target)

        return bound_connect

    for name in ("connect", "connect_ex"):
        setattr(socket.socket, name, binding(getattr(socket.socket, name)))


def serve_forks(control: socket.socket) -> int:
    """Fork whenever the runner asks. Returns only in a fork, with the descriptor of its socket."""
    numbers: dict[int, str] = {}
    exits, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    users_handler = signal.signal(signal.SIGCHLD, lambda *_: None) or signal.SIG_DFL
    gc.freeze()  # a collection would write to every page, and so copy it
    while True:
        ready = select.select([control.fileno(), exits], [], [])[0]
        if exits in ready:
            os.read(exits, 4096)
            while numbers and (exited := os.waitpid(-1, os.WNOHANG))[0]:
                status = os.waitstatus_to_exitcode(exited[1])
                control.send(f"exited {numbers.pop(exited[0])} {status}".encode())
        if control.fileno() not in ready:
            continue
        number, descriptors, _, _ = socket.recv_fds(control, 64, 2)
        if not number:
            os._exit(0)
        channel, log = descriptors
        try:
            pid = os.fork()
        except OSError as error:
            control.send(f"failed {number.decode()} {error.errno}".encode())
        else:
            with suppress(OSError):
                os.setpgid(pid, pid)  # on both sides, as either may run first
            if not pid:
                break
            numbers[pid] = number.decode()
            control.send(f"started {numbers[pid]} {pid}".encode())
        os.close(channel)
        os.close(log)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, users_handler)
    control.close()
    os.dup2(log, 1)
    os.dup2(log, 2)
    for descriptor in (exits, wakeup, log):
        os.close(descriptor)
    os.set_inheritable(channel, False)
    return channel
