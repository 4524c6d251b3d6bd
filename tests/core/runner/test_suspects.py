"""A suspect's fresh runs, through the real runner."""

import re
from collections import Counter

import flipwatch
from tests.model_server import Say
from tests.projects import SAYS_YES, model_arm

PRICES = '[prices."sim-1"]\ninput = 0\noutput = 50000\n'  # a dollar a call
PLANNED = 2 * 13 * 5


def test_fresh_runs_stop_at_the_spending_cap_and_go_on_after_resume(project, server):
    calls = Counter()

    def answer(request):
        """The candidate always fails case 0. The others flip, so that this could be luck."""
        new, case = "candidate" in request.text, int(re.search(r"question (\d+)", request.text)[1])
        calls[new, case] += 1
        return Say("yes" if ((calls[new, case] + case + new) % 2 if case else not new) else "no")

    server.answer = answer
    arms = model_arm(server.url, "main") + model_arm(server.url, "pr", more='system = "candidate"')
    project.suite(arms, SAYS_YES + PRICES, cases=13, repeat=5, concurrency=1)
    capped = project.run(spending_cap=PLANNED + 6)
    assert PLANNED < len(server.seen) <= PLANNED + 7
    assert (capped.decision, capped.comparisons[0].suspects[0].status) == ("undecided", "waiting")

    summary = flipwatch.resume(project.out, spending_cap=1000)
    assert (calls[False, 0], calls[True, 0], summary.trials) == (15, 15, PLANNED)
    assert summary.arms[1].gate.reasons[0].message == "pr broke 1 case that main passes: c0"
    assert summary.cost == len(server.seen) == PLANNED + 20
