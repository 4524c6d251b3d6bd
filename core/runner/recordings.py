"""What the control replays, and with which fixtures: from an experiment, or from an exported file."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_RESULT_BYTES
from flipwatch.core.model.records import ErrorKind, Flag, Outcome, TrialKey
from flipwatch.core.model.results import Design, Results
from flipwatch.core.model.trace import Fixture
from flipwatch.core.parsing.documents import parse_json
from flipwatch.core.parsing.files import check_file, read_text
from flipwatch.core.parsing.settings import convert
from flipwatch.core.store.experiment import ExperimentFile

_FORMAT = 1


class Recording(Struct):
    cell: TrialKey
    outcome: Outcome | None  # what these fixtures led to, if to a verdict
    fixtures: list[Fixture]


class Recordings(Struct):
    count: int
    each: Iterator[Recording]  # read one at a time: a long experiment's fixtures do not fit in memory


def bypassing_arms(results: Results) -> set[int]:
    """Those whose agent never called the recorder. It may reach a model some other way."""
    arms, unrecorded = results.trials["arm"], results.trials["flags"] & Flag.UNRECORDED > 0
    return set(np.setdiff1d(arms[unrecorded], arms[~unrecorded]).tolist())


def from_experiment(experiment: ExperimentFile, arms: list[int]) -> Recordings:
    """An errored trial borrows a graded run of its case, as its own recording may be cut short."""
    results = experiment.results
    columns = (results.trials[name].tolist() for name in ("arm", "case", "run", "outcome", "error"))
    arms = sorted(set(arms) - bypassing_arms(results))
    trials = [row for row in zip(*columns, strict=True) if row[0] in arms]
    graded = {(arm, case): (arm, case, run) for arm, case, run, _, error in reversed(trials) if not error}
    sources: list[tuple[TrialKey, TrialKey]] = []
    for arm, case, run, _, error in trials:
        cell = (arm, case, run)
        if not error:
            sources.append((cell, cell))
        elif (arm, case) in graded:
            sources.append((cell, graded[arm, case]))
        elif error == ErrorKind.CRASH or (error == ErrorKind.TIMEOUT and _was_answered(experiment, cell)):
            sources.append((cell, cell))

    def read(cell: TrialKey, source: TrialKey) -> Recording:
        trial = results.trials.find(*source)
        assert trial
        outcome = Outcome.UNCLEAR if source in results.reviews else Outcome(trial.outcome)
        return Recording(cell, None if trial.error else outcome, experiment.fixtures(*source))

    return Recordings(len(sources), (read(*pair) for pair in sources))


def _was_answered(experiment: ExperimentFile, cell: TrialKey) -> bool:
    """Whether it timed out in its own code, and not waiting for a model."""
    trace = experiment.trace(*cell)
    return bool(trace and not any(attempt.error for attempt in trace.attempts))


class _Call(Struct, forbid_unknown_fields=True, omit_defaults=True):
    path: str
    asked: str
    exact: str
    loose: list[str]
    seconds: float
    content_type: str
    status: int = 200
    reply: Any = None
    lines: list[str] | None = None  # in place of `reply`, for a stream or plain text


class _Entry(Struct, forbid_unknown_fields=True):
    arm: str
    case: str
    run: int
    outcome: str | None
    calls: list[_Call]


class _File(Struct, forbid_unknown_fields=True):
    flipwatch_fixtures: int
    trials: list[_Entry]


def export(experiment: ExperimentFile) -> str:
    """Indented JSON in a fixed order, so that two exports can be compared. Empty if there is none."""
    design = experiment.results.design
    recordings = from_experiment(experiment, list(range(len(design.arms))))
    entries = [
        _Entry(
            design.arms[each.cell[0]].name,
            design.cases[each.cell[1]].id,
            each.cell[2],
            each.outcome.name.lower() if each.outcome else None,
            [_readable(fixture) for fixture in each.fixtures],
        )
        for each in sorted(recordings.each, key=lambda each: each.cell)
    ]
    recorded = {entry.arm for entry in entries if entry.calls}
    if not (entries := [entry for entry in entries if entry.arm in recorded]):
        return ""
    return json.dumps(msgspec.to_builtins(_File(_FORMAT, entries)), indent=1, ensure_ascii=False) + "\n"


def _readable(fixture: Fixture) -> _Call:
    call = _Call(
        fixture.path, fixture.asked, fixture.exact, fixture.loose, fixture.seconds, fixture.content_type
    )
    call.status = fixture.status
    if "json" in fixture.content_type:
        with suppress(ValueError, RecursionError):
            call.reply = msgspec.json.decode(fixture.body)
            return call
    call.lines = fixture.body.split("\n")
    return call


def from_file(path: Path, design: Design, arms: list[int]) -> Recordings:
    """Entries for arms and cases that the suite no longer has are passed over."""
    check_file(path, MAX_RESULT_BYTES)
    file = convert(parse_json(read_text(path), path), _File, path)
    if file.flipwatch_fixtures > _FORMAT:
        raise InputError(path, "was written by a newer Flipwatch")
    arm_places = {design.arms[arm].name: arm for arm in arms}
    case_places = {case.id: place for place, case in enumerate(design.cases)}
    found: dict[TrialKey, Recording] = {}
    for number, entry in enumerate(file.trials, 1):
        if entry.run < 1 or (entry.outcome and entry.outcome.upper() not in Outcome.__members__):
            raise InputError(path, "has an impossible run or outcome", f"trials[{number}]")
        if entry.arm in arm_places and entry.case in case_places:
            cell = (arm_places[entry.arm], case_places[entry.case], entry.run)
            outcome = Outcome[entry.outcome.upper()] if entry.outcome else None
            found[cell] = Recording(cell, outcome, [_fixture(call) for call in entry.calls])
    if not found:
        raise InputError(path, "holds no fixtures for this suite's arms and cases")
    return Recordings(len(found), iter(sorted(found.values(), key=lambda each: each.cell[::-1])))


def _fixture(call: _Call) -> Fixture:
    body = json.dumps(call.reply, ensure_ascii=False) if call.lines is None else "\n".join(call.lines)
    return Fixture(
        call.path, call.exact, call.loose, body, call.content_type, call.seconds, call.asked, call.status
    )
