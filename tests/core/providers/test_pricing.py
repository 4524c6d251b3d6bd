import json
import math

import pytest

import flipwatch
from flipwatch.core.model.records import Usage
from flipwatch.core.providers.pricing import cost_of_call
from tests.model_server import Say
from tests.projects import model_arm

PRICES = "[prices.sim]\ninput = 1000\noutput = 0\n"  # ten cents a call


def test_the_price_list_knows_a_vendors_model_and_no_other():
    usage = Usage(1_000_000, 400_000, 0, 100_000)
    listed = cost_of_call({}, ("gpt-4o-mini",), usage, "https://api.openai.com/v1")
    assert listed == pytest.approx(0.6 * 0.15 + 0.4 * 0.075 + 0.1 * 0.6)
    assert math.isnan(cost_of_call({}, ("home-made",), usage, "https://api.openai.com/v1"))
    assert math.isnan(cost_of_call({}, ("gpt-4o-mini",), usage, None))


def test_an_unknown_price_stays_unknown_until_the_report_is_repriced(project, server):
    assert project.suite(model_arm(server.url), repeat=4).run().arms[0].cost.total is None
    project.write("prices.toml", "[prices.sim-1]\ninput = 1000\ncached = 0\noutput = 500\n")
    report = json.loads(project.cli("report", project.out, "--json", "--prices", "prices.toml").stdout)
    assert report["arms"][0]["cost"]["total"] == pytest.approx(4 * (40 * 1000 + 20 * 500) / 1e6)
    project.write("other.toml", "[prices.other]\ninput = 1\noutput = 1\n")
    assert "they used: sim-1" in project.cli("report", project.out, "--prices", "other.toml").stderr


def test_a_spending_cap_stops_the_run_until_it_is_raised(project, server):
    summary = project.suite(model_arm(server.url) + PRICES, cases=20, concurrency=1, spending_cap=0.45).run()
    assert (summary.status, summary.trials) == ("stopped", 5) and "spending cap" in summary.reason
    assert flipwatch.resume(project.out).trials == 5
    assert flipwatch.resume(project.out, spending_cap=5).cost == pytest.approx(2.0)


def test_a_cap_that_cannot_be_kept_stops_the_run(project, server):
    summary = project.suite(model_arm(server.url), cases=20, concurrency=1, spending_cap=1).run()
    assert (summary.status, summary.trials) == ("stopped", 1) and "'sim-1' to [prices]" in summary.reason


def test_the_cap_holds_for_rejudging_too(project, server):
    server.answer = lambda request: Say('{"verdict": "pass"}' if "rubric" in request.text else "yes")
    judge = '[[checks]]\nkind = "judge"\nrubric = "Fine."\narm = "a"\n'
    project.suite(model_arm(server.url) + PRICES, judge, cases=5, concurrency=1, spending_cap=1.35).run()
    summary = flipwatch.rejudge(project.out, repeat=2)
    assert (summary.status, summary.cost) == ("complete", pytest.approx(1.4))
    assert any("after 2 of 5 trials. The spending cap" in note for note in summary.notes)
