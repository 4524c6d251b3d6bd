"""From a table's verdict, score, severity and error cells to outcomes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flipwatch.core.errors import InputError, near_miss
from flipwatch.core.model.records import ErrorKind, Outcome
from flipwatch.core.parsing.columns import cell_text
from flipwatch.core.readers.result_table import NotResults, fault_kind
from flipwatch.core.readers.table.names import plain
from flipwatch.core.readers.table.roles import Roles
from flipwatch.core.readers.words import is_blank, listing, outcome_of

_UNREADABLE = Outcome.PENDING  # no cell means this
_NO_ERROR = ("false", "no", "0", "0.0", "ok")
_SEVERITIES = {
    form.format(n): Outcome.of("fail", n)
    for n in (1, 2, 3)
    for form in ("{}", "{}.0", "sev{}", "sev-{}", "sev {}", "s{}")
}


class Grades(NamedTuple):
    """What each row says of its trial."""

    outcome: NDArray[np.uint8]  # SKIPPED for a row that is no trial
    error: NDArray[np.uint8]
    score: NDArray[np.float64]


def grade_columns(roles: Roles, notes: list[str]) -> tuple[str | None, str | None]:
    """A long table's verdict and score columns."""
    options = roles.options
    verdicts = roles.candidates("verdict", roles.holds_verdicts)
    if options.score and not options.verdict:
        verdicts = [name for name in verdicts if plain(name) == "verdict"]
    if len(verdicts) > 1:  # a column of answers may hold a "no" or two
        verdicts = [name for name in verdicts if (_outcomes(roles, name) != _UNREADABLE).all()] or verdicts
    verdict = roles.only(
        "verdict", verdicts, lambda one, other: np.array_equal(_outcomes(roles, one), _outcomes(roles, other))
    )
    scores = roles.candidates("score", roles.holds_anything)
    if verdict and scores and not (options.score or options.threshold is not None or roles.is_own_report):
        notes.append(
            f"The verdicts come from the column {verdict!r}. For the scores, pass --score {scores[0]}."
        )
        scores = []
    score = roles.only("score", scores, lambda *_: False)
    if not verdict and not score:
        score = roles.first("score")  # with nothing in it: every trial so far is an error
        verdict = None if score else _unfit_verdict(roles)
    return verdict, score


def _unfit_verdict(roles: Roles) -> str:
    """A column that holds only errors so far, or labels that `judge` will ask about."""
    for name in roles.candidates("verdict"):
        numbers, _, words = roles.cells(name)
        if plain(name) == "verdict" or (
            np.isnan(numbers).all() and len(words) <= 12 and plain(name) != "status"
        ):
            return name
    raise NotResults(
        roles.table.path, f"has no column of verdicts or scores by a usual name; {roles.hints()}"
    )


def _outcomes(roles: Roles, name: str) -> NDArray[np.uint8]:
    numbers, codes, words = roles.cells(name)
    passing = roles.options.passing
    outcome = np.array([outcome_of(word, passing) or _UNREADABLE for word in words], np.uint8)[codes]
    numeric = np.isfinite(numbers)
    distinct, positions = np.unique(numbers[numeric], return_inverse=True)
    plainly = {0.0: Outcome.SEV3, 1.0: Outcome.PASS}
    meanings = [outcome_of(f"{number:g}", passing) or plainly.get(number, _UNREADABLE) for number in distinct]
    outcome[numeric] = np.array(meanings, np.uint8)[positions]
    return outcome


def _kinds(roles: Roles, name: str) -> NDArray[np.uint8]:
    _, codes, words = roles.cells(name)
    kinds = [ErrorKind.GRADER if is_blank(word) else fault_kind(word) for word in words]
    return np.array(kinds, np.uint8)[codes]


