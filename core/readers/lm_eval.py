"""lm-evaluation-harness: a `samples_TASK_DATE.jsonl` for each task, beside a `results_DATE.json`."""

import re
from datetime import datetime
from functools import partial
from math import isclose, nan
from pathlib import Path
from statistics import fmean
from typing import Any

from msgspec import Struct, field

from flipwatch.core.errors import InputError
from flipwatch.core.model.rule import Scoring
from flipwatch.core.model.trace import Trace
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.parsing.files import folder_entries
from flipwatch.core.readers.named_scores import numbers_of
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import (
    NotResults,
    ResultTable,
    TrialRow,
    beside,
    build_table,
    check,
    content_digest,
    digest,
    load_json,
    scored,
    set_start,
    shaped,
)
from flipwatch.core.readers.words import listing

ORIGIN = "lm-evaluation-harness"
_DATE = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?"
_SAMPLES = re.compile(rf"samples_(.+)_({_DATE})\.jsonl")
_SUMMARY = re.compile(rf".+_({_DATE})\.json")
_NOT_METRICS = ("doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "metrics")

Samples = list[dict[str, Any]]  # a line for each document and each filter of its replies


class _Sample(Struct):
    """The fields of a line that must be sound. The others are its metrics, and what the trace shows."""

    doc_id: int | str
    filter: str = "none"
    metrics: list[str] | None = None


class _Summary(Struct):
    """`results_DATE.json`: the figures, by task or group, and what was run."""

    results: dict[str, dict[str, Any]] = {}
    groups: dict[str, dict[str, Any]] = {}
    higher_is_better: dict[str, dict[str, bool | None]] = {}
    shots: dict[str, int | None] = field(name="n-shot", default_factory=dict)
    config: dict[str, Any] = {}
    model_name: str | None = None
    git_hash: str | None = None
    date: float | str | None = None
    system_instruction_sha: str | None = None
    chat_template_sha: str | None = None


def samples_files(summary: Path) -> list[Path]:
    """Return the files of samples that were written with a summary; none if it is another kind of file."""
    if not (written := _SUMMARY.fullmatch(summary.name)):
        return []
    found = (_SAMPLES.fullmatch(entry.name) for entry in folder_entries(summary.parent))
    return [summary.parent / match[0] for match in found if match and match[2] == written[1]]


def recognises(document: Any) -> bool:
    if isinstance(document, dict):
        return isinstance(document.get("results"), dict) and {"versions", "config"} <= document.keys()
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and {"doc_id", "doc", "filtered_resps"} <= first.keys()


def read(document: Any, path: Path, options: ReadOptions) -> ResultTable:
    if isinstance(document, dict):
        cause = f"holds only the totals of {ORIGIN}; run it with --log_samples, and keep its files together"
        raise NotResults(path, cause)
    named = _SAMPLES.fullmatch(path.name)
    task, date = named.groups() if named else ("", "")
    summary = _summary_beside(path, date)
    scores = _scores(document, path)
    name = _chosen(scores, path, options)
    metric, _, used_filter = name.rpartition(",")
    # The folder is named after the model, with "__" for "/".
    folder = path.resolve().parent.name
    model = summary.model_name or (folder if "__" in folder else "")
    rows = [
        _row(sample, metric, task, model)
        for sample in document
        if sample.get("filter", "none") == used_filter and metric in sample
    ]
    table = build_table(path, ORIGIN, rows, options)
    table.score_name, table.sharded = metric, bool(task)
    table.design.name = task or path.stem
    if summary.higher_is_better.get(task, {}).get(metric) is False:
        table.design.scoring = Scoring(metric, "lower")
    table.settings = _settings(summary, task)
    set_start(table.design, _start(summary, date), summary.git_hash)
    if len(scores) > 1:
        others = listing([other for other in scores if other != name], 6)
        table.progress.notes.append(f"The metric read is {name!r}. --scorer picks another: {others}.")
    table.progress.notes += _figure_notes(summary, task, name, fmean(scores[name]))
    return table


def _summary_beside(path: Path, date: str) -> _Summary:
    names = [entry.name for entry in folder_entries(path.parent)] if date else []
    file = next((beside(path, name) for name in names if name.endswith(f"_{date}.json")), None)
    return shaped(load_json(file), _Summary, file, ORIGIN) if file else _Summary()


def _metrics(sample: dict[str, Any]) -> dict[str, float]:
    """Return the metrics that are one number for a document. BLEU and F1, for example, are not."""
    names = sample.get("metrics") or [name for name in sample if name not in _NOT_METRICS]
    return numbers_of({name: sample[name] for name in names if isinstance(sample.get(name), int | float)})


def _scores(samples: Samples, path: Path) -> dict[str, list[float]]:
    """Return the values of each metric, under the tool's name for it: `METRIC,FILTER`."""
    scores: dict[str, list[float]] = {}
    for sample, checked in zip(samples, shaped(samples, list[_Sample], path, ORIGIN), strict=True):
        for metric, value in _metrics(sample).items():
            scores.setdefault(f"{metric},{checked.filter}", []).append(value)
    if not scores:
        raise NotResults(path, "has no metric that gives a number for each document")
    return scores


def _chosen(scores: dict[str, list[float]], path: Path, options: ReadOptions) -> str:
    """A flag names a metric, a filter or both. Of those that fit, the first that is all 0 or 1 is read."""
    wanted = options.scorer or options.score
    if not (names := [name for name in scores if wanted in (None, name, *name.rsplit(",", 1))]):
        raise InputError(path, f"has no metric {wanted!r}; it has {listing(list(scores))}")
    return next((name for name in names if set(scores[name]) <= {0, 1}), names[0])


def _row(sample: dict[str, Any], metric: str, task: str, model: str) -> TrialRow:
    trial = scored(_metrics(sample).get(metric))
    trial.digest = digest(as_text(sample.get("resps")))
    case = f"{task}/{sample['doc_id']}" if task else str(sample["doc_id"])
    content = as_text(sample.get("doc_hash")) or content_digest(sample.get("doc"))
    return TrialRow(case, trial, partial(_trace, sample), None, model, task, model, content)


def _settings(summary: _Summary, task: str) -> dict[str, str]:
    settings = {
        "num_fewshot": summary.shots.get(task),
        "model_args": summary.config.get("model_args"),
        "gen_kwargs": summary.config.get("gen_kwargs"),
        "system_instruction": summary.system_instruction_sha,
        "chat_template": summary.chat_template_sha,
    }
    return {name: as_text(value) for name, value in settings.items()} if summary.results else {}


def _start(summary: _Summary, date: str) -> float:
    if isinstance(summary.date, float):
        return summary.date
    try:
        return datetime.strptime(date.partition(".")[0], "%Y-%m-%dT%H-%M-%S").timestamp()
    except (ValueError, OverflowError):
        return nan


def _figure_notes(summary: _Summary, task: str, name: str, mean: float) -> list[str]:
    notes = []
    theirs = summary.results.get(task, {}).get(name)
    if isinstance(theirs, int | float) and not isclose(theirs, mean, abs_tol=1e-6):
        notes.append(f"The tool's own {name!r} for {task} is {theirs:.4g}, which is not these samples' mean.")
    groups = numbers_of({group: figures.get(name) for group, figures in summary.groups.items()})
    if groups:
        figures = ", ".join(f"{group} {figure:.4g}" for group, figure in list(groups.items())[:6])
        notes.append(
            f"The tool's own {name!r} by group for {summary.model_name or 'this run'}: {figures}. "
            "A group may weigh its tasks equally; Flipwatch weighs cases equally."
        )
    return notes


def _only(value: Any) -> Any:
    """Unwrap lists of one item, which is how one request and one reply are stored."""
    while isinstance(value, list) and len(value) == 1:
        (value,) = value
    return value


def _trace(sample: dict[str, Any]) -> Trace:
    requests = sample.get("arguments")
    prompt = requests.get("gen_args_0", {}).get("arg_0") if isinstance(requests, dict) else None
    trace = Trace(_only(prompt) or sample["doc"], sample.get("target"), as_text(_only(sample.get("resps"))))
    trace.scores = _metrics(sample)
    answer = f"the answer was read as {as_text(_only(sample['filtered_resps']))[:200]}"
    trace.checks = [
        check(name, value == 1, answer) for name, value in trace.scores.items() if value in (0, 1)
    ]
    return trace
