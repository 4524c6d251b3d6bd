"""Putting files together: a folder's files as further runs, and several paths as arms paired by case id."""

import dataclasses
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import astuple, replace
from numpy.typing import NDArray

from flipwatch.core.errors import InputError
from flipwatch.core.model.records import Stage, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, PooledFile, Progress, Spend, check_size
from flipwatch.core.model.trace import Trace
from flipwatch.core.readers.result_table import ResultTable, reused_ids_note, short_name
from flipwatch.core.readers.words import listing
from flipwatch.core.stats.draws import is_adaptive

_BLANK = Trial(0, 0, 0, 0)
_EXPERIMENTS = "experiment files"  # as an origin: they share no schedule, as the arms of one experiment do

# For each table, its arms and cases under the names that they take once joined.
Arms = list[list[ArmInfo]]
Cases = list[list[CaseInfo]]


def as_repeats(folder: Path, files: Sequence[Path], tables: Sequence[ResultTable]) -> ResultTable:
    """Join a folder's files. Arms of one name are one arm; different cases stay apart, whatever their ids."""
    _refuse_adaptive([folder] * len(tables), tables)
    tables = _without_stored_arms(tables)
    cases = [table.design.cases for table in tables]
    if len({table.task for table in tables if len(table)}) > 1:
        cases = [[_prefixed(case, table.task) for case in table.design.cases] for table in tables]
    arms = _arms_by_settings(tables, cases)
    if reused := _reused_ids(tables, arms, cases):
        labels = [file.relative_to(folder).with_suffix("").as_posix() for file in files]
        cases = _kept_apart(tables, cases, labels, reused)
    joined = _join(folder, tables, arms, cases)
    joined.design.name = folder.resolve().name
    joined.progress.notes += [reused_ids_note(reused)] if reused else _pooling_notes(tables, arms)
    if len(tables) > 1:
        rows = pairwise([0, *accumulate(map(len, tables))])
        joined.pooled = [
            PooledFile(str(file.relative_to(folder)), table.design.created, span)
            for file, table, span in zip(files, tables, rows, strict=True)
        ]
        if all(file.started for file in joined.pooled):
            joined.pooled.sort(key=lambda file: file.started or 0)
    return joined


def as_arms(paths: Sequence[Path], names: Sequence[str], tables: Sequence[ResultTable]) -> ResultTable:
    """Join paths as arms. `names` are the user's, "" where none was given."""
    _refuse_adaptive(paths, tables)
    tables = _without_stored_arms(tables)
    arms = _named_arms(paths, names, tables)
    joined = _join(paths[-1], tables, arms, [table.design.cases for table in tables])
    if len(tables) > 1:
        joined.design.name = " vs ".join(dict.fromkeys(table.design.name for table in tables))
    return joined


def _without_stored_arms(tables: Sequence[ResultTable]) -> Sequence[ResultTable]:
    """Beside other results, a stored baseline is a copy that would count again or take their place."""
    if len(tables) == 1:
        return tables
    return [
        _without_first_arm(table) if any(arm.stored for arm in table.design.arms) else table
        for table in tables
    ]


def _without_first_arm(table: ResultTable) -> ResultTable:
    rows = np.flatnonzero(table.columns["arm"])
    columns = {name: column[rows] for name, column in table.columns.items()}
    columns["arm"] -= 1
    return dataclasses.replace(
        table,
        design=replace(
            table.design, arms=table.design.arms[1:], incomparable=[], new_cases=[], removed_cases=[]
        ),
        columns=columns,
        trace=lambda at: table.trace(int(rows[at])),
        reviews=[replace(each, arm=each.arm - 1) for each in table.reviews if each.arm],
        rejudged=[replace(each, arm=each.arm - 1) for each in table.rejudged if each.arm],
    )


def _prefixed(case: CaseInfo, prefix: str) -> CaseInfo:
    return replace(case, id=f"{prefix}/{case.id}", family=case.family or prefix) if prefix else case


