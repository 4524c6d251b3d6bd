"""Deciding, once every file is read, whether the results are verdicts or scores."""

from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from flipwatch.core.errors import InputError
from flipwatch.core.model.records import Outcome
from flipwatch.core.model.rule import Scoring
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import ResultTable

_SETTINGS = ("threshold", "selection", "later", "start", "later_start")


def settle_scores(
    table: ResultTable, options: ReadOptions, file: object
) -> tuple[Scoring | None, dict[str, NDArray[Any]]]:
    """What the score means, if there is one, and the columns with the verdicts that follow from it."""
    columns = dict(table.columns)
    outcome = columns["outcome"]
    score = columns.pop("score", np.full(len(outcome), np.nan))
    bare = outcome == Outcome.SCORED
    given = {name: value for name in _SETTINGS if (value := getattr(options, name)) is not None}
    if options.direction != "higher":
        given["direction"] = options.direction
    if not (given or options.score or table.design.scoring) and np.isin(score[bare], (0, 1)).all():
        columns["outcome"] = np.where(bare, np.where(score == 1, Outcome.PASS, Outcome.SEV3), outcome)
        return None, columns
    scoring = replace(table.design.scoring or Scoring(table.score_name or "score"), **given)
    unscored = np.isnan(score) & (outcome >= Outcome.PASS)
    if scoring.threshold is not None and (options.threshold is not None or bare.any()):
        short = score > scoring.threshold if scoring.direction == "lower" else score < scoring.threshold
        outcome = np.where(bare, Outcome.PASS, outcome)
        columns["outcome"] = np.where(short & (outcome == Outcome.PASS), Outcome.SEV3, outcome)
    if unscored.any() and not table.from_experiment:
        if np.isnan(score).all():
            raise InputError(file, "holds verdicts and no scores, so the flags for scores do not apply")
        if scoring.threshold is None:
            raise InputError(
                file, "some files hold scores and some only verdicts; pass --threshold to compare them"
            )
        return None, columns
    return scoring, columns | {"score": score}
