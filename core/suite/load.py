"""Reading a suite, and refusing one that could not run."""

import re
from pathlib import Path
from typing import Any

from flipwatch.core.arms import ARM_KINDS
from flipwatch.core.checks import CHECK_KINDS
from flipwatch.core.checks.base import Check
from flipwatch.core.errors import ConfigError, InputError, suggest
from flipwatch.core.model.results import check_size
from flipwatch.core.parsing.settings import convert, read_toml
from flipwatch.core.runtime.component import Component
from flipwatch.core.suite.case_files import find_cases
from flipwatch.core.suite.cases import build_cases, refuse_misspelt_fields, severity_of
from flipwatch.core.suite.kinds import convert_kind
from flipwatch.core.suite.model import Settings, Suite
from flipwatch.core.suite.rule_file import check_rule
from flipwatch.core.suite.sweeps import expand_arms

_LENT_TO_JUDGES = ("base_url", "model", "api_key_env", "headers", "params", "rate_limit", "stream")


def load_suite(path: Path | str, *, aa: bool = False) -> Suite:
    """With `aa` the baseline runs against a copy of itself, and other arms are left out."""
    path = Path(path)
    tables = read_toml(path)
    tables.setdefault("name", path.stem)
    return build_suite(tables, str(path), path.parent, aa=aa)


def build_suite(tables: dict[str, Any], file: str, folder: Path, *, aa: bool = False) -> Suite:
    settings = convert(tables, Settings, file)
    settings.arms = expand_arms(settings.arms, file)
    _check_patterns(settings.volatile, file)
    found = find_cases(settings.cases, settings.columns, folder, file)
    if not found:
        raise InputError(file, "the suite has no cases", "cases")
    check_size(file, len(settings.arms), len(found), settings.repeat)

    def read_check(table: Any, in_file: str, place: str) -> Check:
        check: Check = convert_kind(
            _completed(table, settings, in_file, place), CHECK_KINDS, "checks", in_file, place
        )
        return check

    arms = {
        name: convert_kind(arm, ARM_KINDS, "arms", file, f"arms.{name}")
        for name, arm in settings.arms.items()
    }
    if aa:
        name, baseline = next(iter(arms.items()))
        arms = {name: baseline, f"{name}-again": baseline}
        settings.share = False  # the noise between two draws is what it measures
    checks = [read_check(table, file, f"checks[{number}]") for number, table in enumerate(settings.checks, 1)]
    cases, own_checks = build_cases(found, read_check)
    refuse_misspelt_fields(found, repr([settings.arms, settings.checks, own_checks]))
    written_out = tables | {"arms": settings.arms, "cases": [fields for _, fields in found]}
    written_out.pop("columns", None)  # the cases now have the usual names
    suite = Suite(file, folder.resolve(), written_out, settings, arms, checks, cases, own_checks)
    check_rule(settings.rule, suite.design(0, 0), file, "rule")
    _try_every_case(suite, [place for place, _ in found])
    return suite


def _check_patterns(patterns: list[str], file: str) -> None:
    for number, pattern in enumerate(patterns, 1):
        try:
            matches_nothing = re.fullmatch(pattern, "")
        except (re.error, RecursionError) as error:
            raise InputError(file, f"is not a regular expression: {error}", f"volatile[{number}]") from None
        if matches_nothing:
            raise InputError(file, "matches the empty text, and so everywhere", f"volatile[{number}]")


def _completed(table: Any, settings: Settings, file: str, place: str) -> Any:
    """A check's table, with a severity word as its number and a judge's borrowed settings filled in."""
    if not isinstance(table, dict):
        return table
    table = dict(table)
    if isinstance(table.get("severity"), str):
        table["severity"] = severity_of(table["severity"]) or table["severity"]
    if table.get("kind") == "judge" and "arm" in table:
        models = {name: arm for name, arm in settings.arms.items() if arm["kind"] in ("openai", "anthropic")}
        if (arm := models.get(str(table["arm"]))) is None:
            hint = suggest(str(table["arm"]), models) if models else "the suite has none"
            raise InputError(file, f"names no openai or anthropic arm; {hint}", f"{place}.arm")
        lent = {key: arm[key] for key in _LENT_TO_JUDGES if key in arm}
        if "base_url" in table:  # the arm's key is for the arm's server
            lent = {key: value for key, value in lent.items() if key not in ("api_key_env", "headers")}
        table = lent | {"api": arm["kind"]} | table
    return table


def _try_every_case(suite: Suite, places: list[str]) -> None:
    shared: list[tuple[str, Component]] = [(f"arms.{name}", arm) for name, arm in suite.arms.items()]
    shared += [(f"checks[{number}]", check) for number, check in enumerate(suite.checks, 1)]
    for place, case in zip(places, suite.cases, strict=True):
        if not suite.settings.score and all(check.compliance for check in suite.checks_for(case)):
            cause = f"nothing decides the verdict of case {case.id!r}; add a [[checks]] table"
            raise InputError(suite.file, cause, "checks")
        own = [
            (f"its own checks[{number}]", check)
            for number, check in enumerate(suite.own_checks.get(case.id, ()), 1)
        ]
        for name, part in shared + own:
            try:
                part.try_case(case.variables)
            except ConfigError as error:
                cause = f"{error.cause} (case {case.id!r}, {place})"
                raise InputError(suite.file, cause, f"{name}.{error.key}") from None
