"""Lists, copies and compares the folders that workspaces are made of."""

import difflib
import os
import shutil
import stat
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

from flipwatch.core.limits import MIB
from flipwatch.core.model.trace import FileChange

MAX_WORKSPACE_FILES = 200_000
MAX_WORKSPACE_BYTES = 4096 * MIB
MAX_CHANGED_FILES = 200
MAX_COMPARED_BYTES = 256 * 1024  # of one file
MAX_DIFF_CHARACTERS = 256 * 1024  # of one trial
_MOST_STEPS_TO_COMPARE = 20_000_000
_EXPERIMENT = ".flipwatch"  # in the name of an experiment file, its journal and its lock
# What tools keep for themselves. These are copied, but a change in them is not the agent's work.
_TOOL_FOLDERS = frozenset(
    {".git", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".venv", "__pycache__", "node_modules"}
)


class FileStamp(NamedTuple):
    """What a file's metadata says about its content."""

    size: int
    modified: int
    changed: int  # the inode's time, which no program can set


class FileVersions(NamedTuple):
    """A changed file before and after: its bytes, or its size if it is too large, or None if it is absent."""

    path: str
    before: bytes | int | None
    after: bytes | int | None


class TooLarge(Exception):
    """A folder is past the limits of a workspace."""


def is_too_large(files: dict[str, FileStamp]) -> bool:
    return len(files) > MAX_WORKSPACE_FILES or sum(each.size for each in files.values()) > MAX_WORKSPACE_BYTES


def list_files(folder: Path, skipped: Collection[str] = _TOOL_FOLDERS) -> dict[str, FileStamp]:
    """Return the files and links under `folder`, by relative path. Links are not followed."""
    found: dict[str, FileStamp] = {}
    waiting = [""]
    while waiting and len(found) <= MAX_WORKSPACE_FILES:
        parent = waiting.pop()
        with suppress(OSError), os.scandir(folder / parent) as entries:
            for entry in entries:
                status = entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(status.st_mode):
                    if entry.name not in skipped:
                        waiting.append(f"{parent}{entry.name}/")
                elif (stat.S_ISREG(status.st_mode) or entry.is_symlink()) and _EXPERIMENT not in entry.name:
                    stamp = FileStamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                    found[parent + entry.name] = stamp
    return found


def copy_folder(source: Path, target: Path) -> None:
    """Copy all that `source` holds into the folder `target`, which keeps its own permissions."""
    mode = target.stat().st_mode
    shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True, copy_function=_copy_file)
    target.chmod(mode)


def take_snapshot(source: Path, target: Path) -> None:
    """Copy a folder so that no link in the copy leads back into it. Raise TooLarge or OSError."""
    source = source.resolve()
    files = list_files(source, skipped=())
    if is_too_large(files):
        raise TooLarge(f"{MAX_WORKSPACE_FILES:,} files and {MAX_WORKSPACE_BYTES // (1024 * MIB)} GiB")
    copy_folder(source, target)
    for name in files:
        if (target / name).is_symlink():
            written = (source / name).parent / os.readlink(source / name)
            goal = os.path.normpath(written.parent.resolve() / written.name)
            inside = Path(goal).is_relative_to(source)
            (target / name).unlink()
            (target / name).symlink_to(os.path.relpath(goal, (source / name).parent) if inside else goal)


def read_version(path: Path) -> bytes | int | None:
    """Return a file's part of a FileVersions."""
    with suppress(OSError):
        if path.is_symlink():
            return b"link to " + os.fsencode(os.readlink(path)) + b"\n"
        size = path.stat().st_size
        return size if size > MAX_COMPARED_BYTES else path.read_bytes()
    return None


def clean_versions(versions: FileVersions, clean: Callable[[str], str]) -> FileVersions:
    """Remove secrets before a diff marks and cuts the lines, after which they could not be recognised."""
    before, after = (
        clean(content.decode(errors="replace")).encode()
        if isinstance(content, bytes) and b"\0" not in content
        else content
        for content in versions[1:]
    )
    return FileVersions(os.fsencode(versions.path).decode(errors="replace"), before, after)


def describe_changes(files: list[FileVersions]) -> list[FileChange]:
    """Return each file's change, with diffs for as long as the trial's limit allows."""
    changes, room = [], MAX_DIFF_CHARACTERS
    for path, before, after in files:
        kind: Literal["added", "modified", "deleted"]
        kind = "added" if before is None else "deleted" if after is None else "modified"
        change = FileChange(path, kind)
        latest = (before if after is None else after) or b""
        size = f"{latest if isinstance(latest, int) else len(latest):,} bytes"
        if isinstance(before, int) or isinstance(after, int):
            change.note = f"too large to compare, {size}"
        elif any(content and b"\0" in content for content in (before, after)):
            change.note = f"binary, {size}"
        else:
            diff = _diff((before or b"").decode(), (after or b"").decode()) if room else "\n"
            change.diff = diff[: diff.rfind("\n", 0, room) + 1]
            if len(diff) > room:
                change.note = f"past the limit of {MAX_DIFF_CHARACTERS // 1024} KiB of diffs for one trial"
            room = max(0, room - len(diff))
        changes.append(change)
    return changes


def _diff(before: str, after: str) -> str:
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    # difflib takes time for each changed place times each line, so a file changed all over is shown whole.
    if len(set(pairwise(old)) ^ set(pairwise(new))) * min(len(old), len(new)) > _MOST_STEPS_TO_COMPARE:
        lines = [
            f"@@ -1,{len(old)} +1,{len(new)} @@",
            *(f"-{line}" for line in old),
            *(f"+{line}" for line in new),
        ]
    else:
        lines = list(difflib.unified_diff(old, new))[2:]
    return "".join(line if line.endswith("\n") else f"{line}\n" for line in lines)


def _copy_file(source: str, target: str) -> None:
    if os.path.isfile(source) and _EXPERIMENT not in os.path.basename(source):  # nor a socket or a pipe
        shutil.copy2(source, target)
