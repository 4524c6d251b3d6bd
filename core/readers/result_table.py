"""What every reader returns: one file's trials as columns, before files are put together."""

import codecs
import os
import re
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import blake2b
from math import isfinite, nan
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_RESULT_BYTES
from flipwatch.core.model.records import ErrorKind, Outcome, Rejudgement, Review, Trial, Usage
from flipwatch.core.model.results import TRIAL_DTYPE, ArmInfo, CaseInfo, Design, PooledFile, Progress, Spend
from flipwatch.core.model.trace import CheckResult, Step, Trace
from flipwatch.core.parsing.documents import as_text, parse_json
from flipwatch.core.parsing.files import check_file, reading
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.runs import first_duplicate, number_runs
from flipwatch.core.readers.words import listing

T = TypeVar("T")
MAX_COUNT = 2**31 - 1  # a larger count does not fit its column, and is left unknown
_LATEST_TIME = 2**33  # Unix time; a later one is a mistake
_LOG_BYTES = 16_384
_NAME_CHARS = 60
_NULL_FIELD = re.compile(rb',"\w+":null|"\w+":null,?')
_SILENT_SECONDS = 24 * 3600  # an unfinished run whose file has not changed for this long is taken for dead

_FAULTS = [
    (ErrorKind.QUOTA, r"quota|spend.?limit|credit balance"),
    (ErrorKind.RATE_LIMIT, r"rate.?limit|too many requests|\b429\b|throttl|try again in"),
    (ErrorKind.TIMEOUT, r"time.?out|timed.?out|deadline"),
    (ErrorKind.CONNECTION, r"connect|econn|enotfound|network|fetch failed"),
    (ErrorKind.SERVER, r"server.?error|^server$|overloaded|unavailable|bad.?gateway|\b5(00|02|03|04|29)\b"),
    (
        ErrorKind.REJECTED,
        r"rejected|bad.?request|authenticat|unauthori|context.?(window|length)|\b40[0134]\b",
    ),
    (ErrorKind.BAD_REPLY, r"bad.?reply|jsondecode"),
    (ErrorKind.GRADER, r"grader|verifier|rewardfile|scorer"),
]


class NotResults(InputError):
    """A sound file that holds something other than results. In a folder it is passed over."""


class NothingYet(NotResults):
    """A file or folder that holds no trial, and may do soon."""


@dataclass
class ResultTable:
    """The trials of one file, or of several that have been joined, with one array for each field."""

    design: Design  # an arm that the file does not name has the name ""
    columns: dict[str, NDArray[Any]]  # fields of `Trial`, and sometimes "stage" and "expected_failure"
    trace: Callable[[int], Trace | None]  # by row
    progress: Progress = field(default_factory=Progress)
    labels: list[str] = field(default_factory=lambda: [""])
    score_name: str = ""  # what the file calls its score
    errors_fail: bool = False  # the tool's own headline counts errors as fails
    task: str = ""  # case ids mean the same only within a task
    identity: str = ""  # in a folder, a later file replaces an earlier one with the same identity
    covers: Path | None = None  # a folder of files whose trials this file holds too
    outdated: bool = False  # the files that it covers have changed since, and count in its place
    # In a folder, files that ran the same cases with different settings are different arms.
    settings: dict[str, str] = field(default_factory=dict)
    pooled: list[PooledFile] = field(default_factory=list)  # as in `Results`, but by this table's rows
    sort_time: float = 0.0  # in a folder, files are ordered by this and then by name
    from_experiment: bool = False  # from Flipwatch's own experiments, which bring a rule
    generic: bool = False  # from a plain table, and not from a known tool's format
    sharded: bool = False  # the tool spreads one run over files of different names
    spend: Spend | None = None
    chances: dict[int, NDArray[np.float64]] = field(default_factory=dict)  # as in `Results`
    reviews: list[Review] = field(default_factory=list)
    rejudged: list[Rejudgement] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns["arm"])


class TrialRow(Struct):
    """One trial as a reader finds it. The positions in `trial` are filled in by `build_table`."""

    case: str
    trial: Trial
    trace: Callable[[], Trace]
    run: int | None = None  # the source's own number
    arm: str = ""
    family: str = ""
    model: str = ""
    case_digest: str = ""  # of the case's content, where the file holds it; see `content_digest`


def build_table(
    path: Path, origin: str, rows: Sequence[TrialRow], options: ReadOptions, cases: Iterable[str] = ()
) -> ResultTable:
    """`cases` gives the planned cases in order, where the source lists them."""
    for row in rows if options.input == "none" else ():
        row.case_digest = ""
    notes = _separate_cases(rows)
    arm_at: dict[str, int] = {}
    case_at = {case: at for at, case in enumerate(dict.fromkeys(cases))}
    label_at = {"": 0}
    for row in rows:
        row.trial.arm = arm_at.setdefault(row.arm, len(arm_at))
        row.trial.case = case_at.setdefault(row.case, len(case_at))
        row.trial.model = label_at.setdefault(row.model, len(label_at))
    if max(len(arm_at), len(label_at)) > 2**16:
        raise InputError(path, "names too many arms or models")
    packed = np.array([structs.astuple(row.trial) for row in rows], TRIAL_DTYPE)
    columns = {name: packed[name] for name in Trial.__struct_fields__}
    in_order = options.run == "none" or any(row.run is None or abs(row.run) > 2**53 for row in rows)
    written = None if in_order else np.array([row.run for row in rows], float)
    columns["run"] = number_runs(columns["arm"], columns["case"], written)
    if written is not None and (twins := first_duplicate(columns["arm"], columns["case"], written)):
        row = rows[twins[0]]
        cause = f"case {row.case!r} has run {row.run} twice; if both count, pass --run none"
        raise InputError(path, cause, f"trials {twins[0] + 1} and {twins[1] + 1}")
    families = {row.case: row.family for row in rows}
    digests = {row.case: row.case_digest for row in rows if row.case_digest}
    infos = [CaseInfo(case, families.get(case, ""), digest=digests.get(case, "")) for case in case_at]
    design = Design(path.stem, [ArmInfo(name) for name in arm_at], infos, origin=origin)
    set_start(design, float(np.fmin.reduce(columns["finished"], initial=nan)))
    traces = [row.trace for row in rows]
    return ResultTable(design, columns, lambda at: traces[at](), Progress(notes=notes), list(label_at))


