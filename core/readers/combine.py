"""Putting files together: a folder's files as further runs, and several paths as arms paired by case id."""

import dataclasses
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from flipwatch.core.errors import InputError
from flipwatch.core.model.records import Stage, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, Progress, check_size
from flipwatch.core.model.trace import Trace
from flipwatch.core.readers.result_table import ResultTable
from flipwatch.core.readers.words import listing

_BLANK = Trial(0, 0, 0, 0)
_EXPERIMENTS = "experiment files"  # as an origin: they share no schedule, as the arms of one experiment do


def as_repeats(folder: Path, sheets: Sequence[ResultTable]) -> ResultTable:
    """Arms of one name are one arm. Cases of different tasks stay apart, though their ids be the same."""
    cases = [sheet.design.cases for sheet in sheets]
    if len({sheet.task for sheet in sheets if len(sheet)}) > 1:
        cases = [
            [
                replace(case, id=f"{sheet.task}/{case.id}", family=case.family or sheet.task)
                for case in sheet.design.cases
            ]
            for sheet in sheets
        ]
    _refuse_adaptive([folder] * len(sheets), sheets)
    joined = _join(folder, sheets, [sheet.design.arms for sheet in sheets], cases)
    joined.design.name = folder.resolve().name
    joined.progress.notes += _pooling_notes(joined, sheets)
    return joined


def _pooling_notes(joined: ResultTable, sheets: Sequence[ResultTable]) -> list[str]:
    """Files that name no model may be different ones, if their names differ in more than a number."""
    nameless = [sheet for sheet in sheets if [arm.name for arm in sheet.design.arms] == [""]]
    files = {re.sub(r"\d+", "", sheet.design.name): sheet.design.name for sheet in nameless}
    if len(files) < 2 or joined.design.origin == "JUnit":  # which has a file for each class
        return []
    names = listing(list(files.values()), 3)
    return [f"The files {names} name no arm, and are read as one. To compare them, give each as a path."]


def as_arms(paths: Sequence[Path], names: Sequence[str], sheets: Sequence[ResultTable]) -> ResultTable:
    """`names` are the user's, "" where none was given."""
    _refuse_adaptive(paths, sheets)
    arms = _named_arms(paths, names, sheets)
    joined = _join(paths[-1], sheets, arms, [sheet.design.cases for sheet in sheets])
    if len(sheets) > 1:
        joined.design.name = " vs ".join(dict.fromkeys(sheet.design.name for sheet in sheets))
    return joined


def _refuse_adaptive(paths: Sequence[Path], sheets: Sequence[ResultTable]) -> None:
    for path, sheet in zip(paths, sheets, strict=True):
        if len(sheets) > 1 and any((chances < 1).any() for chances in sheet.chances.values()):
            cause = (
                f"the experiment {sheet.design.name!r} gave its flipping cases more runs, which would bias "
                "its mean beside other results; open it alone, or run both as arms of one suite"
            )
            raise InputError(path, cause)


def _named_arms(
    paths: Sequence[Path], names: Sequence[str], sheets: Sequence[ResultTable]
) -> list[list[ArmInfo]]:
    """The user's name, else the file's own name for the arm, else the path's: whichever tells arms apart."""
    own = Counter(
        arm.name for name, sheet in zip(names, sheets, strict=True) if not name for arm in sheet.design.arms
    )
    own.update(filter(None, names))
    named = []
    for name, label, sheet in zip(names, _path_labels(paths), sheets, strict=True):
        arms = sheet.design.arms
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


