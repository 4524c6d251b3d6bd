"""Files on disk: their bytes and text, within a limit, and the ones inside a folder."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MIB


class Malformed(InputError):
    """A file whose syntax is broken, as it would be if it were only partly written."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what can go wrong with reading a file into an `InputError`."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(path, "no such file or folder") from None
    except OSError as error:
        raise InputError(path, f"cannot be read: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise InputError(path, "is not UTF-8 text; save it with the encoding UTF-8") from None


def check_file(path: Path, limit: int) -> None:
    with reading(path):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError(path, "is not a regular file; save it to one first")
    check_bytes(path, status.st_size, limit)


def check_bytes(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(path, f"{size / MIB:,.0f} MiB is more than the limit of {limit // MIB:,} MiB")


def read_text(path: Path) -> str:
    with reading(path):
        return path.read_text(encoding="utf-8-sig")


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts run-2 before run-10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]{1,18})", name))]


def folder_entries(folder: Path) -> list[os.DirEntry[str]]:
    """What a person sees in a folder, in order: no hidden files, and no editor's lock files."""
    with reading(folder), os.scandir(folder) as entries:
        seen = [entry for entry in entries if not entry.name.startswith((".", "~$", "__MACOSX"))]
    return sorted(seen, key=lambda entry: natural_order(entry.name))
