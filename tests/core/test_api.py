import dataclasses
import inspect
import json

import numpy as np
import pytest

import flipwatch
from flipwatch.core.readers import ReadOptions
from tests.model_server import Raw, Say
from tests.projects import model_arm


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: flipwatch.resume("e.flipwatch", seed=3), "flipwatch.resume: seed: unknown option"),
        (lambda: flipwatch.run("s.toml", repaet=3), "did you mean 'repeat'"),
        (lambda: flipwatch.run("s.toml", 3), "too many positional"),
        (lambda: flipwatch.run("s.toml", repeat="3"), "repeat: expected a whole number"),
        (lambda: flipwatch.run("s.toml", repeat=0), "repeat"),
        (lambda: flipwatch.run(None), "suite: name a file"),
        (lambda: flipwatch.control("e.flipwatch", repeat=2), "unknown option"),
        (lambda: flipwatch.report(), "at least one"),
        (lambda: flipwatch.report(""), "is empty"),
        (lambda: flipwatch.report(3), "expected text"),
        (lambda: flipwatch.report("r.csv", direction="max"), "direction"),
    ],
)
def test_a_wrong_argument_is_an_input_error(call, cause):
    with pytest.raises(flipwatch.InputError, match=cause):
        call()


def test_one_label_is_not_read_letter_by_letter(project):
    project.write("r.csv", "case,verdict\na,good\nb,good\nc,good\nd,poor\n")
    assert flipwatch.report(project.folder / "r.csv", passing="good").arms[0].mean == 0.75
    with pytest.raises(flipwatch.InputError, match="did you mean 'good'"):
        flipwatch.report(project.folder / "r.csv", passing="god")


def test_the_names_are_listed_and_twin_functions_take_the_same_options():
    def options(function):
        return set(inspect.signature(function).parameters)

    assert dir(flipwatch) == sorted(flipwatch.__all__)
    assert options(flipwatch.run) == options(flipwatch.stream)
    assert options(flipwatch.resume) == options(flipwatch.stream_resumed)
    flags = {field.name for field in dataclasses.fields(ReadOptions)} | {"paths"}
    assert options(flipwatch.report) == flags == options(flipwatch.trials) - {"traces"}


def test_trials_are_plain_records_in_which_the_unknown_is_none(project, server):
    server.answer = lambda request: Say("no") if "question 0" in request.text else Raw(400, "refused")
    project.suite(model_arm(server.url), cases=2).run(repeat=np.int64(1))
    failed, errored = json.loads(json.dumps(flipwatch.trials(project.out, traces=True), allow_nan=False))
    expected = {"case": "c0", "run": 1, "verdict": "fail", "severity": 3, "output": "no", "input_tokens": 100}
    assert failed.items() >= expected.items() and failed["cost"] is None
    assert [(step["kind"], step["text"]) for step in failed["trace"]] == [
        ("user", "question 0"),
        ("assistant", "no"),
    ]
    assert (errored["verdict"], errored["error"], errored["input_tokens"]) == (None, "rejected", None)
    assert failed.keys() == errored.keys() > flipwatch.trials(project.out)[0].keys()
