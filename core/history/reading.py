"""Finding a suite's experiments, and reading the little that a history needs of each."""

import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.history.model import Experiment
from flipwatch.core.model.results import CaseInfo, Results
from flipwatch.core.model.rule import Scoring
from flipwatch.core.parsing.files import folder_entries, natural_order
from flipwatch.core.readers import ReadOptions, lm_eval, open_results
from flipwatch.core.readers.result_table import NotResults
from flipwatch.core.stats.arrays import Floats
from flipwatch.core.stats.reliability import CaseStats
from flipwatch.core.store import home
from flipwatch.core.store.migration import read_design
from flipwatch.core.store.schema import connect, explained
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.arms import gate_figures
from flipwatch.core.summary.gate import decide
from flipwatch.core.summary.stopping import headline_metric, is_partial
from flipwatch.core.wording.dates import iso_time

_FILES_FOR_A_PROCESS = 60  # with fewer, starting it takes longer than reading them
_DATE = re.compile(
    r"(?<!\d)(20\d\d)[-_]?([01]\d)[-_]?([0-3]\d)(?:[-_T ]([0-2]\d)[-_:]?([0-5]\d)(?:[-_:]?([0-5]\d))?)?(?!\d)"
)


@dataclass
class ArmRecord:
    """One arm of one experiment, with its results case by case."""

    experiment: Experiment
    suite: str  # "" for another tool's results, whose name is only that of their file
    time: float | None
    scoring: Scoring | None
    cases: list[CaseInfo]
    by_case: CaseStats
    scores: Floats | None  # [case, run - 1], NaN for a trial that does not count


class _Unreadable(NamedTuple):
    """Why a file was not read. `not_results` says that it is some other kind of file, and not damaged."""

    message: str
    not_results: bool


def latest_suite_paths() -> list[Path]:
    """Every remembered experiment with the name of the latest."""
    latest, found = _suite_name(home.latest()), []
    for path in home.experiments():
        with suppress(FlipwatchError):  # `list` shows those that cannot be read
            found += [path] if _suite_name(path) == latest else []
    return found


def _suite_name(path: Path) -> str:
    with closing(connect(path)) as connection, explained(path):
        return read_design(connection).name


def read_records(
    paths: Sequence[Path], options: ReadOptions, notes: list[str], processes: int = 1
) -> list[list[ArmRecord]]:
    """The arms of each experiment, oldest first. Files of a folder that cannot be read go in `notes`."""
    found: list[list[ArmRecord]] = []
    problems: list[_Unreadable] = []
    files = list(_experiment_paths(paths))
    for path, read in zip(files, _read_all(files, options, processes), strict=True):
        if not isinstance(read, _Unreadable):
            found += _by_date(read) or [read]
        elif path in paths:
            raise FlipwatchError(read.message)
        else:
            problems.append(read)
    problems.sort(key=lambda problem: problem.not_results)
    if not found:
        raise FlipwatchError(problems[0].message if problems else f"{paths[0]}: holds no result files")
    notes += [f"Left out: {problem.message}" for problem in problems[:3]]
    notes += [f"{len(problems) - 3:,} more were left out."] if len(problems) > 3 else []
    return _in_order(found, notes)


def _read_all(files: list[Path], options: ReadOptions, processes: int) -> list[list[ArmRecord] | _Unreadable]:
    processes = min(processes, len(files) // _FILES_FOR_A_PROCESS)
    if processes < 2:
        return _read_batch(files, options)
    size = -(-len(files) // processes)
    own, *others = (files[start : start + size] for start in range(0, len(files), size))
    # Ctrl-C is left to this process, which ends the others on leaving the block.
    with get_context("spawn").Pool(len(others), signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        waiting = pool.starmap_async(_read_batch, [(batch, options) for batch in others])
        return [*_read_batch(own, options), *chain(*waiting.get())]


def _read_batch(files: list[Path], options: ReadOptions) -> list[list[ArmRecord] | _Unreadable]:
    found: list[list[ArmRecord] | _Unreadable] = []
    cases: list[CaseInfo] = []
    for path in files:
        try:
            with closing(open_results([str(path)], options)) as source:
                design = source.results.design
                # Experiments with the same cases share one list, which is then looked through only once.
                cases = design.cases = cases if design.cases == cases else design.cases
                found.append(arm_records(path, source.results))
        except FlipwatchError as error:
            found.append(_Unreadable(str(error), isinstance(error, NotResults)))
    return found


def _experiment_paths(paths: Sequence[Path]) -> Iterator[Path]:
    """A lone folder holds many experiments. Each of several is one, unless it holds experiment files."""
    seen = set()
    for given in paths:
        inside = sorted(given.rglob(f"*{home.SUFFIX}")) if given.is_dir() else []
        for path in inside or (_entries(given) if len(paths) == 1 else [given]):
            if (real := path.resolve()) not in seen:  # a link such as `latest` is no further experiment
                seen.add(real)
                yield path


def _entries(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    entries = list(map(Path, folder_entries(path)))
    if len(entries) == 1:
        return _entries(entries[0])
    read_with_another = {file for entry in entries for file in lm_eval.samples_files(entry)}
    return [entry for entry in entries if entry not in read_with_another]


def arm_records(path: Path, results: Results) -> list[ArmRecord]:
    """A stored baseline is left out, as it is a copy of another experiment."""
    analysis, design = Analysis(results), results.design
    arms = [gate_figures(analysis, arm) for arm in range(len(design.arms))]
    decision, time = decide(analysis, arms).decision, design.created or _date_in(path.name)
    return [
        ArmRecord(
            Experiment(
                path=str(path),
                started=iso_time(time),
                commit=design.commit,
                mean=arm.mean,
                decision=decision,
                gated=len(arms) > 1 or design.rule.has_floor,
                arm=arm.name,
                models=arm.models,
                cases=arm.cases,
                trials=arm.trials,
                errors=arm.errors,
                partial=is_partial(design) or results.progress.status != "complete",
                simulated=design.simulated,
            ),
            "" if design.imported else design.name,
            time,
            design.scoring,
            design.cases,
            analysis.case_stats(headline_metric(design), position),
            analysis.values("score", position) if design.scoring else None,
        )
        for position, arm in enumerate(arms)
        if not arm.stored
    ]


def _by_date(records: list[ArmRecord]) -> list[list[ArmRecord]]:
    """A table whose arms are dates holds one experiment for each; any other gives []."""
    times = [
        _date_in(record.experiment.arm) if _DATE.match(record.experiment.arm) else None for record in records
    ]
    if len(records) < 2 or not all(times):
        return []
    for record, time in zip(records, times, strict=True):
        record.time, record.experiment.started, record.experiment.decision = time, iso_time(time), None
    return [[record] for record in records]


def _date_in(text: str) -> float | None:
    if found := _DATE.search(text):
        with suppress(ValueError):
            year, month, day, hour, minute, second = (int(part or 0) for part in found.groups())
            return datetime(year, month, day, hour, minute, second).timestamp()
    return None


def _in_order(found: list[list[ArmRecord]], notes: list[str]) -> list[list[ArmRecord]]:
    found.sort(key=lambda records: natural_order(records[0].experiment.path))
    if all(records[0].time for records in found):
        return sorted(found, key=lambda records: records[0].time or 0)
    if len({re.sub(r"\d+", "", records[0].experiment.path) for records in found}) == 1:
        notes.append("Not every file has a date, so they are in the order of their numbers.")
        return found
    notes.append("Not every file has a date, so those without are placed by when they were last written.")
    return sorted(
        found, key=lambda records: records[0].time or Path(records[0].experiment.path).stat().st_mtime
    )
