"""Finds the files that hold an agent's or a check's code, and notices when one of them changes."""

import ast
import os
import re
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b, file_digest
from pathlib import Path

from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.processes.forking import is_library
from flipwatch.core.runtime.folders import is_too_large, list_files

_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts")
CODE_SUFFIXES = (".py", ".sh", ".rb", *_JAVASCRIPT)
_PROMPT_FILE = re.compile(r"^(?=.*prompt).*\.(txt|md|yaml|yml|prompt)\Z|\.(j2|jinja2?)\Z", re.IGNORECASE)
_RELATIVE_IMPORT = re.compile(r"""(?:from|import|require|require_relative)[\s(]*["']([^"'\n]+)["']""")
_SHELL_WORD = re.compile(r"(>\s*)?([\w./-]+)")
_LONGEST_NAME = 255


def module_files(module: str) -> list[str]:
    """Return the paths at which a module may lie. It is named with dots, or by its file."""
    endings = (".py", "/__init__.py", "/__main__.py")
    return [module] if module.endswith(".py") else [module.replace(".", "/") + end for end in endings]


def source_files(folder: Path, names: Iterable[str]) -> list[Path]:
    """Return the code among `names`, and all that it imports or runs. Each is relative to `folder`."""
    waiting = [folder / name for name in names if _is_file(folder, name)]
    waiting = [path for path in waiting if path.suffix in CODE_SUFFIXES or _is_program(path, folder)]
    roots = list(dict.fromkeys([folder, *(path.parent for path in waiting)]))
    found: dict[Path, None] = {}
    while waiting:
        path = Path(os.path.normpath(waiting.pop()))
        if path not in found and not is_library(str(path)):
            found[path] = None
            with suppress(OSError):
                for name in _named_files(path, _stamp(path)):
                    waiting += [root / name for root in {path.parent, *roots} if _is_file(root, name)]
    return sorted(found)


def read_sources(folder: Path, names: Iterable[str]) -> dict[str, bytes]:
    """Return the content of each source file by its name. A name that ends in "/" gives a folder's digest."""
    names = set(names)
    written_as = {Path(os.path.normpath(folder / name)): name for name in sorted(names)}
    contents = {
        written_as.get(path) or os.path.relpath(path, folder): path.read_bytes()
        for path in source_files(folder, names)
    }
    folders = [name for name in names if name.endswith("/") and os.path.isdir(folder / name)]
    return contents | {name: _folder_digest(folder / name) for name in folders}


class SourceWatch:
    """Remembers source files as they were at the start, so that two versions are never mixed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._started = time.time()
        self._stamps: dict[Path, tuple[int, int]] = {}
        self._digests: dict[Path, bytes] = {}
        self._found: dict[tuple[str, ...], list[Path]] = {}

    def watch(self, names: Iterable[str]) -> list[Path]:
        """Return the source files for `names`, remembering them as they are when first asked."""
        names = tuple(names)
        if names not in self._found:
            self._found[names] = source_files(self._folder, names)
            for path in self._found[names]:
                self._remember(path)
        return self._found[names]

    def changed(self, paths: Iterable[Path]) -> Path | None:
        """Return one of the files that has changed. One that is seen for the first time is remembered."""
        for path in paths:
            if path not in self._stamps:
                with suppress(OSError):
                    if path.stat().st_ctime < self._started:  # else the agent may have generated it
                        self._remember(path)
            elif (stamp := _stamp(path)) != self._stamps[path]:
                if _digest(path) != self._digests[path]:
                    return path
                self._stamps[path] = stamp
        return None

    def check(self, paths: Iterable[Path]) -> None:
        """Raise a TrialError that halts the run if one of the files has changed."""
        if path := self.changed(paths):
            name = os.path.relpath(path, self._folder)
            raise TrialError(
                ErrorKind.CRASH,
                f"{name} changed during the run, so this trial may have run another version "
                "(an agent that writes the file itself needs a `workspace`)",
                remedy=f"Put {name} back as it was",
            )

    async def close(self) -> None:
        """It holds nothing open."""

    def _remember(self, path: Path) -> None:
        if path not in self._stamps:
            self._stamps[path], self._digests[path] = _stamp(path), _digest(path)


def _stamp(path: Path) -> tuple[int, int]:
    with suppress(OSError):
        status = path.stat()
        return status.st_ctime_ns, status.st_size
    return 0, 0


def _digest(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file_digest(file, "blake2b").digest()
    return b""


def _folder_digest(folder: Path) -> bytes:
    files = list_files(folder)
    # One that is too large is refused when its arm is prepared.
    return b"" if is_too_large(files) else _files_digest(folder, tuple(sorted(files.items())))


@lru_cache(maxsize=4)
def _files_digest(folder: Path, files: tuple[tuple[str, object], ...]) -> bytes:
    digest = blake2b()
    for name, _ in files:
        digest.update(os.fsencode(name) + b"\0" + _digest(folder / name))
    return digest.digest()


def _is_file(folder: Path, name: str) -> bool:
    return len(name) < _LONGEST_NAME and os.path.isfile(folder / name)


def _is_program(path: Path, folder: Path) -> bool:
    """A script with no suffix, or a program that was built in the suite's folder."""
    return not path.suffix and path.resolve().is_relative_to(folder.resolve()) and os.access(path, os.X_OK)


@lru_cache(maxsize=4096)
def _named_files(path: Path, stamp: tuple[int, int]) -> frozenset[str]:
    """Every case may have a check of its own that runs the same script."""
    return frozenset(_parse(path))


def _parse(path: Path) -> Iterator[str]:
    """Yield the paths that a source file may import or run, whether or not they exist."""
    with path.open("rb") as file:
        first_line = file.readline(200)
    is_script = not path.suffix and first_line.startswith(b"#!")
    if path.suffix == ".py" or (is_script and b"python" in first_line):
        yield from _named_by_python(path.read_bytes())
    elif path.suffix in (*_JAVASCRIPT, ".rb"):
        endings = ("", path.suffix, ".js", f"/index{path.suffix}")
        for name in _RELATIVE_IMPORT.findall(path.read_text(errors="replace")):
            yield from (name + ending for ending in endings)
            yield name.removesuffix(".js") + path.suffix  # TypeScript names the compiled file
    elif path.suffix == ".sh" or is_script:
        for redirected, word in _SHELL_WORD.findall(path.read_text(errors="replace")):
            if word.endswith(CODE_SUFFIXES) and not redirected:
                yield word.lstrip("/")  # as in "$(dirname "$0")/lib.sh"


def _named_by_python(source: bytes) -> Iterator[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _import_path("", alias.name)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                dotted = f"{node.module}.{alias.name}" if node.module else alias.name
                yield from _import_path("../" * max(0, node.level - 1), dotted)
        elif (
            isinstance(node, ast.Constant) and isinstance(node.value, str) and _PROMPT_FILE.search(node.value)
        ):
            yield node.value


def _import_path(start: str, dotted: str) -> Iterator[str]:
    """Yield the files that importing `a.b.c` may load: each package's on the way, and the module's."""
    parts = dotted.split(".")
    for length in range(1, len(parts) + 1):
        stem = start + "/".join(parts[:length])
        yield from (f"{stem}.py", f"{stem}/__init__.py")
