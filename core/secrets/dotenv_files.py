"""Finds and reads the .env files under a folder."""

import io
import logging
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

MOST_FOLDERS = 1000  # searched for .env files under one folder, nearest first
MOST_DOTENV_BYTES = 1 << 20

_DOTENV_NAME = re.compile(r"\.env(rc)?|\.flaskenv|\.env[._-](?!example|sample|template|dist).+|.+\.env")
_NO_DOTENV = ("node_modules", "site-packages", "__pycache__", "venv")


def dotenv_variables(folder: Path, most_folders: int) -> Iterator[dict[str, str]]:
    """Yield each file's variables."""
    for file in _dotenv_files(folder, most_folders):
        with suppress(OSError), open(file, encoding="utf-8-sig", errors="replace") as stream:
            yield _parse_dotenv(stream.read(MOST_DOTENV_BYTES))


def _dotenv_files(folder: Path, most_folders: int) -> Iterator[str]:
    waiting = deque([str(folder)])
    for _ in range(most_folders):
        if not waiting:
            return
        with suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                if "env" in entry.name and _DOTENV_NAME.fullmatch(entry.name) and entry.is_file():
                    yield entry.path
                elif (
                    entry.is_dir(follow_symlinks=False)
                    and entry.name[0] != "."
                    and entry.name not in _NO_DOTENV
                ):
                    waiting.append(entry.path)


@lru_cache(maxsize=64)  # every workspace has a copy of the same file
def _parse_dotenv(text: str) -> dict[str, str]:
    from dotenv import dotenv_values

    logger = logging.getLogger("dotenv")
    if not logger.handlers:  # or it prints a warning, with no file name, for each line that it skips
        logger.addHandler(logging.NullHandler())
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value}