def judge(roles: Roles, name: str) -> Grades:
    outcome = _outcomes(roles, name)
    if roles.options.passing and not (outcome == Outcome.PASS).any():
        labels = [word.lower() for word in roles.cells(name).words[1:]]
        for label in roles.options.passing:
            meant = near_miss(label, labels, cutoff=0.85)
            if meant and label.lower() not in meant:  # "unsafe" is no misspelling of "safe"
                cause = f"no row of {name!r} has the label {label!r}; did you mean {meant!r}?"
                raise InputError(roles.table.path, cause, "--passing")
    if len(unreadable := np.flatnonzero(outcome == _UNREADABLE)):
        row = int(unreadable[0])
        words = roles.cells(name).words[1:]
        advice = f"for numbers, pass --score {name}"
        if roles.cells(name).codes[row]:
            advice = f"its labels are {listing(words)}; name those that pass with --passing"
        text = cell_text(roles.table.row(row).get(name))[:40]
        raise roles.refuse(f"{text!r} in the column {name!r} is not a verdict; {advice}", row)
    return Grades(outcome, _kinds(roles, name), np.full(len(outcome), np.nan))


def numbers_in(roles: Roles, name: str) -> NDArray[np.float64]:
    """NaN where the cell is empty, not finite, or a word for that."""
    numbers, codes, words = roles.cells(name)
    meanings = [outcome_of(word) for word in words]
    if None in meanings:
        code = meanings.index(None)
        advice = "write every number in the column with the same decimal mark and no thousands separator"
        if not any(map(str.isdigit, words[code])):
            advice = f"for labels, pass --verdict {name} and name those that pass with --passing"
        cause = f"{words[code][:40]!r} in the column {name!r} is not clearly a number; {advice}"
        raise roles.refuse(cause, int((codes == code).argmax()))
    worth = [
        float(meaning == Outcome.PASS) if meaning and meaning >= Outcome.PASS else np.nan
        for meaning in meanings
    ]
    return np.where(np.isfinite(numbers), numbers, np.array(worth)[codes])


def measure(roles: Roles, name: str) -> Grades:
    score = numbers_in(roles, name)
    _, codes, words = roles.cells(name)
    skipped = np.array([outcome_of(word) == Outcome.SKIPPED for word in words])[codes]
    outcome = np.where(skipped, Outcome.SKIPPED, np.where(np.isnan(score), Outcome.ERROR, Outcome.SCORED))
    return Grades(outcome.astype(np.uint8), _kinds(roles, name), score)


def long_grades(roles: Roles, verdict: str | None, score: str | None, notes: list[str]) -> Grades:
    grades = measure(roles, score) if score else judge(roles, verdict or "")
    if score and verdict:
        said = judge(roles, verdict)
        stated = roles.cells(verdict)
        blank = np.array(list(map(is_blank, stated.words)))[stated.codes] & np.isnan(stated.numbers)
        keep = ~blank & ((grades.outcome == Outcome.SCORED) | (said.outcome <= Outcome.ERROR))
        grades.outcome[keep], grades.error[keep] = said.outcome[keep], said.error[keep]
    elif not score:
        grades.outcome[grades.outcome == Outcome.SCORED] = Outcome.ERROR
    _apply_status(roles, grades)
    _apply_errors(roles, grades, notes)
    return grades


def wide_grades(roles: Roles, names: list[str]) -> Grades:
    """Run after run. An empty cell is a run that was not made."""
    cells = [roles.cells(name) for name in names]
    numbers = np.concatenate([column.numbers for column in cells])
    binary = np.isin(numbers[np.isfinite(numbers)], (0, 1)).all()
    worded = any(outcome_of(word) != Outcome.ERROR for column in cells for word in column.words)
    read = judge if roles.options.passing or (binary and worded) else measure
    grades = Grades(*map(np.concatenate, zip(*(read(roles, name) for name in names), strict=True)))
    empty = np.isnan(numbers) & (np.concatenate([column.codes for column in cells]) == 0)
    grades.outcome[empty] = Outcome.SKIPPED
    return grades


