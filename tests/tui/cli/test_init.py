"""From a user's own function and case file to a first result in one command."""

import os
import tomllib

import pytest

import flipwatch


@pytest.mark.parametrize(
    ("answers", "outputs", "passed"),
    [
        (["7", "12"], ["It is 27.", "It is 12."], 5),
        (["no", "billing"], ["I know.", "Billing, I think."], 5),
        (["C++", "a.b"], ["c++", "axb"], 5),
    ],
)
def test_the_drafted_check_suits_the_answers(project, answers, outputs, passed):
    project.write("agent.py", f"def answer(text): return {outputs}[int(text)]")
    project.write("my cases.csv", "Question;Answer\n" + "".join(f"{n};{a}\n" for n, a in enumerate(answers)))
    done = project.cli("init", "evals", "--function", "agent:answer", "--cases", "my cases.csv")
    assert done.returncode == 0, done.stderr
    assert flipwatch.run(project.folder / "evals" / "suite.toml").arms[0].passed == passed


def test_the_upstream_is_where_the_agent_would_have_called(project):
    project.write("agent.py", "import openai")
    project.write(".env", "OPENAI_BASE_URL=http://127.0.0.1:9/v1\n")
    project.write("cases.csv", "input,expected\na,b\n")
    project.cli("init", "--function", "agent:answer", "--cases", "cases.csv", "--no-run")
    assert tomllib.loads(project.path.read_text())["arms"]["current"]["upstream"] == "http://127.0.0.1:9/v1"


def test_a_file_with_no_answers_is_refused_and_nothing_is_written(project):
    project.write("cases.csv", "input,notes\na,b\n")
    done = project.cli("init", "--function", "agent:answer", "--cases", "cases.csv")
    assert done.returncode == 2 and "it has: input, notes" in done.stderr
    assert os.listdir(project.folder) == ["cases.csv"]