def _arms_by_settings(tables: Sequence[ResultTable], cases: Cases) -> Arms:
    """Where one arm ran the same case under different settings, add those settings to its name."""
    first: dict[tuple[str, str, str], dict[str, str]] = {}
    varied: dict[str, set[str]] = defaultdict(set)
    for table, some in zip(tables, cases, strict=True):
        if table.settings and some:
            case = min(some, key=lambda case: case.id)
            for arm in table.design.arms:
                other = first.setdefault((arm.name, case.id, case.digest), table.settings)
                varied[arm.name] |= {name for name, _ in other.items() ^ table.settings.items()}

    def renamed(arm: ArmInfo, settings: dict[str, str]) -> ArmInfo:
        if not (names := sorted(varied.get(arm.name, ()))):
            return arm
        values = short_name(", ".join(f"{name}={settings.get(name) or 'none'}" for name in names))
        return replace(arm, name=f"{arm.name} ({values})" if arm.name else values)

    return [[renamed(arm, table.settings) for arm in table.design.arms] for table in tables]


def _reused_ids(tables: Sequence[ResultTable], arms: Arms, cases: Cases) -> list[str]:
    """Return the ids under which one arm ran different cases."""
    first: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    reused: dict[str, None] = {}
    for table, its_arms, some in zip(tables, arms, cases, strict=True):
        for arm in its_arms:
            digests = first[table.design.origin, arm.name]
            for case in some:
                if case.digest and digests.setdefault(case.id, case.digest) != case.digest:
                    reused[case.id] = None
    return list(reused)


def _kept_apart(tables: Sequence[ResultTable], cases: Cases, labels: list[str], reused: list[str]) -> Cases:
    """Prefix each version of a reused id with the first file that holds it.

    In experiments the latest version keeps the bare id, since that is the one that the rule names.
    """
    ids = set(reused)
    prefixes: dict[tuple[str, str], str] = {}
    latest: dict[str, str] = {}
    for table, some, label in zip(tables, cases, labels, strict=True):
        for case in some:
            if case.id in ids:
                prefixes.setdefault((case.id, case.digest), label)
                if table.from_experiment:
                    latest[case.id] = case.digest
    prefixes |= dict.fromkeys(latest.items(), "")
    return [[_prefixed(case, prefixes.get((case.id, case.digest), "")) for case in some] for some in cases]


def _pooling_notes(tables: Sequence[ResultTable], arms: Arms) -> list[str]:
    """Files that name no model may be of different ones, if their names differ in more than a number."""
    nameless = [
        table.design.name
        for table, some in zip(tables, arms, strict=True)
        if [arm.name for arm in some] == [""] and not table.sharded
    ]
    files = {re.sub(r"\d+", "", name): name for name in nameless}
    if len(files) < 2:
        return []
    names = listing(list(files.values()), 3)
    return [f"The files {names} name no arm, and are read as one. To compare them, give each as a path."]


def _refuse_adaptive(paths: Sequence[Path], tables: Sequence[ResultTable]) -> None:
    for path, table in zip(paths, tables, strict=True):
        if len(tables) > 1 and is_adaptive(table.chances):
            cause = (
                f"the experiment {table.design.name!r} gave its flipping cases more runs, which would bias "
                "its mean beside other results; open it alone, or run both as arms of one suite"
            )
            raise InputError(path, cause)


def _named_arms(paths: Sequence[Path], names: Sequence[str], tables: Sequence[ResultTable]) -> Arms:
    """The user's name, else the file's own name for the arm, else the path's: whichever tells arms apart."""
    own = Counter(
        arm.name for name, table in zip(names, tables, strict=True) if not name for arm in table.design.arms
    )
    own.update(filter(None, names))
    named = []
    for name, label, table in zip(names, _path_labels(paths), tables, strict=True):
        arms = table.design.arms
        if name or any(own[arm.name] > 1 or not arm.name for arm in arms):
            start = name or label
            arms = [
                replace(arm, name=f"{start}/{arm.name}" if len(arms) > 1 and arm.name else start)
                for arm in arms
            ]
        named.append(arms)
    for name, count in Counter(arm.name for arms in named for arm in arms).items():
        if count > 1:
            raise InputError(paths[-1], f"two arms would be named {name!r}; tell them apart with NAME=PATH")
    return named


