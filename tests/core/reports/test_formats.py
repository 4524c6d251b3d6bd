import csv
import io
import json
import random
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import numpy as np
import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.model.records import Outcome
from flipwatch.core.model.results import ArmInfo, CaseInfo
from flipwatch.core.model.rule import Scoring
from flipwatch.core.model.trace import CheckResult, Step, Trace
from flipwatch.core.readers import open_results
from flipwatch.core.reports import FORMATS, json_schema, render
from flipwatch.core.reports.text import brief
from flipwatch.core.summary import summarise
from tests.core.explain.sources import MemorySource, support
from tests.core.summary.made import from_grid, from_text
from tests.tui.experiments import Held, failing, running, scored, triage

SCHEMA_FILE = Path(__file__).parents[3] / "docs/report.schema.json"
HOSTILE = '=1+1 <script>x</script> ![a](b) *c* | \x1b[2J\x00 ]]> & @team "q"'


def report(format, source):
    return render(format, source, summarise(source.results))


def hostile(text=HOSTILE):
    def run(outcome):
        steps = [
            Step("tool_call", text, text + outcome.name, {text: text}),
            Step("assistant", text + outcome.name),
        ]
        return outcome, Trace(
            text, text, text, steps, [CheckResult(text, outcome.verdict, 1, text)], error=text
        )

    runs = [run(Outcome.PASS), run(Outcome.SEV1), run(Outcome.UNCLEAR)]
    source = MemorySource(runs, runs, case=CaseInfo(text, text, True, text))
    design = source.results.design
    design.name, design.arms = text, [ArmInfo(text), ArmInfo(text + "2")]
    source.results.progress.notes, source.results.progress.reason = [text], text
    return source


def shuffled(seed):
    """Any mix of outcomes, scored or not."""
    chance = np.random.default_rng(seed)
    shape = tuple(chance.integers(1, 7, 3))
    grid = chance.choice(chance.choice([0, 2, 3, 5, 5, 6, 7, 8, 9], 3), shape)
    figures = {
        "cost": chance.choice([0.01, np.nan], shape),
        "input_tokens": 10,
        "flags": chance.integers(0, 32, shape),
    }
    scoring = Scoring("auc") if seed % 2 else None
    figures |= (
        {"score": np.where(grid > 3, chance.normal(size=shape).round(seed % 3), np.nan)} if scoring else {}
    )
    cases = [CaseInfo(f"c{case}", "ab"[case % 2]) for case in range(shape[1])]
    return Held(from_grid(grid, cases=cases, columns=figures, scoring=scoring))


