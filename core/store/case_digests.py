"""A digest of each case and of all that grades it. Experiments are compared only where these agree."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

import msgspec

from flipwatch.core.parsing.documents import as_text

# These cannot change a verdict.
_CASE_LABELS = frozenset({"id", "family", "owner", "critical", "checks"})
_CHECK_PLUMBING = frozenset(
    {"name", "arm", "base_url", "upstream", "api_key_env", "headers", "rate_limit", "stream", "python"}
)


def digest(value: object) -> str:
    return blake2b(msgspec.json.encode(value, order="sorted"), digest_size=8).hexdigest()


def code_key(check: Mapping[str, Any]) -> str:
    """Return what names a check's code: its function or command, or "" if it has none."""
    return str(check.get("function") or check.get("command") or "")


def borrowed_settings(check: Mapping[str, Any], tables: Mapping[str, Any]) -> dict[str, Any]:
    """Return the model and parameters that a judge takes from the arm that it names."""
    lender = tables["arms"].get(check.get("arm"), {})
    return {key: lender[key] for key in ("model", "params") if key in lender}


def case_digests(tables: Mapping[str, Any], code: Mapping[str, str]) -> dict[str, str]:
    """Return a digest by case id, from a suite's tables. `code` has a digest for each `code_key`."""

    def essentials(check: dict[str, Any]) -> dict[str, Any]:
        own = {key: value for key, value in check.items() if key not in _CHECK_PLUMBING}
        return borrowed_settings(check, tables) | own | {"code": code.get(code_key(check), "")}

    def in_any_order(checks: list[dict[str, Any]]) -> list[str]:
        return sorted(digest(essentials(check)) for check in checks)

    shared = digest([in_any_order(tables.get("checks", [])), tables.get("score")])
    return {
        case["id"]: digest([shared, _fields(case), in_any_order(case.get("checks") or [])])
        for case in tables.get("cases", ())
    }


def _fields(case: dict[str, Any]) -> dict[str, str]:
    """As text and without blanks, so that a case is the same in CSV as in JSON."""
    texts = ((name, as_text(value)) for name, value in case.items() if name not in _CASE_LABELS)
    return {name: text for name, text in texts if text}
