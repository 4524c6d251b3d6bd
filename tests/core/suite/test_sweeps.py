import jsonschema
import pytest

import flipwatch
from flipwatch.core.suite.load import load_suite
from flipwatch.core.suite.schema import suite_schema
from tests.projects import python_arm


def sweep(server, keys):
    return f'[arms.chat]\nkind = "openai"\nbase_url = "{server.url}"\n{keys}\n'


def test_models_by_prompts_become_arms_with_factors(project, server):
    keys = 'model = ["small", "large"]\nsystem = { terse = "Be brief.", kind = "Be kind." }'
    summary = project.suite(sweep(server, keys)).run()
    names = [f"chat/{model}/{system}" for model in ("small", "large") for system in ("terse", "kind")]
    assert [arm.name for arm in summary.arms] == names
    assert summary.arms[1].factors == {"model": "small", "system": "kind"}
    asked = {(request.body["model"], request.body["messages"][0]["content"]) for request in server.seen}
    assert asked == {(model, text) for model in ("small", "large") for text in ("Be brief.", "Be kind.")}
    project.path.unlink()
    assert flipwatch.resume(project.out, repeat=2).trials == 8


def test_an_agent_is_swept_through_its_environment(project):
    project.write("agent.py", "import os\ndef answer(text): return os.environ['SAY'] + os.environ['END']")
    summary = project.suite(python_arm(more='env = { SAY = ["yes", "no"], END = "." }')).run()
    assert [(arm.name, arm.passed) for arm in summary.arms] == [("a/yes", 1), ("a/no", 0)]
    arm = {"kind": "python", "function": "a:b", "env": {"SAY": ["yes"]}, "prompt": ["a", "b"]}
    jsonschema.validate({"cases": "c.csv", "arms": {"a": arm}}, suite_schema())


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("model = []", "arms.chat.model: lists nothing"),
        ('model = ["a", "a"]', "arms.chat.model: lists one value twice"),
        ('model = ["a", 3]', "arms.chat/3.model: expected text"),
        (f"model = {list(map(str, range(20)))}\nsystem = {list(map(str, range(20)))}", "400 arms is more"),
    ],
)
def test_a_bad_sweep_is_named(project, server, keys, cause):
    with pytest.raises(flipwatch.InputError, match=cause):
        load_suite(project.suite(sweep(server, keys)).path)