SOURCES = {
    "empty": lambda: running(0),
    "running": running,
    "finished": lambda: triage(control=True),
    "failing": failing,
    "scored": scored,
    "all errors": lambda: Held(from_text("EE EE", "EE EE")),
    "hostile": hostile,
    "wide names": lambda: hostile("漢字" * 200),
    **{f"shuffled {seed}": lambda seed=seed: shuffled(seed) for seed in range(16)},
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.ids, self.text = set(), set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links.update(value for name, value in attributes if name in ("href", "src"))
        self.ids.update(f"#{value}" for name, value in attributes if name == "id")

    def handle_data(self, data):
        self.text += data


def from_markdown(text):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


@pytest.mark.parametrize("name", SOURCES)
def test_every_format_is_well_formed(name):
    source = SOURCES[name]()
    summary = summarise(source.results)
    written = {format: render(format, source, summary) for format in FORMATS}
    for text in written.values():
        assert text.endswith("\n")
        assert not re.search(r"[\x00-\x09\x0b-\x1f]|\b(nan|None|inf)\b", text)
    assert max(map(cell_len, written["text"].splitlines()[3:])) <= 100
    assert sum(max(1, -(-cell_len(line) // 80)) for line in brief(source, summary).splitlines()) <= 22
    jsonschema.validate(json.loads(written["json"]), json_schema(), jsonschema.Draft202012Validator)
    assert len(list(csv.DictReader(io.StringIO(written["csv"])))) == summary.trials
    tests = ElementTree.fromstring(written["junit"].encode())
    for suite in (tests, *tests):
        counts = [len(suite.findall(f".//{tag}")) for tag in ("testcase", "failure", "error", "skipped")]
        assert counts == [int(suite.get(key)) for key in ("tests", "failures", "errors", "skipped")]
    page = Page(written["html"])
    assert page.links <= page.ids
    assert not (page.tags | from_markdown(written["md"]).tags) & {"script", "img", "em", "link"}


def test_hostile_text_reads_as_it_was_written():
    source, shown = hostile(), HOSTILE[:37]
    assert shown in Page(report("html", source)).text
    assert shown in from_markdown(report("md", source)).text
    assert "@team" not in report("md", source)
    assert ElementTree.fromstring(report("junit", source).encode()).get("name").startswith(shown)
    assert json.loads(report("json", source))["name"] == HOSTILE
    assert next(csv.DictReader(io.StringIO(report("csv", source))))["case"].startswith("'" + shown)


def test_no_punctuation_becomes_markdown():
    chance, plain = random.Random(0), from_markdown(report("md", hostile("x"))).tags
    for _ in range(60):
        text = "".join(
            chance.choices([*"\\`*_[]()<>#+-.!|~:=&1a", "a ", "1. a"], k=chance.randint(1, 8))
        ).strip()
        page = from_markdown(report("md", hostile(text)))
        assert page.tags == plain, text
        assert f"\n{text}\n" in page.text.replace("\u2060", ""), text


def test_the_published_schema_is_current():
    """To renew it, see docs/reports.md."""
    assert json.loads(SCHEMA_FILE.read_text()) == json_schema()


def test_an_unknown_format_suggests_a_known_one():
    with pytest.raises(FlipwatchError, match="did you mean 'html'"):
        report("htm", support())


def test_csv_has_a_row_for_each_trial_with_unknowns_empty():
    figures = {
        "score": [[[-1.5, np.nan, 2e-7]]],
        "seconds": 0.1,
        "steps": [[[0, -1, 11]]],
        "flags": [[[1, 0, 2]]],
    }
    header, *rows = csv.reader(io.StringIO(report("csv", Held(from_text("PE2", columns=figures)))))
    assert ",".join(header[:9]) == "arm,case,run,family,verdict,severity,error,score,compliant"
    assert [",".join(row[:9]) for row in rows] == [
        "A,c0,1,,pass,,,-1.5,false",
        "A,c0,2,,,,timeout,,",
        "A,c0,3,,fail,2,,2e-7,true",
    ]
    columns = dict(zip(header, zip(*rows, strict=True), strict=True))
    assert (columns["steps"], columns["seconds"], columns["cost"]) == (
        ("0", "", "11"),
        ("0.1",) * 3,
        ("",) * 3,
    )
    assert columns["truncated"] == ("false", "false", "true")


@pytest.mark.parametrize("name", ["finished", "scored"])
def test_a_csv_report_reads_back_to_the_same_figures(name, tmp_path):
    source, path = SOURCES[name](), tmp_path / "trials.csv"
    path.write_text(report("csv", source))
    before, after = (
        [
            (arm.name, arm.mean, arm.interval, arm.errors, arm.sev1, arm.noncompliant)
            for arm in summarise(one.results).arms
        ]
        for one in (source, open_results([str(path)]))
    )
    assert before == after


def test_junit_has_the_gate_and_a_test_for_each_case():
    gate, _, new = ElementTree.fromstring(
        report("junit", Held(from_text("PP " * 6, "PP PF 1P PE P? .."))).encode()
    )
    assert [(test.get("name"), test[0].tag) for test in gate.iter("testcase")] == [("B", "failure")]
    assert [(test[0].tag, test[0].get("type")) for test in new.iter("testcase")] == [
        ("system-out", None),
        ("failure", "flipping"),
        ("failure", "sev1"),
        ("error", None),
        ("skipped", None),
        ("skipped", None),
    ]
    assert "policy: promised a refund" in new.findall(".//failure")[1].text


def test_the_page_shows_a_flip_with_its_changed_words():
    html = report("html", support())
    assert "refund: in 2 of 2 failing runs, 0 of 2 passing" in html
    assert "has been <mark>refunded in full</mark>." in html
    assert 'title="run 2: fail, sev-3">✗' in html


def test_reports_of_huge_experiments_stay_small():
    grid = np.random.default_rng(0).choice([Outcome.PASS, Outcome.SEV3, Outcome.SEV1], (15, 700, 4))
    many = Held(from_grid(grid, cases=[CaseInfo(f"{case:0200}", f"family {case}") for case in range(700)]))
    long = MemorySource(
        [
            (o, Trace(output="word " * 10**6, steps=[Step("user", o.name * 999)] * 2000))
            for o in (Outcome.PASS, Outcome.SEV3)
        ]
    )
    assert len(report("md", many)) < 65_536
    assert report("text", many).count("\n") < 1000
    assert max(len(report("html", source)) for source in (many, long)) < 2_000_000


def test_text_and_json_do_not_load_jinja():
    code = """
import sys, types
from flipwatch.core.reports import render
from flipwatch.core.summary import summarise
from tests.core.summary.made import from_text
source = types.SimpleNamespace(results=from_text("PF PP", "PP FF"))
for format in ("text", "json"):
    render(format, source, summarise(source.results))
print({"jinja2"} & set(sys.modules))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True, cwd=SCHEMA_FILE.parents[1])
        == "set()\n"
    )