def _unsuccessful(grades: Grades) -> NDArray[np.bool_]:
    return np.asarray(
        (grades.outcome >= Outcome.SEV3) | (grades.outcome == Outcome.SCORED) & (grades.score == 0)
    )


def _apply_status(roles: Roles, grades: Grades) -> None:
    """A status such as "timeout" beside a fail or a 0 says that the trial was never graded."""
    for name in roles.candidates("verdict", lambda name: plain(name) == "status"):
        _, codes, words = roles.cells(name)
        broke = np.array([not is_blank(word) and outcome_of(word) == Outcome.ERROR for word in words])[codes]
        broke &= _unsuccessful(grades) | (grades.outcome == Outcome.ERROR)
        grades.outcome[broke] = Outcome.ERROR
        grades.error[broke] = _kinds(roles, name)[broke]


def _apply_errors(roles: Roles, grades: Grades, notes: list[str]) -> None:
    if not (name := roles.first("error")):
        return
    codes, texts = roles.labels(name)
    filled = np.array([not is_blank(text) and text.lower() not in _NO_ERROR for text in texts])[codes]
    kinds = np.array([fault_kind(text, ErrorKind.NONE) for text in texts], np.uint8)[codes]
    fails = _unsuccessful(grades)
    doubtful = filled & fails
    if not roles.options.error and doubtful.any() and filled[fails].all() and not kinds[doubtful].all():
        cause = (
            f"every failed row has text in the column {name!r}; pass --error {name} if those are errors, "
            "or --error none if they are the reasons for the fails"
        )
        raise roles.refuse(cause, int(doubtful.argmax()))
    if count := int(doubtful.sum()):
        notes.append(
            f"Rows with a fail or a 0 and text in the column {name!r} ({count:,} here) count as errors, "
            "not as fails. Pass --error none to count them as fails."
        )
    broke = doubtful | filled & (grades.outcome == Outcome.ERROR)
    grades.outcome[broke] = Outcome.ERROR
    grades.error[broke] = np.where(kinds, kinds, ErrorKind.CRASH)[broke]


def with_severity(roles: Roles, outcome: NDArray[Any], rows: NDArray[np.intp]) -> NDArray[Any]:
    """`rows` gives each trial's row of the table."""
    if not (name := roles.first("severity")):
        return outcome
    codes, texts = roles.labels(name)
    levels = [
        Outcome.SEV3 if is_blank(text) else _SEVERITIES.get(text.lower(), _UNREADABLE) for text in texts
    ]
    level = np.array(levels, np.uint8)[codes[rows]]
    failed = outcome >= Outcome.SEV3
    if len(unreadable := np.flatnonzero(failed & (level == _UNREADABLE))):
        row = int(rows[unreadable[0]])
        cause = (
            f"the severity {texts[codes[row]][:40]!r} is not 1, 2 or 3; --severity none leaves the column out"
        )
        raise roles.refuse(cause, row)
    return np.where(failed, np.maximum(outcome, level), outcome)


def yes_or_no(roles: Roles, name: str, answer: bool) -> NDArray[np.bool_]:
    """The rows that give this answer. An empty cell gives neither."""
    numbers, codes, words = roles.cells(name)
    said = {"compliant": "yes", "noncompliant": "no", "critical": "yes", "x": "yes"}
    meanings = [outcome_of(said.get(plain(word), word)) for word in words]
    unreadable = np.array([meaning is None for meaning in meanings])[codes]
    unreadable |= ~np.isnan(numbers) & (numbers != 0) & (numbers != 1)
    if unreadable.any():
        raise roles.refuse(f"the column {name!r} must hold true or false", int(unreadable.argmax()))
    wanted = Outcome.PASS if answer else Outcome.SEV3
    return np.asarray((numbers == answer) | np.array([meaning == wanted for meaning in meanings])[codes])
