"""Stored trials as plain records, one a trial, which a DataFrame takes as they are."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from flipwatch.core.model.records import ErrorKind, Flag, Outcome
from flipwatch.core.model.results import Source
from flipwatch.core.model.trace import Trace

_NUMBERS = ("score", "cost", "judge_cost", "seconds", "finished")
_COUNTS = ("steps", "input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens")


def trial_records(source: Source, *, traces: bool) -> Iterator[dict[str, Any]]:
    """Yield the live trials by arm, case and run. What is unknown is None."""
    results = source.results
    design, trials = results.design, results.trials
    order = np.lexsort((trials["run"], trials["case"], trials["arm"]))
    names = ("arm", "case", "run", "outcome", "error", "flags", "model", *_NUMBERS, *_COUNTS)
    rows = zip(*(trials[name][order].tolist() for name in names), strict=True)
    verdicts = {outcome.value: (outcome.verdict, outcome.severity) for outcome in Outcome}
    for arm, case, run, outcome, error, flags, model, *figures in rows:
        record = {
            "arm": design.arms[arm].name,
            "case": design.cases[case].id,
            "family": design.cases[case].family,
            "run": run,
            "verdict": verdicts[outcome][0],
            "severity": verdicts[outcome][1],
            "error": ErrorKind(error).word if error else "unknown" if outcome == Outcome.ERROR else None,
            "compliant": not flags & Flag.NONCOMPLIANT.value,
            "model": results.labels[model] or None,
        }
        for name, value in zip(names[7:], figures, strict=True):
            record[name] = None if math.isnan(value) or (name in _COUNTS and value < 0) else value
        yield record | _trace_fields(source.trace(arm, case, run) or Trace()) if traces else record


def _trace_fields(trace: Trace) -> dict[str, Any]:
    def plain(items: list[Any]) -> Any:
        return msgspec.to_builtins([msgspec.structs.asdict(item) for item in items])

    return {
        "input": trace.input,
        "expected": trace.expected,
        "output": trace.output,
        "message": trace.error or None,
        "trace": plain(trace.steps),
        "checks": plain(trace.checks),
    }