def _path_labels(paths: Sequence[Path]) -> list[str]:
    whole = [path.resolve() for path in paths]
    stems = [path.name if path.is_dir() else path.stem for path in whole]
    for labels in (stems, [path.parent.name for path in whole], [path.name for path in whole]):
        if len(set(labels)) == len(paths) and all(labels):
            return labels
    repeats = [paths[: at + 1].count(path) for at, path in enumerate(paths)]
    return [
        str(path) if count == 1 else f"{path} ({count})" for path, count in zip(paths, repeats, strict=True)
    ]


def _join(path: Path, tables: Sequence[ResultTable], arms: Arms, cases: Cases) -> ResultTable:
    if len(tables) == 1:
        (only,) = tables
        design = replace(only.design, arms=arms[0], cases=cases[0])
        progress = replace(only.progress, notes=[*only.progress.notes])
        return dataclasses.replace(only, design=design, progress=progress)
    arm_at, case_at, label_at = _Positions(), _Positions(), _Positions()
    arm_maps = [arm_at.place([arm.name for arm in some]) for some in arms]
    case_maps = [case_at.place([case.id for case in some]) for some in cases]
    check_size(path, len(arm_at), len(case_at), 1)
    joined = ResultTable(_design(tables, arms, cases), {}, _Traces(tables), _progress(tables))
    last_run = np.zeros((len(Stage), len(arm_at), len(case_at)), np.int32)
    parts = []
    rows_before = 0
    for table, arm_map, case_map in zip(tables, arm_maps, case_maps, strict=True):
        part = dict(table.columns)
        arm, case = part["arm"], part["case"] = arm_map[part["arm"]], case_map[part["case"]]
        # Each stage counts its own runs, except that a control's run is that of the trial it replays.
        stage = part.get("stage", np.zeros(len(arm), np.uint8))
        stage = np.where(stage == Stage.CONTROL, Stage.LIVE, stage)
        # One offset for all of a file's arms and cases keeps its runs paired.
        offsets = last_run[:, arm, case].max(axis=1, initial=0)
        part["run"] = part["run"] + offsets[stage]
        np.maximum.at(last_run, (stage, arm, case), part["run"])
        labels = label_at.place(table.labels)
        part |= {name: labels[part[name]] for name in ("model", "worker") if name in part}
        parts.append(part)
        joined.pooled += [
            replace(file, rows=(file.rows[0] + rows_before, file.rows[1] + rows_before))
            for file in table.pooled
        ]
        rows_before += len(table)
        runs_before = int(offsets[Stage.LIVE])
        joined.reviews += _moved(table.reviews, arm_map, case_map, runs_before)
        joined.rejudged += _moved(table.rejudged, arm_map, case_map, runs_before)
        joined.progress.runs = max(joined.progress.runs, runs_before + table.progress.runs)
    joined.columns, joined.labels = _stacked(parts), list(label_at)
    joined.score_name = next((table.score_name for table in tables if table.score_name), "")
    joined.from_experiment = any(table.from_experiment for table in tables)
    joined.errors_fail = all(table.errors_fail for table in tables)
    joined.generic = all(table.generic for table in tables)
    spends = [astuple(table.spend) for table in tables if table.spend]
    if len(spends) == len(tables):
        joined.spend = Spend(*map(sum, zip(*spends, strict=True)))
    return joined


def _moved(records: list[Any], arms: NDArray[Any], cases: NDArray[Any], runs_before: int) -> list[Any]:
    return [
        replace(one, arm=int(arms[one.arm]), case=int(cases[one.case]), run=one.run + runs_before)
        for one in records
    ]


class _Positions(dict[str, int]):
    """The position of each name, in order of first appearance."""

    def place(self, names: Sequence[str]) -> NDArray[np.intp]:
        return np.array([self.setdefault(name, len(self)) for name in names], np.intp)


class _Traces:
    """Finds a joined row's trace in the table that the row came from."""

    def __init__(self, tables: Sequence[ResultTable]) -> None:
        self._tables = tables
        self._starts = [0, *accumulate(map(len, tables))]

    def __call__(self, at: int) -> Trace | None:
        which = bisect_right(self._starts, at) - 1
        return self._tables[which].trace(at - self._starts[which])


