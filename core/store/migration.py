"""Takes a version-1 file to the present format: in memory for a reader, on disk for a runner."""

import sqlite3
from typing import Any

import msgspec

from flipwatch.core.model.results import Design
from flipwatch.core.store.case_digests import case_digests
from flipwatch.core.store.run_config import CODE, RunConfig
from flipwatch.core.store.schema import VERSION, version_of

# Version 1 stored no rule field that had its default.
_VERSION_1_RULE: dict[str, object] = {
    "metric": None,
    "secondary": [],
    "alpha": 0.05,
    "margin": None,
    "default_margin": 0.05,
    "known": [],
    "min_runs": 5,
    "require": "not_worse",
    "error_limit": 0.05,
    "stop_early": False,
    "adaptive": False,
    "hunt": False,
}
_NEW_IN_VERSION_2 = (
    "CREATE TABLE forks (id INTEGER PRIMARY KEY, fork BLOB NOT NULL)",
    "ALTER TABLE requests ADD COLUMN details BLOB",
)


def read_design(connection: sqlite3.Connection) -> Design:
    """Return the design of a file of any version."""
    if version_of(connection) == VERSION:
        return msgspec.json.decode(_document(connection, "design"), type=Design)
    fields = msgspec.json.decode(_document(connection, "design"), type=dict[str, Any])
    rule = msgspec.convert(fields.get("rule", {}), dict[str, Any])
    design = msgspec.convert(fields | {"rule": _VERSION_1_RULE | rule}, Design)
    config = msgspec.json.decode(_document(connection, "recipe"), type=RunConfig)
    try:
        digests = case_digests(config.suite, _check_code(config))
    except (LookupError, TypeError, AttributeError) as error:
        raise msgspec.DecodeError(f"its stored suite cannot be read: {error!r}") from error
    for case in design.cases:
        case.digest = digests.get(case.id, "")
    return design


def migrate(connection: sqlite3.Connection) -> None:
    """Upgrade the file in one transaction, so that a kill leaves it whole in one version or the other."""
    if version_of(connection) == VERSION:
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        design = msgspec.json.encode(read_design(connection))
        connection.execute("UPDATE meta SET value = ? WHERE key = 'design'", [design])
        for statement in _NEW_IN_VERSION_2:
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {VERSION}")


def _document(connection: sqlite3.Connection, key: str) -> bytes:
    row = connection.execute("SELECT CAST(value AS BLOB) FROM meta WHERE key = ?", [key]).fetchone()
    if not (row and row[0]):
        raise msgspec.DecodeError(f"its {key} is missing")
    return bytes(row[0])


def _check_code(config: RunConfig) -> dict[str, str]:
    """Return the stored digest of each Python check's file, unless an arm's code is in it too."""

    def file_of(function: str) -> str:
        module = function.rpartition(":")[0]
        return module if module.endswith(".py") else module.replace(".", "/") + ".py"

    tables = config.suite
    arm_files = {file_of(arm["function"]) for arm in tables.get("arms", {}).values() if "function" in arm}
    own_checks = (check for case in tables.get("cases", ()) for check in case.get("checks") or ())
    functions = {
        check["function"] for check in (*tables.get("checks", ()), *own_checks) if "function" in check
    }
    return {
        function: config.identity.get(CODE + file_of(function), "")
        for function in functions
        if file_of(function) not in arm_files
    }
