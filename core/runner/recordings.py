"""What the control replays, and with which fixtures: from an experiment, or from an exported file."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_REQUEST_BYTES, MAX_RESULT_BYTES
from flipwatch.core.model.records import ErrorKind, Flag, Outcome, TrialKey
from flipwatch.core.model.results import Design, Results
from flipwatch.core.model.trace import Fixture, Piece
from flipwatch.core.parsing.documents import parse_json
from flipwatch.core.parsing.files import check_file, read_text
from flipwatch.core.parsing.settings import convert
from flipwatch.core.store.experiment import ExperimentFile

_FORMAT = 2


class Recording(Struct):
    """One trial to replay."""

    cell: TrialKey
    outcome: Outcome | None  # what these fixtures led to, if to a verdict
    fixtures: list[Fixture]


class Recordings(Struct):
    """All the trials that a control replays."""

    count: int
    each: Iterator[Recording]  # read one at a time: a long experiment's fixtures do not fit in memory
    unrecorded: int = 0  # trials left out because none of their calls came through the recorder


def bypassing_arms(results: Results) -> set[int]:
    """Return the arms whose agent never called the recorder. It may reach a model some other way."""
    arms, unrecorded = results.trials["arm"], results.trials["flags"] & Flag.UNRECORDED > 0
    return set(np.setdiff1d(arms[unrecorded], arms[~unrecorded]).tolist())


def from_experiment(experiment: ExperimentFile, arms: list[int]) -> Recordings:
    """An errored trial borrows a graded run of its case, as its own recording may be cut short.

    A trial with no recorded call may have called a model directly, and would do so again. It is left out,
    unless it errored and every graded trial of its arm was recorded.
    """
    results = experiment.results
    rows = results.trials
    own = np.isin(rows["arm"], arms)
    errored, unrecorded = rows["error"] > 0, rows["flags"] & Flag.UNRECORDED > 0
    bypassed = unrecorded & np.isin(rows["arm"], rows["arm"][unrecorded & ~errored])
    columns = (rows[name][own & ~bypassed].tolist() for name in ("arm", "case", "run", "error", "flags"))
    trials = list(zip(*columns, strict=True))
    graded = {(arm, case): (arm, case, run) for arm, case, run, error, _ in reversed(trials) if not error}
    left_out = int(np.count_nonzero(own & bypassed))
    sources: list[tuple[TrialKey, TrialKey]] = []
    for arm, case, run, error, flags in trials:
        cell = (arm, case, run)
        if not error:
            sources.append((cell, cell))
        elif (arm, case) in graded:
            sources.append((cell, graded[arm, case]))
        elif flags & Flag.UNRECORDED:
            left_out += 1
        elif error == ErrorKind.CRASH or (error == ErrorKind.TIMEOUT and _was_answered(experiment, cell)):
            sources.append((cell, cell))

    def read(cell: TrialKey, source: TrialKey) -> Recording:
        trial = results.trials.find(*source)
        assert trial
        outcome = Outcome.UNCLEAR if source in results.reviews else Outcome(trial.outcome)
        return Recording(cell, None if trial.error else outcome, experiment.fixtures(*source))

    return Recordings(len(sources), (read(*pair) for pair in sources), left_out)


def _was_answered(experiment: ExperimentFile, cell: TrialKey) -> bool:
    """Return whether it timed out in its own code, and not waiting for a model."""
    trace = experiment.trace(*cell)
    return bool(trace and not any(attempt.error for attempt in trace.attempts))


class _ExportedCall(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A `Fixture`, laid out to be read and compared in a repository."""

    path: str
    asked: str
    exact: str
    seconds: float
    content_type: str
    status: Annotated[int, Meta(ge=200, le=599)] = 200
    call: int = 0
    role: str = ""
    check: bool = False
    base: Annotated[int, Meta(ge=0)] = 0
    request: list[Piece] | None = None
    reply: Any = None
    compact: bool = False  # `reply` came with no spaces between its values
    lines: list[str] | None = None  # in place of `reply`, where writing that out would give other bytes
    base64: bytes | None = None  # likewise, where it is not text
    cut: bool = False
    redacted: bool = False
    loose: list[str] = []  # in format 1, and not used


class _ExportedTrial(Struct, forbid_unknown_fields=True):
    """A `Recording`, with its arm and case by name."""

    arm: str
    case: str
    run: int
    outcome: str | None
    calls: list[_ExportedCall]


class _ExportedFile(Struct, forbid_unknown_fields=True):
    """What `flipwatch fixtures` writes."""

    flipwatch_fixtures: int
    trials: list[_ExportedTrial]


