import json
import math
import random

import genai_prices
import pytest

import flipwatch
from flipwatch.core.model.records import Usage
from flipwatch.core.providers.pricing import cost_of_call, cost_of_response
from flipwatch.core.providers.wire import read_request, read_response
from tests.model_server import Raw, Say
from tests.projects import model_arm

PRICES = "[prices.sim]\ninput = 1000\noutput = 0\n"  # ten cents a call


def test_the_price_list_knows_a_vendors_model_and_no_other():
    usage = Usage(1_000_000, 400_000, 0, 100_000)
    listed = cost_of_call({}, ("gpt-4o-mini",), usage, "https://api.openai.com/v1")
    assert listed == pytest.approx(0.6 * 0.15 + 0.4 * 0.075 + 0.1 * 0.6)
    assert math.isnan(cost_of_call({}, ("home-made",), usage, "https://api.openai.com/v1"))
    assert math.isnan(cost_of_call({}, ("gpt-4o-mini",), usage, None))


def listed(url, path, document):
    response = read_response(read_request("POST", path, b"{}"), json.dumps(document).encode(), "")
    return cost_of_response({}, response, "", url)


def chat_cost(model="gpt-5", url="https://api.openai.com/v1", usage=None, **more):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100} | (usage or {})
    document = {"model": model, "choices": [{"message": {"content": "a"}}], "usage": usage, **more}
    return listed(url, "/chat/completions", document)


def claude_cost(**usage):
    document = {
        "model": "claude-sonnet-4-5",
        "content": [],
        "usage": {"input_tokens": 1000, "output_tokens": 0} | usage,
    }
    return listed("https://api.anthropic.com", "/v1/messages", document)


def test_chat_usage_costs_what_genai_prices_alone_makes_of_it():
    generator = random.Random(5)
    details = {
        "prompt_tokens_details": ["cached_tokens", "audio_tokens", "cache_write_tokens"],
        "completion_tokens_details": ["reasoning_tokens", "audio_tokens"],
    }
    for _ in range(100):
        usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
        usage |= {
            key: {generator.choice(names): generator.choice([0, None, 40])} for key, names in details.items()
        }
        model = generator.choice(["gpt-5", "gpt-audio"])
        extracted = genai_prices.extract_usage(
            {"model": model, "usage": usage}, provider_id="openai", api_flavor="chat"
        )
        assert chat_cost(model, usage=usage) == pytest.approx(float(extracted.calc_price().total_price))


def test_service_tiers_change_the_price():
    costs = [chat_cost(service_tier=tier) for tier in (None, "default", "flex", "priority")]
    assert costs == pytest.approx([(1000 * 1.25 + 100 * 10) / 1e6 * factor for factor in (1, 1, 0.5, 2)])


def test_long_cache_writes_searches_and_compaction_are_billed():
    plain = 1000 * 3 / 1e6
    hour = {"cache_creation_input_tokens": 500, "cache_creation": {"ephemeral_1h_input_tokens": 500}}
    assert claude_cost(**hour) == pytest.approx(plain + 500 * 6 / 1e6)
    assert claude_cost(server_tool_use={"web_search_requests": 2}) == pytest.approx(plain + 0.02)
    steps = [{"type": kind, "input_tokens": 1000, "output_tokens": 0} for kind in ("compaction", "message")]
    assert claude_cost(iterations=steps) == pytest.approx(2 * plain)


def test_openais_searches_and_audio_are_billed():
    searches = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page")]
    document = {"model": "gpt-5", "output": searches, "usage": {"input_tokens": 1000, "output_tokens": 0}}
    assert listed("https://api.openai.com/v1", "/responses", document) == pytest.approx(0.00125 + 0.01)
    heard = chat_cost("gpt-audio", usage={"prompt_tokens_details": {"audio_tokens": 1000}})
    assert heard == pytest.approx((1000 * 32 + 100 * 10) / 1e6)


def test_openrouters_own_figure_is_its_cost():
    assert chat_cost("any/model", "https://openrouter.ai/api/v1", {"cost": 0.25}) == 0.25


@pytest.mark.parametrize("counts", [(0, 0), (-5, 10), (None, 3), (10**12, 1), ("many", 1), (5, None)])
def test_usage_that_makes_no_sense_is_an_unknown_cost(counts):
    assert math.isnan(chat_cost(usage=dict(zip(("prompt_tokens", "completion_tokens"), counts, strict=True))))


@pytest.mark.parametrize("details", [{"reasoning_tokens": 4000}, None])
def test_reasoning_tokens_counted_apart_are_billed_as_output(project, server, details):
    usage = {
        "prompt_tokens": 500,
        "completion_tokens": 50,
        "total_tokens": 4550,
        "completion_tokens_details": details,
    }
    server.script(Raw(200, {"choices": [{"message": {"content": "yes"}}], "usage": usage}))
    project.suite(model_arm(server.url) + "[prices.sim]\ninput = 1\noutput = 10\n").run()
    assert (project.trial().cost, project.trial().reasoning_tokens) == (pytest.approx(0.041), 4000)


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