def _stacked(parts: list[dict[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    return {
        name: np.concatenate(
            [
                part[name] if name in part else np.full(len(part["arm"]), getattr(_BLANK, name, 0))
                for part in parts
            ]
        )
        for name in {name for part in parts for name in part}
    }


def _design(tables: Sequence[ResultTable], arms: Arms, cases: Cases) -> Design:
    """The rule is that of the last experiment, the candidate. Nobody fixed it for this pairing in advance."""
    designs = [table.design for table in tables]
    experiments = [table.design for table in tables if table.from_experiment]
    origins = dict.fromkeys(
        _EXPERIMENTS if table.from_experiment else table.design.origin for table in tables
    )
    design = Design("", _merged_arms(tables, arms), _merged_cases(cases), origin=", ".join(origins))
    design.incomparable = list(dict.fromkeys(_incomparable(tables, cases)))
    if experiments:
        last = experiments[-1]
        # Only the sequential test holds for an experiment that was stopped because of how it stood.
        peeked = any(table.progress.ended_early for table in tables)
        hunt = any(one.rule.hunt for one in experiments)
        design.rule = replace(last.rule, adaptive=False, hunt=hunt, stop_early=last.rule.stop_early or peeked)
        design.seed, design.selection = last.seed, last.selection
        design.rule_applied_later = True
    design.scoring = next((one.scoring for one in reversed(experiments or designs) if one.scoring), None)
    design.simulated = any(one.simulated for one in designs)
    design.judged = any(one.judged for one in designs)
    design.created = min((one.created for one in designs if one.created), default=None)
    design.commit = designs[0].commit if len({one.commit for one in designs}) == 1 else ""
    return design


def _merged_arms(tables: Sequence[ResultTable], arms: Arms) -> list[ArmInfo]:
    """An arm began when its first file did, and has a commit only if all of its files agree."""
    merged: dict[str, ArmInfo] = {}
    for table, some in zip(tables, arms, strict=True):
        design = table.design
        for arm in some:
            arm = replace(arm, started=arm.started or design.created, commit=arm.commit or design.commit)
            arm.planned_runs = arm.planned_runs or (design.runs if table.from_experiment else None)
            if earlier := merged.get(arm.name):
                arm.planned_runs = None
                arm.started = min(filter(None, (earlier.started, arm.started)), default=None)
                arm.commit = arm.commit if arm.commit == earlier.commit else ""
            merged[arm.name] = arm
    return list(merged.values())


def _merged_cases(cases: Cases) -> list[CaseInfo]:
    """A case is critical if any file says so."""
    merged: dict[str, CaseInfo] = {}
    for case in (case for some in cases for case in some):
        if (old := merged.setdefault(case.id, case)) != case:
            merged[case.id] = CaseInfo(
                case.id,
                old.family or case.family,
                old.critical or case.critical,
                old.owner or case.owner,
                case.digest or old.digest,
            )
    return list(merged.values())


def _incomparable(tables: Sequence[ResultTable], cases: Cases) -> Iterator[str]:
    """Yield the ids whose content differs between files. Only digests of one format can be compared."""
    first: dict[str, dict[str, str]] = defaultdict(dict)
    for table, some in zip(tables, cases, strict=True):
        if inherited := set(table.design.incomparable):
            yield from (
                new.id for old, new in zip(table.design.cases, some, strict=True) if old.id in inherited
            )
        if table.generic:  # its input column may hold the arm's own prompt
            continue
        digests = first[_EXPERIMENTS if table.from_experiment else table.design.origin]
        for case in some:
            if case.digest and digests.setdefault(case.id, case.digest) != case.digest:
                yield case.id


def _progress(tables: Sequence[ResultTable]) -> Progress:
    progress = Progress(notes=list(dict.fromkeys(note for table in tables for note in table.progress.notes)))
    for status in ("stopped", "running"):
        if found := [table.progress for table in tables if table.progress.status == status]:
            progress.status, progress.reason = status, found[0].reason
    return progress
