"""An experiment file as one of several paths."""

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from flipwatch.core.model.records import Outcome, Stage, Trial
from flipwatch.core.model.results import Columns, Results
from flipwatch.core.model.trace import Trace
from flipwatch.core.readers.result_table import ResultTable
from flipwatch.core.store.experiment import ExperimentFile

# Forks enter no figure, and are looked at in the experiment that holds them.
_STAGES = [stage for stage in Stage if stage != Stage.FORK]


def _within_plan(results: Results, columns: Columns) -> NDArray[np.bool_]:
    """Runs added to single cases would bias a comparison, but a failure that blocks by itself is kept."""
    stored = np.array([bool(arm.stored) for arm in results.design.arms])[columns["arm"]]
    critical = np.array([case.critical for case in results.design.cases])[columns["case"]]
    blocks = columns["outcome"] >= np.where(critical, Outcome.SEV3, Outcome.SEV1)
    added = (columns["stage"] == Stage.LIVE) & (columns["run"] > results.progress.runs) & ~stored
    return np.asarray(~added | blocks)


def experiment_table(experiment: ExperimentFile) -> ResultTable:
    results = experiment.results
    stages = [results.stage(stage) for stage in _STAGES]
    columns = {name: np.concatenate([trials[name] for trials in stages]) for name in Trial.__struct_fields__}
    columns["stage"] = np.repeat(np.array(_STAGES, np.uint8), [len(trials) for trials in stages])
    if results.progress.case_runs and not (kept := _within_plan(results, columns)).all():
        columns = {name: column[kept] for name, column in columns.items()}

    def trace(at: int) -> Trace | None:
        arm, case, run, stage = (int(columns[name][at]) for name in ("arm", "case", "run", "stage"))
        return experiment.trace(arm, case, run, Stage(stage))

    return ResultTable(
        structs.replace(results.design),
        columns,
        trace,
        structs.replace(results.progress, case_runs={}),
        results.labels,
        sort_time=results.design.created or 0.0,
        from_experiment=True,
        spend=results.spend,
        chances=dict(results.chances),
        reviews=list(results.reviews.values()),
        rejudged=list(results.rejudged),
    )
