"""Every finished live trial as a row. Unknown figures are empty."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from flipwatch.core.model.records import ErrorKind, Flag, Outcome
from flipwatch.core.model.results import Results, Source
from flipwatch.core.model.summary import Summary
from flipwatch.core.wording import printable

_FIGURES = ("selection", "later", "cost", "judge_cost", "seconds", "wait", "overhead", "finished")
_COUNTS = (
    "steps",
    "input_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
)
_FLAGS = (Flag.TRUNCATED, Flag.FILTERED, Flag.REFUSED, Flag.RETRIED)
HEADER = (
    *("arm", "case", "run", "family", "verdict", "severity", "error", "score", "compliant"),
    *_FIGURES,
    *_COUNTS,
    *(str(flag.name).lower() for flag in _FLAGS),
    *("model", "worker"),
)
_ROWS_AT_ONCE = 20_000
_FORMULA = re.compile(r"\s*[=+\-@]")
_NEEDS_QUOTES = re.compile(r'[",;\n]|^ | $')


def render(source: Source, summary: Summary) -> str:
    return "".join([",".join(HEADER) + "\n", *_chunks(source.results)])


def _field(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running the text as a formula."""
    text = printable(text)
    text = "'" + text if _FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _fields(texts: Sequence[str]) -> NDArray[np.object_]:
    return np.array([_field(text) for text in texts], object)


def _chunks(results: Results) -> Iterator[str]:
    trials, design = results.trials, results.design
    arms, labels = _fields([arm.name for arm in design.arms]), _fields(results.labels)
    cases, families = _fields([c.id for c in design.cases]), _fields([c.family for c in design.cases])
    verdicts = _fields([outcome.verdict or "" for outcome in Outcome])
    severities = _fields([str(outcome.severity or "") for outcome in Outcome])
    errors = _fields([kind.word if kind else "" for kind in ErrorKind])
    truths = _fields(["false", "true", ""])
    order = trials.rows[(trials.rows >= 0) & (trials.grid >= Outcome.ERROR)]
    for start in range(0, len(order), _ROWS_AT_ONCE):
        rows = order[start : start + _ROWS_AT_ONCE]
        case, outcome, flags = trials["case"][rows], trials["outcome"][rows], trials["flags"][rows]
        compliant = np.where(outcome == Outcome.ERROR, 2, flags & Flag.NONCOMPLIANT == 0)
        columns = [
            _labels(arms, trials["arm"][rows]),
            _labels(cases, case),
            _numbers(trials["run"][rows]),
            _labels(families, case),
            _labels(verdicts, outcome),
            _labels(severities, outcome),
            _labels(errors, trials["error"][rows]),
            _numbers(trials["score"][rows]),
            _labels(truths, compliant),
            *(_numbers(trials[name][rows]) for name in _FIGURES + _COUNTS),
            *(_labels(truths, (flags & flag != 0).view(np.uint8)) for flag in _FLAGS),
            *(_labels(labels, trials[name][rows]) for name in ("model", "worker")),
        ]
        yield _lines(columns, len(rows))


def _labels(words: NDArray[np.object_], codes: NDArray[Any]) -> list[str] | str:
    """A column's fields; or the one field, where every row has the same."""
    fields: list[str] | str = words[codes[0]] if (codes == codes[0]).all() else words[codes].tolist()
    return fields


def _numbers(values: NDArray[Any]) -> list[str] | str:
    whole = values.dtype.kind != "f"
    known = values >= 0 if whole else np.isfinite(values)
    if not known.any():
        return ""
    if values.dtype == np.float32:
        values = values.astype(np.float64).round(6)  # times, kept to the microsecond
    if known.all() and (values == values[0]).all():
        return str(values[0])
    # The JSON encoder prints a whole column in one call, with the shortest digits that read back exactly.
    return (
        msgspec.json.encode(values.tolist()).decode()[1:-1].replace("-1" if whole else "null", "").split(",")
    )


def _lines(columns: list[list[str] | str], count: int) -> str:
    merged: list[list[str] | str] = []
    for column in columns:
        if isinstance(column, str) and merged and isinstance(merged[-1], str):
            merged[-1] += "," + column
        else:
            merged.append(column)
    fields = ([column] * count if isinstance(column, str) else column for column in merged)
    return "\n".join(map(",".join, zip(*fields, strict=True))) + "\n"
