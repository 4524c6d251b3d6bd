"""Each report format on small and large simulated experiments, and the trial view on long traces.

python -m benchmarks.reports
"""

import asyncio
import random
import time
from collections.abc import Callable
from statistics import median

import numpy as np

from flipwatch.core.model.records import Outcome, Stage
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, Progress, Results
from flipwatch.core.model.trace import Step, Trace
from flipwatch.core.reports import FORMATS, render
from flipwatch.core.summary import summarise
from flipwatch.tui.app import FlipwatchApp
from flipwatch.tui.screens.trace import case_screen

SHAPES = [(2, 50, 5), (2, 500, 100), (2, 5000, 100), (2, 100_000, 5)]  # arms, cases, runs
WORDS = [f"word{number}" for number in range(2000)]
REPEATS = 5


class Simulated:
    """Trials with every figure filled in. Each run has the same trace in every case."""

    def __init__(self, shape: tuple[int, int, int], traces: list[Trace]) -> None:
        arms, cases, runs = shape
        infos = [CaseInfo(f"case-{case:06}", f"family-{case % 12}") for case in range(cases)]
        design = Design("benchmark", [ArmInfo(f"arm-{arm}") for arm in range(arms)], infos, runs)
        self.results, self.traces = Results(design, Progress(runs=runs)), traces
        chance = np.random.default_rng(0)
        arm, case, run = np.indices(shape).reshape(3, -1)
        passes = chance.random(len(case)) < chance.beta(0.217, 0.076, cases)[case]
        passes[case == 0] = run[case == 0] % 2 == 0
        columns = {"arm": arm, "case": case, "run": run + 1}
        columns["outcome"] = np.where(passes, Outcome.PASS, Outcome.SEV3)
        columns |= {
            name: chance.random(len(case)) for name in ("cost", "seconds", "wait", "overhead", "finished")
        }
        columns |= {name: chance.integers(1, 5000, len(case)) for name in ("input_tokens", "output_tokens")}
        self.results.trials.add_columns(columns)

    def refresh(self) -> bool:
        return False

    def trace(self, arm: int, case: int, run: int, stage: Stage = Stage.LIVE) -> Trace:
        return self.traces[run % len(self.traces)]

    def close(self) -> None:
        pass


def agent_trace(seed: int, steps: int) -> Trace:
    """No two messages are worded alike, and one call in five differs from run to run."""
    chance, made = random.Random(seed), []
    for turn in range(steps // 4):
        tool, key = f"tool_{turn % 9}", turn if chance.random() < 0.8 else chance.random()
        user, assistant, result = (" ".join(chance.choices(WORDS, k=size)) for size in (30, 80, 200))
        made += [Step("user", user), Step("assistant", assistant)]
        made += [Step("tool_call", name=tool, arguments={"key": key}), Step("tool_result", result, tool)]
    return Trace(input="simulated", output=made[-3].text, steps=made)


def timed(work: Callable[..., object], *arguments: object) -> tuple[float, object]:
    start = time.process_time()
    result = work(*arguments)
    return time.process_time() - start, result


def time_formats() -> None:
    traces = [agent_trace(seed, 12) for seed in range(5)]
    print("CPU time of each format, as a ratio to the summary's, and its size")
    for shape in SHAPES:
        source = Simulated(shape, traces)
        base, summary = timed(summarise, source.results)
        print(f"{' × '.join(map('{:,}'.format, shape))}: summary {base * 1000:,.0f} ms")
        for format in FORMATS:
            seconds, report = timed(render, format, source, summary)
            print(
                f"  {format:6}{seconds * 1000:8,.0f} ms {seconds / base:6.2f}× {len(report) / 1000:10,.0f} kB"
            )


async def time_opening(label: str, traces: list[Trace]) -> None:
    """From asking for the screen until its rows are painted, and then for the slowest keys."""
    source = Simulated((1, 1, len(traces)), traces)
    async with FlipwatchApp(source).run_test(size=(140, 42)) as pilot:
        await pilot.pause(0.5)
        opening, unfolding = [], []
        for _ in range(REPEATS):
            start, screen = time.perf_counter(), case_screen(source, 0, 0, 1)
            await pilot.app.push_screen(screen)
            while not screen.view.rows:
                await asyncio.sleep(0.002)
            painted = asyncio.Event()
            screen.call_after_refresh(painted.set)
            await painted.wait()
            opening.append(time.perf_counter() - start)
            unfolding.append(timed(screen.view.action_fold_all)[0])
            await pilot.press("escape")
            await pilot.pause(0.3)
    print(
        f"{label}: opens in {median(opening) * 1000:.0f} ms; unfolds all in {median(unfolding) * 1000:.0f} ms"
    )


def main() -> None:
    time_formats()
    outputs = [Trace(output=" ".join(random.Random(seed).choices(WORDS, k=1_900_000))) for seed in range(2)]
    asyncio.run(time_opening("two 8-step traces", [agent_trace(seed, 8) for seed in range(5)]))
    asyncio.run(time_opening("two 500-step traces", [agent_trace(seed, 500) for seed in range(5)]))
    asyncio.run(time_opening("two 5,000-step traces", [agent_trace(seed, 5000) for seed in range(2)]))
    asyncio.run(time_opening("two 16 MB outputs", outputs))


if __name__ == "__main__":
    main()