def _separate_cases(rows: Sequence[TrialRow]) -> list[str]:
    """Rename the rows of each id that stands for several cases in one arm. Returns a note if any did."""
    first: dict[tuple[str, str], str] = {}
    reused = {
        row.case: None
        for row in rows
        if row.case_digest and first.setdefault((row.arm, row.case), row.case_digest) != row.case_digest
    }
    if not reused:
        return []
    for row in rows:
        if row.case in reused and row.case_digest:
            row.case = f"{row.case} ({row.case_digest[:8]})"
    return [reused_ids_note(list(reused))]


def reused_ids_note(ids: Sequence[str]) -> str:
    return f"Some ids stand for several different cases, which are kept apart: {listing(ids, 3)}."


def set_start(design: Design, started: float, commit: str | None = None) -> None:
    """Record when the results were made, and from which commit, as far as the file says."""
    if 0 < started < _LATEST_TIME:
        design.created = started
    design.commit = commit or design.commit


def content_digest(content: Any) -> str:
    """Return a digest of what makes a case, so that two cases with one id can be told apart.

    Null fields are left out, because tools add them from one version to the next.
    """
    encoded = _NULL_FIELD.sub(b"", msgspec.json.encode(content, order="sorted"))
    return blake2b(encoded, digest_size=8).hexdigest()


def shaped(value: Any, shape: type[T], path: Path, origin: str) -> T:
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(path, f"looks like {origin} results, but: {error}") from None


def graded(passed: bool) -> Trial:
    return Trial(0, 0, 0, Outcome.PASS if passed else Outcome.SEV3)


def errored(kind: ErrorKind) -> Trial:
    return Trial(0, 0, 0, Outcome.ERROR, kind)


def scored(score: float | None) -> Trial:
    """Scores that all turn out to be 0 or 1 become verdicts once every file is read."""
    if score is None or not isfinite(score):
        return errored(ErrorKind.GRADER)
    return Trial(0, 0, 0, Outcome.SCORED, score=score)


def fault_kind(message: str, otherwise: ErrorKind = ErrorKind.CRASH) -> ErrorKind:
    start = message[:300].lower()
    return next((kind for kind, pattern in _FAULTS if re.search(pattern, start)), otherwise)


def set_tokens(trial: Trial, usage: Usage) -> None:
    if usage.input or usage.output:  # tools write zeros where they counted nothing
        for name, count in structs.asdict(usage).items():
            if 0 <= count <= MAX_COUNT:
                setattr(trial, f"{name}_tokens", count)


def digest(output: str) -> int:
    return zlib.crc32(output.encode())


def unix_time(stamp: str | None) -> float:
    try:
        return datetime.fromisoformat(stamp or "").timestamp()
    except (TypeError, ValueError, OverflowError):
        return nan


def known(number: float | None) -> float:
    return number if number is not None and 0 <= number < 1e30 else nan


def unfinished(table: ResultTable, runs: int) -> None:
    """Record the planned number of runs, and whether the file falls short of it."""
    planned = runs * len(table.design.cases)
    table.design.runs = table.progress.runs = runs
    if len(table) < planned:
        table.progress.status = "stopped"
        table.progress.reason = f"The file holds {len(table):,} of {planned:,} planned trials."


def not_ended(table: ResultTable, path: Path, what: str) -> None:
    """Record that a file says its run has not ended. A run that was killed says so for ever."""
    with reading(path):
        recent = time.time() - path.stat().st_mtime < _SILENT_SECONDS
    table.progress.status = "running" if recent else "stopped"
    table.progress.reason = f"{what} has not ended." if recent else f"{what} was cut short."


def end_of(log: Path | None) -> str:
    """Return the last few pages of a log, or "" for no log."""
    if log is None:
        return ""
    with reading(log), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_BYTES))
        return file.read().decode(errors="replace")


def short_name(text: str) -> str:
    """Return a text as a one-line id. A long one is cut, and ends in a checksum of the whole."""
    line = " ".join(text.split())
    return line if len(line) <= _NAME_CHARS else f"{line[: _NAME_CHARS - 10]}… {digest(line):08x}"


def beside(path: Path, name: str) -> Path | None:
    """A file in the folder of `path`, if it is there and no link leads out of that folder."""
    other = path.parent / name
    return other if os.path.isfile(other) and other.resolve().is_relative_to(path.parent.resolve()) else None


def load_json(path: Path) -> Any:
    check_file(path, MAX_RESULT_BYTES)
    with reading(path):
        return parse_json(path.read_bytes().removeprefix(codecs.BOM_UTF8), path)


def final_answer(steps: list[Step]) -> str:
    return next((step.text for step in reversed(steps) if step.kind == "assistant"), "")


def check(name: str, passed: bool, reason: str = "") -> CheckResult:
    return CheckResult(name, "pass" if passed else "fail", reason=reason)


def family_of(metadata: dict[str, Any] | None, options: ReadOptions) -> str:
    keys = [options.family] if options.family else ["family", "category"]
    return next((as_text(metadata[key]) for key in keys if metadata and key in metadata), "")
