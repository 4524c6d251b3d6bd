"""Whether the files of a folder, read as further runs, are alike enough to be one experiment."""

import numpy as np

from flipwatch.core.model.summary import UnlikeFiles
from flipwatch.core.stats.arrays import Floats, Ints, ratio
from flipwatch.core.stats.change_points import Series, suite_changes
from flipwatch.core.summary.analysis import Analysis
from flipwatch.core.summary.stopping import headline_metric
from flipwatch.core.wording import percent, score

ALPHA = 0.01  # low, since an alarm keeps a folder of true repeats from passing
MOST_CELLS = 500_000  # files × cases; past this, neighbouring files are tested together


def unlike_files(analysis: Analysis) -> list[UnlikeFiles]:
    """For each arm whose files differ, the largest change from one file to the next."""
    if len(analysis.results.pooled) < 2:
        return []
    file_of_row = np.full(len(analysis.results.trials), -1)
    for position, file in enumerate(analysis.results.pooled):
        file_of_row[slice(*file.rows)] = position
    found = (_largest_change(analysis, arm, file_of_row) for arm in range(len(analysis.design.arms)))
    return [change for change in found if change]


def _largest_change(analysis: Analysis, arm: int, file_of_row: Ints) -> UnlikeFiles | None:
    design, metric = analysis.design, headline_metric(analysis.design)
    values = analysis.values(metric, arm)
    cases, runs = np.nonzero(~np.isnan(values) & (file_of_row[analysis.rows[arm]] >= 0))
    file = file_of_row[analysis.rows[arm, cases, runs]]
    files = np.flatnonzero(np.bincount(file))
    if len(files) < 2:
        return None
    together = -(-len(files) // max(2, MOST_CELLS // len(values)))
    series = _series(files.searchsorted(file) // together, cases, values[cases, runs])
    changes = suite_changes(series, ALPHA / len(design.arms), verdicts=metric == "pass", allow_wobble=False)
    if not changes:
        return None
    first, before, after = max(changes, key=lambda change: abs(change.after - change.before))
    name, file_name = design.arms[arm].name, analysis.results.pooled[files[first * together]].name
    noun, figure = ("pass rate", percent) if metric == "pass" else ("score", score)
    whose = f"{name}'s" if len(design.arms) > 1 else "the"
    sentence = (
        f"The {len(files):,} files differ: {whose} {noun} {'rose' if after > before else 'fell'} from "
        f"{figure(before)} to {figure(after)} at {file_name}, so their pooled mean describes none of them."
    )
    return UnlikeFiles(name, file_name, before, after, sentence)


def _series(files: Ints, cases: Ints, values: Floats) -> Series:
    """From one entry for each trial."""
    shape = int(files.max()) + 1, int(cases.max()) + 1
    cells, size = np.ravel_multi_index((files, cases), shape), shape[0] * shape[1]
    count, total = np.bincount(cells, minlength=size).astype(float), np.bincount(cells, values, size)
    squares = np.bincount(cells, np.square(values - ratio(total, count)[cells]), size)
    return Series(
        count.reshape(shape), total.astype(float).reshape(shape), squares.astype(float).reshape(shape)
    )
