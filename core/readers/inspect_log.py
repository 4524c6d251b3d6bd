"""Inspect AI: a `.json` log, or an `.eval` log, which is a zip file with a member for each sample."""

from collections.abc import Callable
from functools import partial
from math import isclose
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct, field

from flipwatch.core.limits import MAX_RESULT_BYTES, MIB
from flipwatch.core.model.records import Outcome
from flipwatch.core.parsing.files import check_bytes
from flipwatch.core.readers.archive import Archive
from flipwatch.core.readers.inspect_sample import ORIGIN, Sample, sample_trace, sample_trial
from flipwatch.core.readers.named_scores import NamedScores
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import NotResults, ResultTable, Row, build_sheet, family_of, shaped

_HEADERS = ("header.json", "_journal/start.json")  # the first is written when the eval ends
_SUMMARIES = "summaries.json"
_READ_WHOLE_BYTES = 256 * MIB  # past this the summaries do, though they lack the outputs
_ENDINGS = {
    "started": "is still running or was cut short",
    "cancelled": "was cancelled",
    "error": "ended in an error",
}

Loader = Callable[[], Any]  # a sample as it stands in the log


class _Dataset(Struct):
    sample_ids: list[int | str] | None = None


class _Config(Struct):
    epochs: int | None = None
    epochs_reducer: list[str] | None = None


class _Eval(Struct):
    task: str = ""
    task_id: str = ""
    model: str = ""
    dataset: _Dataset = field(default_factory=_Dataset)
    config: _Config = field(default_factory=_Config)


class _Metric(Struct):
    value: Any = None


class _Headline(Struct):
    name: str = ""
    scorer: str = ""  # differs from the name, which is then a key, where a scorer gives several
    reducer: str | None = None
    metrics: dict[str, _Metric] = {}


class _Results(Struct):
    scores: list[_Headline] = []


class _Header(Struct):
    eval: _Eval
    status: str = "started"
    results: _Results | None = None
    error: dict[str, Any] | None = None


def recognises(document: Any) -> bool:
    return (
        isinstance(document, dict) and isinstance(document.get("eval"), dict) and "task" in document["eval"]
    )


def read(document: Any, path: Path, options: ReadOptions) -> ResultTable:
    found = document.get("samples") or []
    samples = shaped(found, list[Sample], path, ORIGIN)
    loaders: list[Loader] = [partial(found.__getitem__, at) for at in range(len(samples))]
    return _sheet(path, document, list(zip(samples, loaders, strict=True)), options)


def read_archive(path: Path, options: ReadOptions) -> ResultTable:
    archive = Archive(path)
    if not (header := next((name for name in _HEADERS if name in archive.members), None)):
        raise NotResults(
            path, "is a zip file or a spreadsheet, and no Inspect log; unpack it, or save it as CSV"
        )
    names = [name for name in archive.members if name.startswith("samples/") and name.endswith(".json")]
    if archive.size(names) > _READ_WHOLE_BYTES and _SUMMARIES in archive.members:
        summaries = shaped(archive.load(_SUMMARIES), list[Sample], path, ORIGIN)
        samples = {f"samples/{sample.id}_epoch_{sample.epoch}.json": sample for sample in summaries}
    else:
        check_bytes(path, archive.size(names), MAX_RESULT_BYTES)
        samples = {name: shaped(archive.load(name), Sample, path, ORIGIN) for name in names}
    found = [(sample, partial(archive.load, name)) for name, sample in samples.items()]
    return _sheet(path, archive.load(header), list(found), options)


def _sheet(
    path: Path, document: Any, samples: list[tuple[Sample, Loader]], options: ReadOptions
) -> ResultTable:
    header = shaped(document, _Header, path, ORIGIN)
    model = header.eval.model
    samples = [(sample, load) for sample, load in samples if not sample.cancelled]
    values = [sample.values(bool(options.passing)) for sample, _ in samples]
    scores = NamedScores(path, values, options)
    rows = [
        Row(
            str(sample.id),
            sample_trial(sample, scores, found),
            partial(sample_trace, load, path),
            sample.epoch,
            model,
            family_of(sample.metadata, options),
            model,
        )
        for (sample, load), found in zip(samples, values, strict=True)
    ]
    cut_short = header.status != "success"
    planned = list(map(str, header.eval.dataset.sample_ids or []))
    seen = {row.case for row in rows}
    sheet = build_sheet(path, ORIGIN, rows, options, [case for case in planned if cut_short or case in seen])
    sheet.design.name = sheet.task = header.eval.task or path.stem
    sheet.identity, sheet.score_name = header.eval.task_id, scores.name  # a retry keeps the task's id
    sheet.design.runs = sheet.progress.runs = max(header.eval.config.epochs or 1, 1)
    if cut_short:
        cause = str((header.error or {}).get("message", ""))[:200]
        ending = _ENDINGS.get(header.status, "did not finish")
        sheet.progress.status, sheet.progress.reason = "stopped", f"The eval {ending}. {cause}".strip()
    if not rows and not cut_short:
        sheet.progress.reason = "The log was written without its samples."
    sheet.progress.notes += _headline_notes(header, sheet)
    return sheet


def _headline_notes(header: _Header, sheet: ResultTable) -> list[str]:
    scores = (header.results or _Results()).scores
    headlines = [one for one in scores if sheet.score_name in (one.name, f"{one.scorer}.{one.name}")]
    metrics = headlines[0].metrics if headlines else {}
    name = next((name for name in ("accuracy", "mean") if name in metrics), None)
    graded = sheet.columns["outcome"] == Outcome.SCORED
    if not name or not graded.any() or not isinstance(theirs := metrics[name].value, int | float):
        return []
    cases = sheet.columns["case"][graded]
    sums, counts = np.bincount(cases, sheet.columns["score"][graded]), np.bincount(cases)
    if isclose(theirs, (sums[counts > 0] / counts[counts > 0]).mean(), abs_tol=1e-6):
        return []
    reducer = headlines[0].reducer or next(iter(header.eval.config.epochs_reducer or []), "mean")
    why = "it reads the scores' values in its own way, where a label it does not know is 0"
    if reducer != "mean":
        why = f"it reduces each sample's epochs with {reducer}, and Flipwatch takes their mean"
    elif not graded.all():
        why = "it scores samples that Flipwatch counts as errors"
    return [f"Inspect's own {name} is {theirs:.3f}: {why}."]
