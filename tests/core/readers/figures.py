"""The plain figures of opened results, worked out from the grid alone."""

import json

import numpy as np

from flipwatch.core.model.records import Outcome
from flipwatch.core.readers import ReadOptions, open_results

_LETTERS = {
    "SKIPPED": ".",
    "ERROR": "E",
    "SCORED": "s",
    "PASS": "P",
    "UNCLEAR": "?",
    "SEV3": "F",
    "SEV2": "2",
    "SEV1": "1",
}


def opened(*paths, **options):
    return open_results([str(path) for path in paths], ReadOptions(**options))


def written(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def grid(source, arm=0):
    """Such as {"a": "PF.E"}."""
    results = source.results
    rows = zip(results.design.cases, results.trials.grid[arm], strict=True)
    return {case.id: "".join(_LETTERS[Outcome(cell).name] for cell in row) for case, row in rows}


def arm_names(source):
    return [arm.name for arm in source.results.design.arms]


def notes(source):
    return " ".join(source.results.progress.notes)


def case_values(results, arm):
    trials = results.trials
    graded = (trials["arm"] == arm) & (trials["outcome"] > Outcome.ERROR)
    values = trials["score"] if results.design.scoring else trials["outcome"] == Outcome.PASS
    return [values[graded & (trials["case"] == case)] for case in np.unique(trials["case"][graded])]


def figures(results, arm):
    outcomes = results.trials["outcome"][results.trials["arm"] == arm]
    cases = case_values(results, arm)
    return {
        "trials": len(outcomes),
        "errors": int((outcomes == Outcome.ERROR).sum()),
        "passed": int((outcomes == Outcome.PASS).sum()),
        "flipping": sum(len(set(values)) > 1 for values in cases),
        "mean": float(np.mean([values.mean() for values in cases])),
    }
