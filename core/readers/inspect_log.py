"""Inspect AI: a `.json` log, or an `.eval` log, which is a zip file with a member for each sample."""

import re
from collections.abc import Callable
from functools import partial
from math import isclose
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct, field

from flipwatch.core.limits import MAX_RESULT_BYTES, MIB
from flipwatch.core.model.records import Outcome
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.parsing.files import check_bytes
from flipwatch.core.readers.archive import Archive
from flipwatch.core.readers.inspect_sample import ORIGIN, Sample, sample_trace, sample_trial
from flipwatch.core.readers.named_scores import NamedScores
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import (
    NotResults,
    ResultTable,
    TrialRow,
    build_table,
    family_of,
    not_ended,
    set_start,
    shaped,
    unix_time,
)

_HEADERS = ("header.json", "_journal/start.json")  # the first is written when the eval ends
_SUMMARIES = "summaries.json"
_READ_WHOLE_BYTES = 256 * MIB  # past this the summaries do, though they lack the outputs
_SAMPLE = re.compile(r"(samples/.*_epoch_\d+)(/sample)?\.json")  # a very large one has a folder of parts
_ENDINGS = {"cancelled": "was cancelled", "error": "ended in an error"}
# Settings of the model that change how calls are made, and not what they answer.
_SCHEDULING = ("seed", "max_connections", "adaptive_connections", "max_retries", "timeout", "attempt_timeout")

Loader = Callable[[], Any]  # a sample as it stands in the log


class _Dataset(Struct):
    """The samples that were planned."""

    sample_ids: list[int | str] | None = None


class _Config(Struct):
    """How many runs were planned, and how Inspect combines them."""

    epochs: int | None = None
    epochs_reducer: list[str] | None = None


class _Revision(Struct):
    """The state of the repository that holds the task."""

    commit: str = ""


class _Shard(Struct):
    """One shard's folder, and the log in it that was merged."""

    shard: str
    log: str


class _Shards(Struct):
    """What a merged log was made from."""

    ledger: list[_Shard] = []


class _Eval(Struct):
    """What was run."""

    created: str = ""
    revision: _Revision | None = None
    task_args: dict[str, Any] = {}
    solver: str | None = None
    model_generate_config: dict[str, Any] = {}
    shards: _Shards | None = None
    task: str = ""
    task_id: str = ""
    model: str = ""
    dataset: _Dataset = field(default_factory=_Dataset)
    config: _Config = field(default_factory=_Config)


class _Metric(Struct):
    """One figure, such as the accuracy."""

    value: Any = None


class _Headline(Struct):
    """The figures of one scorer."""

    name: str = ""
    scorer: str = ""  # differs from the name, which is then a key, where a scorer gives several
    reducer: str | None = None
    metrics: dict[str, _Metric] = {}


class _Results(Struct):
    """The log's own figures."""

    scores: list[_Headline] = []
    total_samples: int = 0
    logged_samples: int | None = None  # set if the eval was ended early on request


class _Header(Struct):
    """The log without its samples."""

    eval: _Eval
    status: str = "started"
    invalidated: bool = False  # some samples were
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
    header = shaped(document, _Header, path, ORIGIN)
    return _table(path, header, list(zip(samples, loaders, strict=True)), options)


def read_archive(path: Path, options: ReadOptions) -> ResultTable:
    archive = Archive(path)
    if not (header_name := next((name for name in _HEADERS if name in archive.members), None)):
        raise NotResults(
            path, "is a zip file or a spreadsheet, and no Inspect log; unpack it, or save it as CSV"
        )
    header = shaped(archive.load(header_name), _Header, path, ORIGIN)
    names = {match[1]: match[0] for match in map(_SAMPLE.fullmatch, archive.members) if match}
    large = archive.size(names.values()) > _READ_WHOLE_BYTES
    if large and _SUMMARIES in archive.members and not header.invalidated:  # summaries do not say which were
        samples = {}
        for sample in shaped(archive.load(_SUMMARIES), list[Sample], path, ORIGIN):
            sample.input = ""  # a summary has only its start
            start = f"samples/{sample.id}_epoch_{sample.epoch}"
            samples[names.get(start, start)] = sample
    else:
        check_bytes(path, archive.size(names.values()), MAX_RESULT_BYTES)
        samples = {name: shaped(archive.load(name), Sample, path, ORIGIN) for name in names.values()}
    found = [(sample, partial(archive.load, name)) for name, sample in samples.items()]
    return _table(path, header, list(found), options)


