"""How often the drill-down stars or blames the wrong thing: `python -m benchmarks.stars`.

Every run is simulated. It calls each of six irrelevant tools, or not, on the toss of a coin.
"""

import random
from collections.abc import Callable, Iterator
from typing import Any

from flipwatch.core.explain.case import Explanation, explain_case
from flipwatch.core.model.records import Outcome, Stage, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, Results
from flipwatch.core.model.trace import CheckResult, Step, Trace

RunMaker = Callable[[random.Random, bool], tuple[list[Step], str]]  # steps, and the kind of check


class OneCase:
    """A source of one case's runs, held in memory."""

    def __init__(self, traces: list[Trace]) -> None:
        self.results = Results(Design("simulated", [ArmInfo("a")], [CaseInfo("c")], len(traces), judged=True))
        self._traces = traces
        outcomes = (Outcome.of(trace.checks[0].verdict or "fail") for trace in traces)
        self.results.trials.add(Trial(0, 0, run, outcome) for run, outcome in enumerate(outcomes, 1))

    def refresh(self) -> bool:
        return False

    def trace(self, arm: int, case: int, run: int, stage: Stage = Stage.LIVE) -> Trace:
        return self._traces[run - 1]

    def close(self) -> None:
        pass


def _use(tool: str, result: str = "ok", **arguments: Any) -> list[Step]:
    return [Step("tool_call", name=tool, arguments=arguments), Step("tool_result", result, tool)]


def _irrelevant(rng: random.Random) -> list[Step]:
    return [step for tool in "abcdef" if rng.random() < 0.5 for step in _use(tool)]


def coin_judge(rng: random.Random, passes: bool) -> tuple[list[Step], str]:
    return _irrelevant(rng) + _use("weather", rng.choice(["sun", "rain"])), "judge"


def wrong_tool(rng: random.Random, passes: bool) -> tuple[list[Step], str]:
    return _irrelevant(rng) + ([] if passes else _use("cancel")), "judge"


def late_fault(rng: random.Random, passes: bool) -> tuple[list[Step], str]:
    return _irrelevant(rng) + _use("stock", "5 left" if passes else "unavailable", item=7), "contains"


def explanations(make: RunMaker, runs: int, cases: int) -> Iterator[Explanation]:
    """Yield the summaries of flipping cases in which each run passes on the toss of a coin."""
    rng = random.Random(runs)
    for _ in range(cases):
        while len(set(verdicts := [rng.random() < 0.5 for _ in range(runs)])) == 1:
            pass
        traces = []
        for run, passes in enumerate(verdicts):
            (steps, kind), output = make(rng, passes), f"wording {run}"
            check = CheckResult("check", "pass" if passes else "fail", kind=kind)
            traces.append(Trace(output=output, steps=[*steps, Step("assistant", output)], checks=[check]))
        yield explain_case(OneCase(traces), 0, 0)


def main(cases: int = 1000) -> None:
    print("| What decides | Runs | Irrelevant star | Right star | Agent blamed | Harness blamed |")
    print("|---|---|---|---|---|---|")
    for make in (coin_judge, wrong_tool, late_fault):
        for runs in (4, 8, 20):
            marks = [
                (
                    any(star.feature.name not in ("cancel", "stock") for star in found.stars),
                    any(star.feature.name in ("cancel", "stock") for star in found.stars),
                    "agent" in found.causes,
                    "harness" in found.causes,
                )
                for found in explanations(make, runs, cases)
            ]
            shares = " | ".join(f"{sum(column) / cases:.1%}" for column in zip(*marks, strict=True))
            print(f"| {make.__name__.replace('_', ' ')} | {runs} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
