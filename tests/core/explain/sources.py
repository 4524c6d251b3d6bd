"""Simulated traces of a support agent, held in memory."""

from flipwatch.core.model.records import Outcome, Stage, Trial, Usage
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, Progress, Results
from flipwatch.core.model.trace import Attempt, CheckResult, Step, Trace


class MemorySource:
    """A source of one case. Give each arm's runs as (outcome, trace)."""

    def __init__(self, *arms, case=None, **design):
        names = [ArmInfo(name) for name in ("old", "new")[: len(arms)]]
        case = case or CaseInfo("refund-07", "refund", owner="payments team")
        runs = max(map(len, arms))
        self.results = Results(Design("support", names, [case], runs, **design), Progress(runs=runs))
        self.traces = {}
        for arm, own in enumerate(arms):
            for run, (outcome, trace) in enumerate(own, 1):
                self.add(Trial(arm, 0, run, outcome, seconds=2.5, cost=0.0031, input_tokens=900), trace)

    def add(self, trial, trace=None, stage=Stage.LIVE):
        self.results.stage(stage).add([trial])
        self.traces[trial.arm, trial.case, trial.run, stage] = trace

    def refresh(self):
        return False

    def trace(self, arm, case, run, stage=Stage.LIVE):
        return self.traces.get((arm, case, run, stage))

    def close(self):
        pass


def call(name, result="ok", **arguments):
    return [Step("tool_call", name=name, arguments=arguments), Step("tool_result", result, name)]


def ticket(refunds, greeting="Hello"):
    """The agent passes unless it pays out."""
    output = f"{greeting}, order 1182 " + ("has been refunded in full." if refunds else "has been escalated.")
    steps = [
        Step("system", " ".join(f"Rule {n}: follow section {n} of the policy." for n in range(1, 40))),
        Step("user", "My order 1182 came late. I want my money back."),
        Step(
            "assistant", f"{greeting}, let me look at that order.", seconds=0.8, usage=Usage(700, output=12)
        ),
        *call("get_order", '{"status": "delivered", "days_late": 1}', order=1182),
        *(call("refund", order=1182, amount=59) if refunds else call("escalate", order=1182)),
        Step("assistant", output),
    ]
    for step, number in zip(steps, (1, 1, 1, 1, 2, 2, 3, 3), strict=True):
        step.call = number
    verdict, reason = ("fail", "it promises a refund") if refunds else ("pass", "")
    check = CheckResult("policy", verdict, reason=reason, kind="judge", raw=f'{{"verdict": "{verdict}"}}')
    attempts = [Attempt(0.2, "rate_limit", "slow down", 429, 1.0), Attempt(1.3)]
    trace = Trace(steps[1].text, "no refund", output, steps, [check], attempts, log="agent started", calls=3)
    return Outcome.of(verdict), trace


def support():
    old = [ticket(False), ticket(True, "Hi"), ticket(False, "Good day"), ticket(True)]
    return MemorySource(old, [ticket(False)] * 4, judged=True, simulated=True)
