"""The layout of an experiment file, and opening one."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import zstandard

from flipwatch.core.errors import StoreError

APPLICATION_ID = int.from_bytes(b"Flip")
VERSION = 2
_HEADER_BYTES = 100

SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
PRAGMA journal_mode = WAL;
-- JSON documents: design, progress, labels, spend, recipe (a RunConfig), and a generation that changes
-- when rows are removed.
CREATE TABLE meta (key TEXT PRIMARY KEY, value BLOB NOT NULL);
-- `figures` is a packed Trial and its checksum. A redone error stays, with `superseded` set.
CREATE TABLE trials (
    id INTEGER PRIMARY KEY, stage INTEGER NOT NULL, arm INTEGER NOT NULL, "case" INTEGER NOT NULL,
    run INTEGER NOT NULL, superseded INTEGER NOT NULL DEFAULT 0, outcome INTEGER NOT NULL,
    figures BLOB NOT NULL, UNIQUE (stage, run, "case", arm, superseded)
);
-- Zstandard-compressed JSON, read on demand.
CREATE TABLE traces (id INTEGER PRIMARY KEY REFERENCES trials, trace BLOB NOT NULL, fixtures BLOB);
CREATE TABLE chances (run INTEGER PRIMARY KEY, chances BLOB NOT NULL);
CREATE TABLE rejudgements (id INTEGER PRIMARY KEY, rejudgement BLOB NOT NULL);
CREATE TABLE forks (id INTEGER PRIMARY KEY, fork BLOB NOT NULL);
-- The two tables that viewers add to.
CREATE TABLE reviews (id INTEGER PRIMARY KEY, review BLOB NOT NULL);
CREATE TABLE requests (
    id INTEGER PRIMARY KEY AUTOINCREMENT, action TEXT NOT NULL, count INTEGER NOT NULL, details BLOB
);
"""
CELL = 'stage = ? AND arm = ? AND "case" = ? AND run = ? AND superseded = 0'


def is_sqlite(path: Path) -> bool:
    # Asked through SQLite: closing any other handle on the file would drop this process's locks on it.
    if not path.is_file() or path.stat().st_size < _HEADER_BYTES:
        return False
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as connection:
            connection.execute("PRAGMA user_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT
    return True


def connect(path: Path) -> sqlite3.Connection:
    if not path.is_file():
        raise StoreError(f"{path}: no such experiment file")
    # SQLite cannot read a WAL database where it cannot write, unless told that nothing will change.
    frozen = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    uri = f"{path.absolute().as_uri()}?{'immutable=1' if frozen else 'mode=rw'}"
    with explained(path):
        connection = sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None, check_same_thread=False)
        try:
            connection.execute("PRAGMA trusted_schema = OFF")
            _check_version(path, connection)
            connection.execute("PRAGMA synchronous = FULL")
        except BaseException:
            connection.close()
            raise
    return connection


def version_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _check_version(path: Path, connection: sqlite3.Connection) -> None:
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise StoreError(f"{path}: not a Flipwatch experiment file")
    if (version := version_of(connection)) > VERSION:
        raise StoreError(
            f"{path}: written by a newer Flipwatch (format {version}; this one reads {VERSION}). Upgrade it."
        )


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the libraries' errors into one that names the file and the cause."""
    try:
        yield
    except sqlite3.Error as error:
        raise StoreError(f"{path}: {_cause(error)}") from error
    except (msgspec.DecodeError, zstandard.ZstdError, UnicodeDecodeError) as error:
        raise damaged(path, str(error)) from error
    except OSError as error:
        raise StoreError(f"{path}: {error.strerror}") from error


def damaged(path: Path, detail: str) -> StoreError:
    return StoreError(f"{path}: the file is damaged ({detail})")


def _cause(error: sqlite3.Error) -> str:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_FULL:
            return "the disk is full. Free some space, then resume."
        case sqlite3.SQLITE_IOERR:
            return f"{error}: the disk may be full or over its quota. Free some space, then resume."
        case sqlite3.SQLITE_NOTADB:
            return "not a Flipwatch experiment file"
        case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_ERROR:
            return f"the file is damaged ({error})"
    return str(error)