def _join(
    path: Path, sheets: Sequence[ResultTable], arms: list[list[ArmInfo]], cases: list[list[CaseInfo]]
) -> ResultTable:
    if len(sheets) == 1:
        (only,) = sheets
        design = replace(only.design, arms=arms[0], cases=cases[0])
        progress = replace(only.progress, notes=[*only.progress.notes])
        return dataclasses.replace(only, design=design, progress=progress)
    arm_at, case_at, label_at = _Positions(), _Positions(), _Positions()
    arm_maps = [arm_at.place([arm.name for arm in some]) for some in arms]
    case_maps = [case_at.place([case.id for case in some]) for some in cases]
    check_size(path, len(arm_at), len(case_at), 1)
    all_arms = list({arm.name: arm for some in arms for arm in some}.values())
    joined = ResultTable(_design(sheets, all_arms, _merged(cases)), {}, _Traces(sheets), _progress(sheets))
    used = np.zeros((2, len(arm_at), len(case_at)), np.int64)  # the last run taken, and the last rerun
    parts = []
    for sheet, arm_map, case_map in zip(sheets, arm_maps, case_maps, strict=True):
        part = dict(sheet.columns)
        arm, case = part["arm"], part["case"] = arm_map[part["arm"]], case_map[part["case"]]
        hunted = (part.get("stage", np.zeros(len(arm))) == Stage.HUNT).astype(np.intp)
        offsets = used[:, arm, case].max(axis=1, initial=0)
        before = int(offsets[0])
        part["run"] = part["run"] + offsets[hunted]
        np.maximum.at(used, (hunted, arm, case), part["run"])
        labels = label_at.place(sheet.labels)
        part |= {name: labels[part[name]] for name in ("model", "worker") if name in part}
        parts.append(part)
        for source, target in ((sheet.reviews, joined.reviews), (sheet.rejudged, joined.rejudged)):
            _move(source, target, arm_map, case_map, before)
        joined.progress.runs = max(joined.progress.runs, before + sheet.progress.runs)
    joined.columns, joined.labels = _stacked(parts), list(label_at)
    joined.score_name = next((sheet.score_name for sheet in sheets if sheet.score_name), "")
    joined.ruled = any(sheet.ruled for sheet in sheets)
    joined.errors_fail = all(sheet.errors_fail for sheet in sheets)
    return joined


def _move(
    records: list[Any], target: list[Any], arms: NDArray[Any], cases: NDArray[Any], runs_before: int
) -> None:
    target += [
        replace(one, arm=int(arms[one.arm]), case=int(cases[one.case]), run=one.run + runs_before)
        for one in records
    ]


class _Positions(dict[str, int]):
    def place(self, names: Sequence[str]) -> NDArray[np.intp]:
        return np.array([self.setdefault(name, len(self)) for name in names], np.intp)


class _Traces:
    def __init__(self, sheets: Sequence[ResultTable]) -> None:
        self._sheets = sheets
        self._starts = [0, *accumulate(map(len, sheets))]

    def __call__(self, at: int) -> Trace | None:
        which = bisect_right(self._starts, at) - 1
        return self._sheets[which].trace(at - self._starts[which])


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


def _merged(cases: list[list[CaseInfo]]) -> list[CaseInfo]:
    """A case is critical if any file says so."""
    merged: dict[str, CaseInfo] = {}
    for case in (case for some in cases for case in some):
        if (old := merged.setdefault(case.id, case)) != case:
            merged[case.id] = CaseInfo(
                case.id, old.family or case.family, old.critical or case.critical, old.owner or case.owner
            )
    return list(merged.values())


def _design(sheets: Sequence[ResultTable], arms: list[ArmInfo], cases: list[CaseInfo]) -> Design:
    """The rule is that of the last experiment, the candidate. Nobody fixed it for this pairing in advance."""
    designs = [sheet.design for sheet in sheets]
    experiments = [sheet.design for sheet in sheets if sheet.ruled]
    origins = (_EXPERIMENTS if sheet.ruled else sheet.design.origin for sheet in sheets)
    design = Design("", arms, cases, origin=", ".join(dict.fromkeys(origins)))
    if experiments:
        last = experiments[-1]
        # Only the sequential test holds for a comparison that was stopped because of how it stood.
        peeked = any(sheet.progress.ended_early and len(sheet.design.arms) > 1 for sheet in sheets)
        hunt = any(one.rule.hunt for one in experiments)
        design.rule = replace(last.rule, adaptive=False, hunt=hunt, stop_early=last.rule.stop_early or peeked)
        design.seed, design.rule_applied_later = last.seed, True
    design.scoring = next((one.scoring for one in reversed(experiments or designs) if one.scoring), None)
    design.simulated = any(one.simulated for one in designs)
    design.judged = any(one.judged for one in designs)
    return design


def _progress(sheets: Sequence[ResultTable]) -> Progress:
    progress = Progress(notes=list(dict.fromkeys(note for sheet in sheets for note in sheet.progress.notes)))
    for status in ("stopped", "running"):
        if found := [sheet.progress for sheet in sheets if sheet.progress.status == status]:
            progress.status, progress.reason = status, found[0].reason
    return progress
