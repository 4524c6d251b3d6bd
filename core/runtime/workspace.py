"""A trial's own folder: making it, finding what the trial changed in it, and removing it."""

import asyncio
import fcntl
import os
import secrets
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import TypeVar

from flipwatch.core.errors import ConfigError
from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trace import FileChange
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.processes.reaper import remove_tree
from flipwatch.core.runtime import folders
from flipwatch.core.runtime.folders import FileStamp, FileVersions
from flipwatch.core.runtime.services import Services

_SECONDS_BETWEEN_CLAIMS = 0.05
_BYTES_KEPT_FROM_SETUP = 32 * 1024 * 1024

T = TypeVar("T")


class Workspace:
    """One trial's copy of a folder."""

    def __init__(self, services: Services, path: Path, original: Path) -> None:
        self.path = path
        self._services, self._original = services, original
        self._before: dict[str, FileStamp] = {}
        self._set_up: dict[str, bytes | int | None] = {}  # the files that `setup` wrote

    async def fill(self) -> None:
        await _in_thread(self._fill)

    async def note_setup(self) -> None:
        """Take the folder as it is now for the starting point of `changes`."""
        await _in_thread(self._note_setup)

    async def changes(self) -> tuple[list[FileChange], int]:
        """Return the changed files, and how many more there are past the limit."""
        files, more = await _in_thread(self._changed_files)
        known = self._services.secrets
        known.add_from_workspace(self.path)
        cleaned = [folders.clean_versions(each, known.clean_text) for each in files]
        return await _in_thread(lambda: folders.describe_changes(cleaned)) if files else [], more

    def _fill(self) -> None:
        folders.copy_folder(self._original, self.path)
        self._before = folders.list_files(self.path)

    def _note_setup(self) -> None:
        copied, self._before = self._before, folders.list_files(self.path)
        room = _BYTES_KEPT_FROM_SETUP
        for name, stamp in self._before.items():
            if stamp != copied.get(name):
                self._set_up[name] = folders.read_version(self.path / name) if room > 0 else stamp.size
                room -= stamp.size if isinstance(self._set_up[name], bytes) else 0

    def _changed_files(self) -> tuple[list[FileVersions], int]:
        now = folders.list_files(self.path)
        files: list[FileVersions] = []
        more = 0
        # The files that were there come first: an agent may add thousands by installing a package.
        for name in sorted(self._before | now, key=lambda name: (name not in self._before, name)):
            stamp, latest = self._before.get(name), now.get(name)
            # A write just after `setup` may fall in the same tick of the file system's clock.
            if stamp == latest and not isinstance(self._set_up.get(name), bytes):
                continue
            if len(files) == folders.MAX_CHANGED_FILES and not (stamp and latest):
                more += 1
                continue
            before = stamp and self._set_up.get(name, folders.read_version(self._original / name))
            after = latest and folders.read_version(self.path / name)
            if isinstance(after, bytes) and before == after:
                continue
            if len(files) < folders.MAX_CHANGED_FILES:
                files.append(FileVersions(name, before, after))
            else:
                more += 1
        return sorted(files, key=lambda each: each.path), more


class WorkspaceSource:
    """A snapshot of the folder that an arm's workspaces copy, so that a later edit reaches no trial."""

    def __init__(self, services: Services, setting: str | bool) -> None:
        self._services = services
        self._folder = services.settings.folder / setting if isinstance(setting, str) else None
        self._snapshot: Path | None = None

    async def prepare(self) -> None:
        if self._snapshot:
            return
        snapshot = Path(tempfile.mkdtemp(dir=self._services.children.scratch))
        if folder := self._folder:
            if not os.path.isdir(folder):
                raise ConfigError("workspace", f"there is no folder {folder}")
            if snapshot.resolve().is_relative_to(folder.resolve()):
                raise ConfigError("workspace", f"{folder} holds the folder for temporary files")
            self._services.secrets.add_from_dotenv(folder)
            try:
                await _in_thread(lambda: folders.take_snapshot(folder, snapshot))
            except folders.TooLarge as error:
                raise ConfigError("workspace", f"{folder} is past the limits of {error}") from None
            except OSError as error:
                raise ConfigError("workspace", f"{folder} could not be copied: {error}") from None
        self._snapshot = snapshot

    def holds(self, name: str) -> bool:
        assert self._snapshot
        return os.path.lexists(self._snapshot / name)

    @asynccontextmanager
    async def copy(self, name: str = "", *, wait: bool = False) -> AsyncIterator[Workspace]:
        """Yield a new workspace called `name`. If another has that name, `wait` for it or take any other."""
        assert self._snapshot
        children = self._services.children
        try:
            path, lock = await _claim(name, wait=wait)
        except OSError as error:
            raise _not_made(error) from None
        children.tell_reaper("hold", str(path), {"remove": str(path)})
        try:
            workspace = Workspace(self._services, path, self._snapshot)
            try:
                await workspace.fill()
            except OSError as error:
                raise _not_made(error) from None
            yield workspace
        finally:
            try:
                await _in_thread(lambda: remove_tree(path))
                if not path.exists():
                    children.tell_reaper("release", str(path))
            finally:
                os.close(lock)

    async def close(self) -> None:
        """The reaper removes the snapshot."""


def workspace_source(services: Services, setting: str | bool) -> WorkspaceSource:
    return services.resource((WorkspaceSource, setting), lambda: WorkspaceSource(services, setting))


def workspace_name(folder: Path, arm: str, case: str, run: int) -> str:
    """A replay gets the name of the trial that it repeats, as recorded responses may hold absolute paths."""
    key = repr((folder.name, arm, case, run)).encode(errors="replace")
    return f"flipwatch-{blake2b(key, digest_size=16).hexdigest()}"


async def _claim(name: str, *, wait: bool) -> tuple[Path, int]:
    """Return a new, empty folder, and the descriptor that holds its lock."""
    parent = Path(tempfile.gettempdir()).resolve()
    while True:
        path = parent / (name or f"flipwatch-{secrets.token_hex(16)}")
        with suppress(FileExistsError):
            path.mkdir(0o700)
        with suppress(FileNotFoundError):  # its holder has just removed it
            if path.is_symlink() or not path.is_dir() or path.stat().st_uid != os.getuid():
                name = "" if os.path.lexists(path) else name
                continue
            lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.path.samestat(os.fstat(lock), path.stat()):
                    if not os.listdir(lock):
                        return path, os.dup(lock)
                    await _in_thread(lambda: remove_tree(path))  # noqa: B023 - left by a power cut
                    name = "" if path.exists() else name
            except BlockingIOError:
                if wait:
                    await asyncio.sleep(_SECONDS_BETWEEN_CLAIMS)
                else:
                    name = ""
            finally:
                os.close(lock)


def _not_made(error: OSError) -> TrialError:
    message = f"the workspace could not be made: {error}"
    return TrialError(ErrorKind.CRASH, message, remedy=f"Make room in {tempfile.gettempdir()}, or set TMPDIR")


async def _in_thread(work: Callable[[], T]) -> T:
    """Unlike `to_thread` alone, a cancelled call lets the work end first, so a removal never races a copy."""
    task = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise
