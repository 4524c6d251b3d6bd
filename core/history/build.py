"""Lines up a suite's experiments case by case, and finds where their results changed."""

from collections.abc import Callable, Sequence
from os import PathLike
from os.path import commonpath
from pathlib import Path

import numpy as np

from flipwatch.core.errors import FlipwatchError, suggest
from flipwatch.core.history.model import CaseHistory, Change, ChangeKind, History
from flipwatch.core.history.reading import ArmRecord, latest_suite_paths, read_records
from flipwatch.core.readers import ReadOptions
from flipwatch.core.stats.arrays import Floats, Ints
from flipwatch.core.stats.change_points import ChangePoint, Series, case_changes, suite_changes
from flipwatch.core.wording import counted, listed

ALPHA = 0.05  # for any alarm in a steady history; half is the suite's, and half the cases'
STEADY = 0.9  # a case with this pass rate counts as passing, and with 1 - this as failing
MOST_CELLS = 10_000_000  # experiments × versions of cases


def read_history(
    paths: Sequence[str | PathLike[str]] = (),
    options: ReadOptions = ReadOptions(),  # noqa: B008
    follow: str | None = None,
    processes: int = 1,
) -> History:
    """The history of these files and folders, or of the latest experiment's suite. `follow` names an arm.

    More than one process needs a main module that is safe to import, as `multiprocessing` always does.
    """
    notes: list[str] = []
    given = [Path(path) for path in paths] or latest_suite_paths()
    experiments = read_records(given, options, notes, processes)
    if any(path.is_dir() for path in given):
        experiments = _like_the_latest(experiments, lambda arm: arm.suite, "of other suites", notes)
    experiments = _like_the_latest(experiments, _measure, "that measure something else", notes)
    records = _followed(experiments, follow, notes)
    name = records[-1].suite or Path(commonpath([path.resolve() for path in given])).stem
    return build_history(name, records, notes)


def _measure(record: ArmRecord) -> object:
    return record.scoring and (record.scoring.primary, record.scoring.direction)


def _like_the_latest(
    experiments: list[list[ArmRecord]], key: Callable[[ArmRecord], object], others: str, notes: list[str]
) -> list[list[ArmRecord]]:
    wanted = key(experiments[-1][0])
    _note_left_out([arms for arms in experiments if key(arms[0]) != wanted], others, notes)
    return [arms for arms in experiments if key(arms[0]) == wanted]


def _followed(experiments: list[list[ArmRecord]], follow: str | None, notes: list[str]) -> list[ArmRecord]:
    """The arm of that name in each experiment. Unless one was named, an experiment's only arm will do."""
    name = follow or experiments[-1][0].experiment.arm
    chosen = [
        [arm for arm in arms if arm.experiment.arm == name or (len(arms) == 1 and not follow)]
        for arms in experiments
    ]
    if not any(chosen):
        names = {arm.experiment.arm for arms in experiments for arm in arms}
        raise FlipwatchError(f"no experiment has an arm {name!r}; {suggest(name, sorted(names))}")
    without = [arms for arms, found in zip(experiments, chosen, strict=True) if not found]
    _note_left_out(without, f"without the arm {name}", notes)
    if not follow and any(len(arms) > 1 for arms in experiments):
        notes.append(f"This follows the arm {name}; --follow names another.")
    return [found[0] for found in chosen if found]


def _note_left_out(experiments: list[list[ArmRecord]], which: str, notes: list[str]) -> None:
    if experiments:
        files = listed([Path(arms[0].experiment.path).name for arms in experiments], 3)
        notes.append(f"Left out, as experiments {which}: {files}.")


