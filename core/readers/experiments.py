"""An experiment file as one of several paths."""

import numpy as np
from msgspec import structs

from flipwatch.core.model.records import Stage, Trial
from flipwatch.core.model.trace import Trace
from flipwatch.core.readers.result_table import ResultTable
from flipwatch.core.store.experiment import ExperimentFile


def experiment_sheet(experiment: ExperimentFile) -> ResultTable:
    results = experiment.results
    stages = [results.stage(stage) for stage in Stage]
    columns = {name: np.concatenate([trials[name] for trials in stages]) for name in Trial.__struct_fields__}
    columns["stage"] = np.repeat(np.array(list(Stage), np.uint8), [len(trials) for trials in stages])

    def trace(at: int) -> Trace | None:
        arm, case, run, stage = (int(columns[name][at]) for name in ("arm", "case", "run", "stage"))
        return experiment.trace(arm, case, run, Stage(stage))

    sheet = ResultTable(structs.replace(results.design), columns, trace, results.progress, results.labels)
    sheet.reviews, sheet.rejudged = list(results.reviews.values()), list(results.rejudged)
    sheet.ruled, sheet.chances = True, dict(results.chances)
    return sheet
