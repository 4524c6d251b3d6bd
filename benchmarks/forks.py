"""How often the fork search is right, and what it costs: `python -m benchmarks.forks [--runner]`.

The agents are simulated. By default each fork's verdict is drawn directly and given to the search, with 8
forks in flight on a simulated clock. With `--runner`, a real agent makes every call through the recorder.
"""

import argparse
import heapq
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import flipwatch
from flipwatch.core.explain.fork_search import Search, search_to_run
from flipwatch.core.model.forks import Fork

IN_FLIGHT, OTHER_RUNS = 8, 8
SWEEP_FORKS = 16  # at every call, for the method that the cost is compared with

AGENT = """
import json, os, urllib.request

def answer(chances, trial):
    messages = [{"role": "user", "content": chances}]
    for _ in json.loads(chances)[1:]:
        body = json.dumps({"model": "sim", "messages": messages, "user": str(trial.run)}).encode()
        with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
            messages += [json.load(reply)["choices"][0]["message"], {"role": "user", "content": "Go on."}]
    return messages[-2]["content"]
"""
# Run 1 fails, and its responses are marked, so the model can see how many of them a fork has replayed.
MODEL = """
import json, random
from pathlib import Path
import httpx

async def serve(request):
    body = json.loads(request.content)
    chances, said = json.loads(body["messages"][0]["content"]), body["messages"][1::2]
    original = body["user"] == "1" and not Path(__file__).with_name("forking").exists()
    text = "original" if original else "new"
    if len(said) + 2 == len(chances) and not original:
        text = "yes" if random.random() < chances[sum(one["content"] == "original" for one in said)] else "no"
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return httpx.Response(200, json={"choices": [choice]})
"""
SUITE = f"""
cases = "cases.jsonl"
repeat = {OTHER_RUNS + 1}
concurrency = {IN_FLIGHT}
arms.agent = {{ kind = "python", function = "agent:answer", upstream = "simulated:model:serve" }}
checks = [{{ kind = "equals", value = "yes" }}]
"""


class Row(NamedTuple):
    """How the chance of a pass falls: through `levels`, at one call each. With one level, it slides to 0."""

    levels: tuple[float, ...]

    def __str__(self) -> str:
        return (
            " falls to ".join(map(str, self.levels)) if self.levels[1:] else f"{self.levels[0]} slides to 0"
        )

    def draw(self, calls: int, rng: np.random.Generator) -> tuple[list[float], set[int]]:
        """Return the chance of a pass for each number of calls replayed, and the calls that decide."""
        points = np.arange(calls + 1)
        if not self.levels[1:]:
            return (self.levels[0] * (1 - points / calls)).tolist(), set()
        deciding = np.sort(rng.choice(calls, len(self.levels) - 1, replace=False)) + 1
        chances = np.array(self.levels)[np.searchsorted(deciding, points, "right")] * (points < calls)
        return chances.tolist(), set(deciding.tolist())


ROWS = [Row(levels) for levels in ((0.5, 0), (0.3, 0), (0.9, 0), (0.8, 0.15), (0.6, 0.2), (0.6,))]
TWO_CALLS = Row((0.98, 0.4, 0))  # a rare failure: one call sets it up, and a later one commits it


class Result(NamedTuple):
    """Shares of some searches, and their mean cost in whole trials."""

    right: float
    wrong: float
    cost: float


def simulated_search(chances: list[float], rng: np.random.Generator) -> Search:
    calls, passes = len(chances) - 1, int(rng.binomial(OTHER_RUNS, chances[0]))
    search = search_to_run([], calls, (passes, OTHER_RUNS - passes), None)
    in_flight: list[tuple[float, int]] = []
    now = 0.0
    while True:
        while len(in_flight) < IN_FLIGHT and (at := search.next_point([k for _, k in in_flight])) is not None:
            heapq.heappush(in_flight, (now + (1.1 * calls - at) * rng.uniform(0.7, 1.3), at))
        if not in_flight:
            return search
        now, at = heapq.heappop(in_flight)
        fork = Fork(0, 0, 1, len(search.forks) + 1, at, calls, bool(rng.random() < chances[at]), calls - at)
        fork.repeated, fork.search = at == calls, search.settings
        search = Search([*search.forks, fork], calls, search.settings)


def real_searches(curves: list[list[float]]) -> Iterator[tuple[int | None, int]]:
    """Yield the call that each search names, and its live calls."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases = (json.dumps({"id": f"c{at}", "input": json.dumps(curve)}) for at, curve in enumerate(curves))
        files = {"agent.py": AGENT, "model.py": MODEL, "suite.toml": SUITE, "cases.jsonl": "\n".join(cases)}
        for file, text in files.items():
            (folder / file).write_text(text)
        flipwatch.run(folder / "suite.toml", out=folder / "out.flipwatch")
        (folder / "forking").touch()
        for at in range(len(curves)):
            report = flipwatch.fork(folder / "out.flipwatch", case=f"c{at}", run=1)
            yield report.deciding_call, report.live_calls


def measure(row: Row, calls: int, searches: int, *, runner: bool = False, seed: int = 0) -> Result:
    rng = np.random.default_rng([seed, calls, *(round(100 * level) for level in row.levels)])
    curves, answers = zip(*(row.draw(calls, rng) for _ in range(searches)), strict=True)
    simulated = (simulated_search(curve, rng) for curve in curves)
    found = (
        real_searches(list(curves)) if runner else ((one.deciding_call, one.live_calls) for one in simulated)
    )
    marks = [
        (named in (deciding or {None}), named not in (None, *deciding), live_calls / calls)
        for (named, live_calls), deciding in zip(found, answers, strict=True)
    ]
    return Result(*np.mean(marks, 0).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runner", action="store_true")
    parser.add_argument("--searches", type=int, help="for each row; default 400, or 8 with --runner")
    options = parser.parse_args()
    searches = options.searches or (8 if options.runner else 400)
    print("| Calls | The chance of a pass | Right | Wrong | Cost in whole trials |\n|---|---|---|---|---|")
    spent = sweep = 0.0
    for calls in (12, 30):
        for row in [*ROWS, TWO_CALLS]:
            right, wrong, cost = measure(row, calls, searches, runner=options.runner)
            print(f"| {calls} | {row} | {right:.1%} | {wrong:.1%} | {cost:.1f} |", flush=True)
            spent, sweep = spent + cost, sweep + SWEEP_FORKS * (calls + 1) / 2
    print(f"\nOver all rows: {spent / sweep:.1%} of the cost of {SWEEP_FORKS} forks at every call.")


if __name__ == "__main__":
    main()
