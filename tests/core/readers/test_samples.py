"""Real files of other tools, from the folder that FLIPWATCH_SAMPLES names."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from flipwatch.core.errors import InputError
from flipwatch.core.model.records import Flag, Outcome
from tests.core.readers.figures import arm_names, case_values, figures, opened

SAMPLES = Path(os.environ.get("FLIPWATCH_SAMPLES", ""))
EXPECTED = json.loads((SAMPLES / "expected.json").read_text()) if SAMPLES.name else []
pytestmark = pytest.mark.skipif(not EXPECTED, reason="FLIPWATCH_SAMPLES is not set")


def open_entry(entry):
    flags = dict(zip((flag[2:] for flag in entry["flags"][::2]), entry["flags"][1::2], strict=True))
    return opened(SAMPLES / entry["path"], **flags | {"arm": (flags["arm"],) if "arm" in flags else ()})


@pytest.mark.parametrize("entry", EXPECTED, ids=lambda entry: entry["path"])
def test_figures_match_and_every_trial_has_a_trace(entry):
    source = open_entry(entry)
    results = source.results
    assert len(results.design.arms) == len(entry["arms"])
    for arm, expected in enumerate(entry["arms"]):
        found = figures(results, arm)
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    for arm, case, run, outcome in zip(
        *(results.trials[name] for name in ("arm", "case", "run", "outcome")), strict=True
    ):
        trace = source.trace(arm, case, run)
        assert "cannot be read" not in trace.log
        assert bool(trace.error) == (outcome == Outcome.ERROR)


@pytest.mark.parametrize(("name", "stderr"), [("model-a", 0.0590), ("model-b", 0.0526)])
def test_inspects_own_stderr(name, stderr):
    means = [values.mean() for values in case_values(opened(SAMPLES / f"inspect/{name}.eval").results, 0)]
    assert np.std(means, ddof=1) / len(means) ** 0.5 == pytest.approx(stderr, abs=5e-5)


def test_two_files_of_one_model_are_named_after_their_paths():
    assert arm_names(opened(SAMPLES / "tau2-bench/base.json", SAMPLES / "tau2-bench/tighter.json")) == [
        "base",
        "tighter",
    ]


def test_counted_assertions_are_no_verdict():
    with pytest.raises(InputError, match=r"--score \(.*'pass_rate'"):
        opened(SAMPLES / "tables/five-arms.jsonl")


def test_both_studies_give_nine_arms_with_factors():
    studies = SAMPLES / "paper/study2.csv", SAMPLES / "paper/study3.csv"
    results = opened(
        *studies, arm=("agent", "model"), score="holdout_auc", selection="eval_auc", later="auc_2007"
    ).results
    assert results.trials.grid.shape == (9, 1, 52)
    assert results.design.arms[0].factors == {"agent": "hermes", "model": "deepseek-4.1-flash"}
    assert (results.trials["outcome"] == Outcome.ERROR).sum() == 4
    assert np.count_nonzero(results.trials["flags"][:312] & Flag.NONCOMPLIANT) == 10
    assert results.trials["score"][:312].max() == pytest.approx(0.8293, abs=5e-5)