def build_history(name: str, records: list[ArmRecord], notes: list[str]) -> History:
    """`records` are one arm of each experiment, oldest first."""
    ids, versions = _case_versions(records)
    if len(records) * len(ids) > MOST_CELLS:
        size = f"{counted(len(records), 'experiment')} × {counted(len(ids), 'case')}"
        raise FlipwatchError(
            f"{size} is more than a history's limit of {MOST_CELLS:,}; name fewer experiments"
        )
    rows = {case: row for row, case in enumerate(dict.fromkeys(ids))}
    row_of_version = np.array([rows[case] for case in ids], np.intp)
    means, scoring = np.full((len(records), len(rows)), np.nan), records[-1].scoring
    series = Series(*np.zeros((3, len(records), len(ids))))
    for position, (record, version) in enumerate(zip(records, versions, strict=True)):
        by_case = record.by_case
        means[position, row_of_version[version]] = by_case.mean
        series.trials[position, version], series.squares[position, version] = by_case.count, by_case.squares
        series.total[position, version] = np.nan_to_num(by_case.mean) * by_case.count
    sign = -1 if scoring and scoring.direction == "lower" else 1

    def change(case: str | None, point: ChangePoint) -> Change:
        return Change(
            point.first, case, point.before, point.after, _kind(point, sign, bool(case and not scoring))
        )

    of_suite = [
        change(None, point)
        for point in suite_changes(series, ALPHA / 2, verdicts=not scoring, allow_wobble=True)
    ]
    points = case_changes(
        series, _hits(series, records, versions), ALPHA / 2, [each.first for each in of_suite]
    )
    of_cases = sorted((change(ids[version], point) for version, point in points), key=lambda each: each.first)
    return History(
        name=name,
        metric="score" if scoring else "pass",
        experiments=[record.experiment for record in records],
        changes=of_suite + of_cases,
        cases=_case_rows(rows, means.T, of_cases, records),
        notes=notes,
    )


def _case_versions(records: list[ArmRecord]) -> tuple[list[str], list[Ints]]:
    """Number each version of each case, so that an edited case is never compared with its former self.

    Returns the id of each version, and each experiment's versions. It also fills in `edited_cases`.
    """
    numbers: dict[tuple[str, str], int] = {}
    latest: dict[str, str] = {}
    versions: list[Ints] = []
    for previous, record in zip([None, *records], records, strict=False):
        if previous and record.cases is previous.cases:
            versions.append(versions[-1])
            continue
        own = []
        for case in record.cases:
            digest = case.digest or latest.get(case.id, "")  # one that is not known is no edit
            if latest.get(case.id) == "" and digest:
                numbers[case.id, digest] = numbers[case.id, ""]
            elif latest.get(case.id, digest) != digest:
                record.experiment.edited_cases.append(case.id)
            latest[case.id] = digest
            own.append(numbers.setdefault((case.id, digest), len(numbers)))
        versions.append(np.array(own, np.intp))
    return [case for case, _ in numbers], versions


def _hits(series: Series, records: list[ArmRecord], versions: list[Ints]) -> Floats:
    """Each cell's passes; or its scores above the case's mean, a count that suits any distribution."""
    hits, means = np.rint(series.total), series.case_means()
    for position, (record, version) in enumerate(zip(records, versions, strict=True)):
        if record.scores is not None:
            hits[position, version] = (record.scores > means[version, None]).sum(axis=1)
    return hits


def _kind(point: ChangePoint, sign: int, case_verdicts: bool) -> ChangeKind:
    if sign * (point.after - point.before) > 0:
        return "better"
    if case_verdicts and 1 - point.after >= STEADY:
        return "failing"
    return "flipping" if case_verdicts and point.before >= STEADY else "worse"


def _case_rows(
    rows: dict[str, int], means: Floats, changes: list[Change], records: list[ArmRecord]
) -> list[CaseHistory]:
    """Cases that got worse, the latest first; then those that got better, were edited, or merely vary."""
    latest = {change.case: change for change in changes}
    edited = {case for record in records for case in record.experiment.edited_cases}
    spread = np.nan_to_num(np.fmax.reduce(means, axis=1) - np.fmin.reduce(means, axis=1)).tolist()

    def place(case: str) -> tuple[int, int, float]:
        if change := latest.get(case):
            return change.kind == "better", -change.first, -abs(change.after - change.before)
        return 2 if case in edited else 3, 0, -spread[rows[case]]

    cells = means.tolist()
    for row, column in np.argwhere(np.isnan(means)).tolist():
        cells[row][column] = None
    return [CaseHistory(case, cells[rows[case]]) for case in sorted(rows, key=place)]