def _table(
    path: Path, header: _Header, samples: list[tuple[Sample, Loader]], options: ReadOptions
) -> ResultTable:
    spec, model = header.eval, header.eval.model
    samples = [(sample, load) for sample, load in samples if not sample.cancelled]
    values = [sample.values(bool(options.passing)) for sample, _ in samples]
    scores = NamedScores(path, values, options)
    rows = [
        TrialRow(
            str(sample.id),
            sample_trial(sample, scores, found),
            partial(sample_trace, load, path),
            sample.epoch,
            model,
            family_of(sample.metadata, options),
            model,
            sample.case_digest,
        )
        for (sample, load), found in zip(samples, values, strict=True)
        if not sample.withdrawn(scores.name)
    ]
    results = header.results or _Results()
    drained = results.logged_samples is not None and results.logged_samples < results.total_samples
    cut_short = header.status != "success" or drained
    planned = list(map(str, spec.dataset.sample_ids or []))
    seen = {row.case for row in rows}
    table = build_table(path, ORIGIN, rows, options, [case for case in planned if cut_short or case in seen])
    table.design.name = table.task = spec.task or path.stem
    table.identity, table.score_name = spec.task_id, scores.name  # a retry keeps the task's id
    table.design.runs = table.progress.runs = max(spec.config.epochs or 1, 1)
    settings = {**spec.task_args, **spec.model_generate_config, "solver": spec.solver}
    table.settings = {name: as_text(value) for name, value in settings.items() if name not in _SCHEDULING}
    set_start(table.design, unix_time(spec.created), spec.revision.commit if spec.revision else "")
    _relate_to_shards(table, path, header)
    if header.status == "started":
        not_ended(table, path, "The eval")
    elif cut_short:
        cause = str((header.error or {}).get("message", ""))[:200]
        ending = _ENDINGS.get(header.status, "did not finish")
        table.progress.status, table.progress.reason = "stopped", f"The eval {ending}. {cause}".strip()
    elif not samples:
        table.progress.reason = "The log was written without its samples."
    if withdrawn := len(samples) - len(rows):
        table.progress.notes.append(
            f"Samples excluded or invalidated in Inspect ({withdrawn:,} in {path.name}) are no trials."
        )
    table.progress.notes += _headline_notes(header, table)
    return table


def _relate_to_shards(table: ResultTable, path: Path, header: _Header) -> None:
    """`NAME.eval` merges the newest log of each folder in `NAME.shards/`, as they were at the time."""
    if path.parent.parent.suffix == ".shards":
        table.identity = str(path.parent)
    shards = path.with_suffix(".shards")
    if newest := {log.parent.name: log.name for log in sorted(shards.glob("*/*.eval"))}:
        merged = {one.shard: one.log for one in header.eval.shards.ledger} if header.eval.shards else newest
        table.covers = shards
        # Shards that have been deleted live on only in the merged log.
        whole = merged.keys() <= newest.keys()
        table.outdated = whole and (header.status != "success" or merged != newest)


def _headline_notes(header: _Header, table: ResultTable) -> list[str]:
    scores = (header.results or _Results()).scores
    headlines = [one for one in scores if table.score_name in (one.name, f"{one.scorer}.{one.name}")]
    metrics = headlines[0].metrics if headlines else {}
    name = next((name for name in ("accuracy", "mean") if name in metrics), None)
    graded = table.columns["outcome"] == Outcome.SCORED
    if not name or not graded.any() or not isinstance(theirs := metrics[name].value, int | float):
        return []
    cases = table.columns["case"][graded]
    sums, counts = np.bincount(cases, table.columns["score"][graded]), np.bincount(cases)
    if isclose(theirs, (sums[counts > 0] / counts[counts > 0]).mean(), abs_tol=1e-6):
        return []
    reducer = headlines[0].reducer or next(iter(header.eval.config.epochs_reducer or []), "mean")
    why = "it reads the scores' values in its own way, where a label it does not know is 0"
    if reducer != "mean":
        why = f"it reduces each sample's epochs with {reducer}, and Flipwatch takes their mean"
    elif header.invalidated:
        why = "it still counts the samples that were invalidated"
    elif not graded.all():
        why = "it scores samples that Flipwatch counts as errors"
    return [f"Inspect's own {name} is {theirs:.3f}: {why}."]
