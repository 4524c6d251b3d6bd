"""Digests that show whether a suite has changed. Scheduling settings are no part of them."""

import ast
import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress

import msgspec

from flipwatch.core.checks.base import Check
from flipwatch.core.model.results import CaseInfo
from flipwatch.core.runtime.component import Component
from flipwatch.core.runtime.sources import read_sources
from flipwatch.core.store.case_digests import case_digests, code_key, digest
from flipwatch.core.store.run_config import CODE
from flipwatch.core.suite.model import Suite

_FREE_TO_CHANGE = ("rate_limit", "api_key_env")


def identity(suite: Suite) -> dict[str, str]:
    """Return a digest of each part that must not change on resuming, under a name fit for a message."""
    parts: dict[str, object] = {"the list of arms": list(suite.arms), "[score]": suite.settings.score}
    for name, arm in suite.arms.items():
        parts |= {f"arms.{name}.{key}": value for key, value in _essentials(arm).items()}
    for number, check in enumerate(suite.checks, 1):
        parts |= {f"checks[{number}].{key}": value for key, value in _essentials(check).items()}
    for case in suite.cases:
        filled = {name: value for name, value in case.variables.items() if value != ""}
        parts[f"case {case.id!r}"] = [filled, list(map(_essentials, suite.own_checks.get(case.id, ())))]
    parts |= {
        CODE + file: content
        for file, content in _code(suite, [each for _, each in suite.components()]).items()
    }
    return {name: digest(value) for name, value in parts.items()} | rule_identity(suite.tables)


def rule_identity(tables: dict[str, object]) -> dict[str, str]:
    """The rule counts as it is written, so that a release with other defaults changes nothing."""
    rule = tables.get("rule")
    return {f"rule.{key}": digest(value) for key, value in rule.items()} if isinstance(rule, dict) else {}


def changes(before: dict[str, str], after: dict[str, str], *, free: Collection[str] = ()) -> list[str]:
    """Describe the differences between two identities. `free` holds the starts of names that may differ."""
    return [
        f"{name} {'was added' if name not in before else 'was removed' if name not in after else 'changed'}"
        for name in before | after
        if before.get(name) != after.get(name)
        and not name.startswith(tuple(free))
        # A newly imported file shows in the one that imports it, and version 1 followed no imports.
        and (name in before or not name.startswith(CODE))
    ]


def set_case_digests(cases: list[CaseInfo], suite: Suite) -> None:
    arm_files = arm_code(suite)
    code: dict[str, str] = {}
    for check in (*suite.checks, *(check for own in suite.own_checks.values() for check in own)):
        if (key := code_key(msgspec.structs.asdict(check))) and key not in code:
            files = _code(suite, [check])
            used = _names_used(key.rpartition(":")[2], files, arm_files)
            code[key] = "".join(
                # Editing an agent must not make its results incomparable.
                digest(_definitions(text, used) if file in arm_files else text)
                for file, text in sorted(files.items())
            )
    digests = case_digests(suite.tables, code)
    for case in cases:
        case.digest = digests[case.id]


def arm_code(suite: Suite) -> set[str]:
    """Return the names of the files that hold the arms' code."""
    return set(_code(suite, suite.arms.values()))


def unrelated_code(suite: Suite, arm: str) -> set[str]:
    """Return the names of the files that hold only other arms' code."""
    checks = [each for _, each in suite.components() if isinstance(each, Check)]
    return arm_code(suite) - _code(suite, [suite.arms[arm], *checks]).keys()


def _code(suite: Suite, components: Collection[Component]) -> dict[str, bytes]:
    return read_sources(suite.folder, {name for component in components for name in component.sources()})


def _names_used(function: str, files: dict[str, bytes], arm_files: set[str]) -> set[str]:
    """Return the names that a check reaches: from its function, and from the files that are only its own."""
    used = {function.partition(".")[0]}
    for file in files.keys() - arm_files:
        used.update(name for node in _statements(files[file]) for name in _names_in(node))
    shared = [node for file in files.keys() & arm_files for node in _statements(files[file])]
    while new := {name for node in shared if _defined(node) & used for name in _names_in(node)} - used:
        used |= new
    return used


def _definitions(source: bytes, names: set[str]) -> list[str]:
    """Return the top-level definitions of these names, without comments or layout."""
    return [ast.unparse(node) for node in _statements(source) if _defined(node) & names]


def _statements(source: bytes) -> list[ast.stmt]:
    """Return nothing for a file that is not Python."""
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(source).body
    return []


def _defined(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {node.name}
    targets = (
        node.targets
        if isinstance(node, ast.Assign)
        else [node.target]
        if isinstance(node, ast.AnnAssign)
        else []
    )
    return {name for target in targets for name in _names_in(target)}


def _names_in(node: ast.AST) -> Iterator[str]:
    for each in ast.walk(node):
        if isinstance(each, ast.Name | ast.Attribute):
            yield each.id if isinstance(each, ast.Name) else each.attr


def _essentials(component: Component) -> dict[str, object]:
    return {key: value for key, value in msgspec.to_builtins(component).items() if key not in _FREE_TO_CHANGE}
