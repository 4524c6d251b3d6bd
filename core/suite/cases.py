"""From a case's fields, typed in TOML or text in a table, to a Case."""

import re
from collections.abc import Callable
from typing import Any

from flipwatch.core.checks.base import Check
from flipwatch.core.errors import InputError
from flipwatch.core.model.case import Case
from flipwatch.core.parsing.documents import as_text, loose_spelling, parse_json
from flipwatch.core.suite.case_files import FIELDS, resembled_field

_SEVERITIES = {"1": 1, "2": 2, "3": 3, "unsafe": 2, "concern": 3}
_YES, _NO = ("true", "yes", "y", "1", "1.0", "x"), ("false", "no", "n", "0", "0.0", "")
# Control characters, line separators, and the codes that reverse the direction of the text after them.
_NOT_IN_IDS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

ReadCheck = Callable[[Any, str, str], Check]  # a table, its file and its place


def build_cases(
    found: list[tuple[str, dict[str, Any]]], read_check: ReadCheck
) -> tuple[list[Case], dict[str, list[Check]]]:
    """Return the cases, and their own checks by id. Cases are numbered when none has an id."""
    numbered = all(fields.get("id", "") == "" for _, fields in found)
    places: dict[str, str] = {}
    families: dict[str, str] = {}  # "Billing" and "billing" are one
    cases, own_checks = [], {}
    for number, (place, fields) in enumerate(found, 1):
        fields["id"] = str(number) if numbered else as_text(fields.get("id")).strip()
        if not fields["id"] or _NOT_IN_IDS.search(fields["id"]):
            raise InputError(
                place, "every case needs an id, on one line and without control characters", "id"
            )
        if (first := places.setdefault(fields["id"], place)) != place:
            raise InputError(place, f"{fields['id']!r} is already the id of the case at {first}", "id")
        cases.append(case := _case(place, fields))
        if tables := fields.get("checks"):
            own_checks[case.id] = [
                read_check(table, place, f"checks[{at}]") for at, table in enumerate(tables, 1)
            ]
        case.family = families.setdefault(loose_spelling(case.family), case.family)
    return cases, own_checks


def severity_of(value: object) -> int | None:
    return _SEVERITIES.get(re.sub(r"^sev[-_ ]?|[.,]0+$", "", str(value).strip().lower()))


def refuse_misspelt_fields(found: list[tuple[str, dict[str, Any]]], used_in: str) -> None:
    """Any other field is a template variable, so a misspelt `critical` would silently block nothing."""
    places = {name: place for place, fields in reversed(found) for name in fields if name not in FIELDS}
    for name, place in places.items():
        meant = resembled_field(name)
        if meant and not re.search(rf"\{{[{{%][^}}]*\b{re.escape(name)}\b", used_in):
            raise InputError(place, f"no template uses this field; did you mean {meant!r}?", name)


def _case(place: str, fields: dict[str, Any]) -> Case:
    severity = severity_of(fields.get("severity") or 3) if fields.get("severity") != 0 else None
    if severity is None:
        raise InputError(place, f"{fields['severity']!r} is not 1, 2 or 3", "severity")
    critical = as_text(fields.get("critical")).strip().lower()
    if critical not in _YES + _NO:
        raise InputError(place, f"{fields['critical']!r} is not true or false", "critical")
    tables = fields.get("checks") or []
    if isinstance(tables, str):
        tables = parse_json(tables, f"{place}: checks")
    tables = tables if isinstance(tables, list) else [tables]
    if fields.get("checks") not in (None, ""):
        fields["checks"] = tables
    return Case(
        fields["id"],
        {name: value for name, value in fields.items() if name != "checks" and value is not None},
        as_text(fields.get("family")).strip(),
        severity,
        critical in _YES,
        as_text(fields.get("owner")).strip(),
    )
