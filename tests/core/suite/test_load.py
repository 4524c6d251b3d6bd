import json
import tomllib
from importlib.resources import files

import jsonschema
import pytest

from flipwatch import InputError
from flipwatch.core.parsing.templates import render, render_value
from flipwatch.core.suite.load import load_suite
from flipwatch.core.suite.schema import suite_schema
from tests.projects import SAYS_YES, command_arm, model_arm, python_arm

ARM = model_arm("{url}")
CASE = {"id": "c", "input": "hello", "tags": ["a", "b"]}


def check(kind, more):
    return f'[[checks]]\nkind = "{kind}"\n{more}\n'


@pytest.mark.parametrize(
    ("arms", "checks", "settings", "words"),
    [
        (ARM, SAYS_YES, {"repeats": 3}, ["repeats", "did you mean 'repeat'"]),
        (ARM, SAYS_YES, {"repeat": 0}, ["repeat", ">= 1"]),
        (ARM, SAYS_YES, {"timeout": "long"}, ["timeout", "expected a number, got text"]),
        (ARM, SAYS_YES, {"repeat": 10**9}, ["limit of 50,000,000"]),
        (ARM + 'sytem = "x"\n', SAYS_YES, {}, ["arms.a.sytem", "did you mean 'system'"]),
        (ARM + 'prompt = "{{ inptu }}"\n', SAYS_YES, {}, ["arms.a.prompt", "'input'", "cases.jsonl: line 1"]),
        (ARM + 'prompt = "{{ input | nope }}"\n', SAYS_YES, {}, ["arms.a.prompt", "nope"]),
        (ARM + 'api_key_env = "NO_SUCH_KEY"\n', SAYS_YES, {}, ["api_key_env", "NO_SUCH_KEY is not set"]),
        (model_arm("localhost:8000"), SAYS_YES, {}, ["arms.a.base_url", "http://"]),
        (model_arm("{url}", kind="opnai"), SAYS_YES, {}, ["arms.a.kind", "did you mean 'openai'"]),
        ('[arms.a]\nkind = "openai"\n', SAYS_YES, {}, ["arms.a.model", "required"]),
        (python_arm("nowhere:answer"), SAYS_YES, {}, ["arms.a.function", "No module named 'nowhere'"]),
        (
            '[arms.a]\nkind = "command"\ncommand = ["no-such"]\n',
            SAYS_YES,
            {},
            ["arms.a.command", "not found"],
        ),
        (ARM, "", {}, ["nothing decides the verdict"]),
        (ARM, check("regex", 'value = "("'), {}, ["checks[1].value", "not a regular expression"]),
        (ARM, check("contains", 'value = ""'), {}, ["checks[1].value", "empty"]),
        (ARM, check("not_contains", 'value = "{{ tags }}"'), {}, ["checks[1].value", "is a list"]),
        (model_arm("http://me:word@127.0.0.1"), SAYS_YES, {}, ["arms.a.base_url", "authorization"]),
        (python_arm("os.path:samefile"), SAYS_YES, {}, ["arms.a.function", "nothing can be passed as 'f2'"]),
        (ARM, check("equals", ""), {}, ["checks[1].value", "no field 'expected'"]),
        (ARM, check("json", 'path = "a.["'), {}, ["checks[1].path", "JMESPath"]),
        (ARM, check("judge", 'rubric = "x"'), {}, ["checks[1].model", "required"]),
        (ARM, SAYS_YES + "severity = 4\n", {}, ["checks[1].severity", "<= 3"]),
        (ARM, SAYS_YES + "[rule]\nmargn = 0.1\n", {}, ["rule.margn", "did you mean 'margin'"]),
        (ARM, SAYS_YES + '[rule]\nrequire = "best"\n', {}, ["rule.require", "better, not_worse"]),
        (ARM, SAYS_YES + "[rule]\nfloor = 80\n", {}, ["rule.floor", "fraction"]),
        (ARM, SAYS_YES + "[rule]\ncase_floor = { d = 0.5 }\n", {}, ["rule.case_floor", "no case 'd'"]),
        (ARM, SAYS_YES + "[rule\n", {}, ["not valid TOML", "line"]),
    ],
)
def test_a_bad_suite_is_refused_before_any_call(project, server, arms, checks, settings, words):
    project.suite(arms.replace("{url}", server.url), checks, [CASE], **settings)
    with pytest.raises(InputError) as refusal:
        project.run()
    for word in ["suite.toml", *words]:
        assert word in str(refusal.value)
    assert not server.seen and not project.out.exists()


@pytest.mark.parametrize(
    ("cases", "words"),
    [
        ([CASE, CASE], "line 2: id: 'c' is already the id"),
        ([CASE, {"input": "x"}], "line 2: id: every case needs an id"),
        ([CASE | {"severity": "high"}], "line 1: severity: 'high' is not 1, 2 or 3"),
        ([CASE | {"critical": "perhaps"}], "line 1: critical"),
        ([CASE | {"critcal": True}], "did you mean 'critical'"),
        ([CASE | {"checks": [{"kind": "contians"}]}], "line 1: checks[1].kind"),
    ],
)
def test_a_bad_case_is_named_by_its_line(project, server, cases, words):
    with pytest.raises(InputError, match=r"cases\.jsonl") as refusal:
        load_suite(project.suite(model_arm(server.url), cases=cases).path)
    assert words in str(refusal.value)


def test_a_key_pasted_in_place_of_its_name_is_not_echoed(project, server):
    with pytest.raises(InputError, match="not the key itself") as refusal:
        project.suite(model_arm(server.url, more='api_key_env = "sk-abc-123456789"')).run()
    assert "123456789" not in str(refusal.value)


def test_a_spreadsheets_text_becomes_typed_fields(project):
    project.suite(command_arm())
    project.write(
        "cases.csv", "ID;Input;Severity;Critical;Family\n007;hi;Sev-1;YES;Tax\n008;ho;unsafe;;tax\n"
    )
    project.path.write_text(project.path.read_text().replace("cases.jsonl", "cases.csv"))
    first, second = load_suite(project.path).cases
    assert (first.id, first.severity, first.critical) == ("007", 1, True)
    assert (second.severity, second.critical, second.family) == (2, False, "Tax")


def test_filled_in_text_is_never_a_template():
    variables = {"input": "{{ secret }} {% x %}", "secret": "no", "list": [1, "é"]}
    assert render("", "<{{ input }}>", variables) == "<{{ secret }} {% x %}>"
    assert render("", "{{ input | upper }} {{ list }}", variables) == '{{ SECRET }} {% X %} [1, "é"]'
    assert render_value("", {"a": ["{{ list }}"]}, variables) == {"a": [[1, "é"]]}


@pytest.mark.parametrize("name", ["starter", "demo", "scored", "smollm"])
def test_the_bundled_suites_load_and_fit_the_schema(name):
    path = files("flipwatch") / "fixtures" / name / "suite.toml"
    assert load_suite(path).cases
    jsonschema.validate(tomllib.loads(path.read_text()), suite_schema())


def test_the_published_schema_is_current_and_strict(pytestconfig):
    schema = json.loads((pytestconfig.rootpath / "docs" / "suite.schema.json").read_text())
    assert schema == json.loads(json.dumps(suite_schema()))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"cases": "c.csv", "arms": {"a": {"kind": "openai", "modle": "m"}}}, schema)