_COPIED = (
    "path",
    "asked",
    "exact",
    "seconds",
    "content_type",
    "status",
    "call",
    "role",
    "check",
    "base",
    "request",
    "cut",
    "redacted",
)


def export(experiment: ExperimentFile) -> str:
    """Return indented JSON in a fixed order, so that two exports can be compared; "" if there is nothing."""
    design = experiment.results.design
    recordings = from_experiment(
        experiment, [place for place, arm in enumerate(design.arms) if not arm.stored]
    )
    trials = [
        _ExportedTrial(
            design.arms[each.cell[0]].name,
            design.cases[each.cell[1]].id,
            each.cell[2],
            each.outcome.name.lower() if each.outcome else None,
            [_exported(fixture) for fixture in each.fixtures],
        )
        for each in sorted(recordings.each, key=lambda each: each.cell)
        if each.fixtures
    ]
    if not trials:
        return ""
    return (
        json.dumps(msgspec.to_builtins(_ExportedFile(_FORMAT, trials)), indent=1, ensure_ascii=False) + "\n"
    )


def _exported(fixture: Fixture) -> _ExportedCall:
    call = _ExportedCall(**{name: getattr(fixture, name) for name in _COPIED})
    if fixture.binary:
        call.base64 = fixture.content
        return call
    with suppress(ValueError, RecursionError):
        reply = msgspec.json.decode(fixture.body)
        for compact in (False, True):
            if _json_text(reply, compact=compact) == fixture.body:
                call.reply, call.compact = reply, compact
                return call
    call.lines = fixture.body.split("\n")
    return call


def _json_text(reply: Any, *, compact: bool) -> str:
    return json.dumps(reply, ensure_ascii=False, separators=(",", ":") if compact else None)


def from_file(path: Path, design: Design, arms: list[int]) -> Recordings:
    """Trials of arms and cases that the suite no longer has are passed over."""
    check_file(path, MAX_RESULT_BYTES)
    document = parse_json(read_text(path), path)
    version = document.get("flipwatch_fixtures") if isinstance(document, dict) else None
    if isinstance(version, int) and version > _FORMAT:
        raise InputError(path, "was written by a newer Flipwatch")
    arm_places = {design.arms[arm].name: arm for arm in arms}
    case_places = {case.id: place for place, case in enumerate(design.cases)}
    found: dict[TrialKey, Recording] = {}
    unrecorded = 0
    for number, trial in enumerate(convert(document, _ExportedFile, path).trials, 1):
        if trial.run < 1 or (trial.outcome and trial.outcome.upper() not in Outcome.__members__):
            raise InputError(path, "has an impossible run or outcome", f"trials[{number}]")
        if trial.arm not in arm_places or trial.case not in case_places:
            continue
        if not trial.calls:  # format 1 listed the trials that had gone round the recorder
            unrecorded += 1
            continue
        fixtures: list[Fixture] = []
        for call in trial.calls:
            fixtures.append(_fixture(call))
            if not _has_whole_request(fixtures):
                cause = "has a request that refers to text which is not there; export the fixtures again"
                raise InputError(path, cause, f"trials[{number}].calls[{len(fixtures)}]")
        cell = (arm_places[trial.arm], case_places[trial.case], trial.run)
        found[cell] = Recording(cell, Outcome[trial.outcome.upper()] if trial.outcome else None, fixtures)
    if not found:
        raise InputError(path, "holds no fixtures for this suite's arms and cases")
    return Recordings(len(found), iter(sorted(found.values(), key=lambda each: each.cell[::-1])), unrecorded)


def _fixture(call: _ExportedCall) -> Fixture:
    fixture = Fixture(**{name: getattr(call, name) for name in _COPIED})
    fixture.size = sum(
        len(piece) if isinstance(piece, str) else piece[1] - piece[0] for piece in call.request or ()
    )
    if call.base64 is not None:
        fixture.body, fixture.binary = msgspec.to_builtins(call.base64), True
    elif call.lines is not None:
        fixture.body = "\n".join(call.lines)
    else:
        fixture.body = _json_text(call.reply, compact=call.compact)
    return fixture


def _has_whole_request(fixtures: list[Fixture]) -> bool:
    """Return whether the ranges in the last fixture's request lie within the request that they refer to."""
    last = fixtures[-1]
    available = fixtures[-1 - last.base].size if 0 < last.base < len(fixtures) else 0
    ranges = (piece for piece in last.request or () if not isinstance(piece, str))
    return last.size <= MAX_REQUEST_BYTES and all(0 <= start <= end <= available for start, end in ranges)
