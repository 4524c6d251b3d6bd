"""What a long table knows beside the grades: compliance, further scores, cost, tokens, and the trace."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flipwatch.core.model.records import UNKNOWN, Flag, Outcome, Usage
from flipwatch.core.model.trace import CheckResult, Trace
from flipwatch.core.parsing.columns import cell_text
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.parsing.transcript import chat_steps
from flipwatch.core.readers.result_table import MAX_COUNT
from flipwatch.core.readers.table.grades import numbers_in, yes_or_no
from flipwatch.core.readers.table.names import OWN_AMOUNTS, OWN_FLAGS, plain
from flipwatch.core.readers.table.roles import Roles
from flipwatch.core.readers.words import outcome_of

_COUNTS = ("steps", *(f"{kind}_tokens" for kind in Usage.__struct_fields__))
_AMOUNTS = (("milliseconds", "seconds", 1000), ("seconds", "seconds", 1), ("cost", "cost", 1))


def extra_columns(roles: Roles, graded: NDArray[np.bool_], notes: list[str]) -> dict[str, NDArray[Any]]:
    columns: dict[str, NDArray[Any]] = {}
    if name := roles.first("compliant"):
        columns["flags"] = np.where(graded & yes_or_no(roles, name, False), Flag.NONCOMPLIANT, 0)
    for role in ("selection", "later"):
        if (name := roles.first(role)) and (getattr(roles.options, role) or roles.holds_anything(name)):
            columns[role] = numbers_in(roles, name)
    for role, field, unit in _AMOUNTS:
        if name := roles.first(role):
            columns[field] = _amounts(roles, name, notes) / unit
    for role in _COUNTS:
        if name := roles.first(role):
            counts = _amounts(roles, name, notes, whole=True)
            columns[role] = np.nan_to_num(counts, nan=UNKNOWN).astype(np.int32)
    if name := roles.first("output"):
        columns["digest"] = roles.checksums(name)
    return columns


def _amounts(roles: Roles, name: str, notes: list[str], whole: bool = False) -> NDArray[np.float64]:
    """NaN for what cannot be read, with a note: such a cell is no reason to refuse the verdicts."""
    numbers, codes, words = roles.amounts(name, whole)
    odd = np.array([outcome_of(word) is None for word in words])[codes]
    odd |= np.isfinite(numbers) & ((numbers < 0) | (numbers > (MAX_COUNT if whole else 1e30)))
    lost, why = f"{odd.sum():,} of {len(odd):,} rows", "is not clearly a number of that kind"
    if whole and (broken := np.modf(numbers)[0] > 0).any():  # then 2.000 is in doubt too
        odd, numbers = broken, np.full(len(numbers), np.nan)
        lost, why = "every row", "is no whole number; write counts with no thousands separator"
    if odd.any():
        row = int(odd.argmax())
        cell = f"{cell_text(roles.table.row(row).get(name))[:40]!r} ({roles.table.place(row)})"
        notes.append(f"The column {name!r} is left unknown in {lost}: {cell} {why}.")
    return np.where(odd | np.isinf(numbers), np.nan, numbers)


def own_columns(roles: Roles, columns: dict[str, NDArray[Any]]) -> list[str]:
    """Add the columns that only Flipwatch's own report has, and return the labels that they point into."""
    present = roles.table.columns.keys()
    columns |= {name: roles.amounts(name).numbers for name in OWN_AMOUNTS if name in present}
    for name in present & set(OWN_FLAGS):
        codes, texts = roles.labels(name)
        bits = np.array([Flag[name.upper()] if text.lower() == "true" else 0 for text in texts], np.uint16)
        columns["flags"] = columns.get("flags", 0) | bits[codes]
    labels = {"": 0}
    for name in sorted(present & {"model", "worker"}):
        codes, texts = roles.labels(name)
        if len(labels) + len(texts) < 2**16:
            columns[name] = np.array([labels.setdefault(text, len(labels)) for text in texts], np.uint16)[
                codes
            ]
    return list(labels)


def cells_trace(row: dict[str, Any], outcome: Outcome, check: str, scores: dict[str, float]) -> Trace:
    """The row's own input, output and messages where it has them, and its other cells as the log."""
    rest = {name: value for name, value in row.items() if value not in (None, "")}

    def take(*names: str) -> Any:
        found = [name for usual in names for name in rest if plain(name) == usual]
        return rest.pop(found[0]) if found else None

    trace = Trace(
        input=take("input", "question", "prompt", "instruction"),
        expected=take("expected", "expectedanswer", "expectedoutput", "target", "reference"),
        output=as_text(
            take("output", "response", "modelresponse", "completion", "modeloutput", "prediction")
        ),
        scores=scores,
    )
    if isinstance(messages := take("messages", "trajectory", "transcript"), list):
        trace.steps = chat_steps(messages)
    if outcome == Outcome.ERROR:
        trace.error = as_text(take("errormessage", "error", "exception")) or f"no usable value in {check!r}"
    elif outcome.verdict:
        reason = as_text(take("reason", "explanation", "feedback", "error"))
        trace.checks = [CheckResult(check, outcome.verdict, outcome.severity or 3, reason)]
    if artifact := take("artifact", "artifacts"):
        trace.artifacts = list(map(as_text, artifact)) if isinstance(artifact, list) else [as_text(artifact)]
    trace.log = "\n".join(
        f"{name}: {as_text(value)}" for name, value in rest.items() if type(value) is not dict
    )
    return trace
