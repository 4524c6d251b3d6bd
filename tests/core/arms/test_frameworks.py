"""The quick-start agents of public frameworks, unchanged, under the interpreter that has them."""

import os
import re
import shutil
from pathlib import Path

import pytest

import flipwatch
from flipwatch.core.model.records import Stage
from tests.model_server import Say
from tests.projects import python_arm

PYTHON = os.environ.get("FLIPWATCH_FRAMEWORKS_PYTHON")
NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}
CHECKS = """
    [[checks]]
    kind = "equals"
    value = "Sunny in {{ id }}."
    [[checks]]
    kind = "tool_called"
    value = "get_weather"
"""


def weather_model(request):
    if result := re.search(r"Sunny in \w+\.", request.text):
        return Say(result[0])
    return Say(
        tool="get_weather", arguments=f'{{"city": "{re.search("Weather in (.*?)[?]", request.text)[1]}"}}'
    )


@pytest.mark.skipif(not PYTHON, reason="FLIPWATCH_FRAMEWORKS_PYTHON is not set")
@pytest.mark.parametrize("framework", ["langgraph", "openai_agents", "pydantic_ai", "litellm"])
def test_a_quick_start_agent_runs_in_forks_is_traced_and_replays(project, server, monkeypatch, framework):
    for name, value in (NO_TELEMETRY | {"OPENAI_API_KEY": "unused"}).items():
        monkeypatch.setenv(name, value)
    shutil.copy(
        Path(__file__).with_name("quick_starts") / f"with_{framework}.py", project.folder / "agent.py"
    )
    server.answer = weather_model
    cities = ["Oslo", "Lima"]
    arm = python_arm(more=f'python = "{PYTHON}"\nupstream = "{server.url}"')
    project.suite(arm, CHECKS, [{"id": city, "input": f"Weather in {city}?"} for city in cities], repeat=2)
    assert project.run().arms[0].passed == 4, project.trace()
    assert not project.results().progress.notes
    for case, city in enumerate(cities):
        steps = [(step.kind, step.text or step.arguments) for step in project.trace(case).steps]
        assert [step for step in steps if step[0] != "system"] == [
            ("user", f"Weather in {city}?"),
            ("tool_call", {"city": city}),
            ("tool_result", f"Sunny in {city}."),
            ("assistant", f"Sunny in {city}."),
        ]
        assert project.trial(case).input_tokens == 200
    control = flipwatch.control(project.out).arms[0].control
    assert (control.replays, control.failures, len(server.seen)) == (4, 0, 8)
    assert not any(project.results().stage(Stage.CONTROL)["flags"])
