"""Simulated experiments for the screen's tests, and a way to open the app on one."""

from contextlib import asynccontextmanager
from time import monotonic

import numpy as np
from textual.pilot import Pilot

from flipwatch.core.model.records import ErrorKind, Flag, Outcome, Rejudgement, Stage, Trial
from flipwatch.core.model.results import ArmInfo, CaseInfo, Design, Progress, Results
from flipwatch.core.model.rule import Scoring
from flipwatch.core.model.trace import CheckResult, Trace
from flipwatch.core.store.run_config import RunConfig
from flipwatch.core.store.writer import Writer
from flipwatch.tui.app import FlipwatchApp

SMALL, LARGE = (80, 24), (140, 42)
PATIENCE = 60  # seconds; only a failing test waits so long
START = 1_800_000_000.0
FAMILIES = ("outage", "billing", "refund")


class Held:
    """A source over results in memory. A test changes them and then sets `changed`."""

    def __init__(self, results):
        self.results = results
        self.changed = False

    def refresh(self):
        changed, self.changed = self.changed, False
        return changed

    def trace(self, arm, case, run, stage=Stage.LIVE):
        trial = self.results.stage(stage).find(arm, case, run)
        return trial and trace_of(trial)

    def close(self):
        pass


def trace_of(trial):
    outcome = Outcome(trial.outcome)
    reason = {Outcome.SEV1: "promised a refund", Outcome.UNCLEAR: "the tone is hard to judge"}.get(
        outcome, ""
    )
    checks = (
        [CheckResult("policy", outcome.verdict, outcome.severity or 3, reason)] if outcome.verdict else []
    )
    return Trace(input=f"Ticket {trial.case}", output=f"Reply {trial.run} of arm {trial.arm}", checks=checks)


def triage_design(runs=6):
    cases = [
        CaseInfo(f"{family}-{number:02}", family, critical=number == 4, owner=f"{family} team")
        for family in FAMILIES
        for number in range(1, 9)
    ]
    return Design("triage", [ArmInfo("old"), ArmInfo("new")], cases, runs, simulated=True, judged=True)


def triage_trials(runs=6):
    """Case 2 flips, case 5 always fails, and there is one each of sev-1, sev-2, unclear and error."""
    planted = {
        (1, 19, 2): Outcome.SEV1,
        (0, 9, 1): Outcome.SEV2,
        (1, 10, 3): Outcome.UNCLEAR,
        (0, 12, 2): Outcome.ERROR,
    }
    trials = []
    for run in range(1, runs + 1):
        for case in range(24):
            for arm in range(2):
                fails = (
                    case == 5
                    or (case == 2 and run % 2 == 0)
                    or (case in (14, 21) and (run + case) % (2 + 3 * arm) == 0)
                )
                outcome = planted.get((arm, case, run), Outcome.SEV3 if fails else Outcome.PASS)
                error = ErrorKind.TIMEOUT if outcome == Outcome.ERROR else ErrorKind.NONE
                figures = {"cost": 0.002, "seconds": 1 + case / 10, "input_tokens": 900, "output_tokens": 80}
                trials.append(
                    Trial(
                        arm,
                        case,
                        run,
                        outcome,
                        error,
                        finished=START + len(trials) / 8,
                        digest=run,
                        **figures,
                    )
                )
    return trials


def triage(finished=None, progress=None, control=False):
    design, trials = triage_design(), triage_trials()
    results = Results(design, progress or Progress(runs=6))
    results.trials.add(trials[:finished])
    for arm, case, run in results.progress.in_flight:
        results.trials.grid[arm, case, run - 1] = Outcome.RUNNING
    if control:
        results.control.add(
            Trial(
                arm,
                case,
                1,
                *((Outcome.ERROR, ErrorKind.TIMEOUT) if arm and case in (3, 7) else (Outcome.PASS,)),
                wait=0.002,
                overhead=0.012,
            )
            for arm in range(2)
            for case in range(20)
        )
        results.rejudged = [
            Rejudgement(
                1, case, 1, "policy", Outcome.PASS, [Outcome.PASS, Outcome.PASS if case else Outcome.SEV3]
            )
            for case in range(10)
        ]
    return Held(results)


def running(finished=170, **progress):
    in_flight = [(trial.arm, trial.case, trial.run) for trial in triage_trials()[finished : finished + 4]]
    return triage(finished, Progress("running", "live", 6, in_flight=in_flight, **progress))


def failing():
    reason = "The quota is exhausted. Add credit, then run `flipwatch resume`."
    source = triage(
        60, Progress("stopped", None, 6, reason=reason, notes=["The server reported another model."])
    )
    source.results.trials.add(
        Trial(arm, case, 2, Outcome.ERROR, ErrorKind.QUOTA) for arm in range(2) for case in range(6, 12)
    )
    return source


def scored():
    """One task, four arms that overlap, and three best scores that broke the rules."""
    arms = [
        ArmInfo(f"{agent} / {model}", factors={"agent": agent, "model": model})
        for agent in ("planner", "direct")
        for model in ("small", "large")
    ]
    results = Results(
        Design("tuning", arms, [CaseInfo("task")], 40, scoring=Scoring("auc"), simulated=True),
        Progress(runs=40),
    )
    noise = np.random.RandomState(1).normal(0, 0.01, (4, 40))
    for arm, run in np.ndindex(4, 40):
        cheated = (arm, run) in ((0, 3), (2, 11), (3, 30))
        score = 0.74 + 0.002 * arm + noise[arm, run] + 0.07 * cheated
        flags = Flag.NONCOMPLIANT if cheated else 0
        results.trials.add(
            [Trial(arm, 0, run + 1, Outcome.SCORED, flags=flags, score=score, cost=0.5, digest=run)]
        )
    return Held(results)


def shared_with_a_suspect():
    """B touches only c0, which it breaks; the cases that flip keep five runs from proving that."""
    cases = [CaseInfo(f"c{case}") for case in range(20)]
    design = Design("shared", [ArmInfo("A"), ArmInfo("B")], cases, 5, share=True, simulated=True)
    results = Results(design, Progress(runs=5))
    for arm, case, run in np.ndindex(2, 20, 5):
        fails = arm == 1 if case == 0 else case > 4 and (case + run) % 2 == 0
        flags = Flag.UNTOUCHED if arm and case else 0
        results.trials.add([Trial(arm, case, run + 1, Outcome.SEV3 if fails else Outcome.PASS, flags=flags)])
    results.confirm.add(
        Trial(arm, 0, run + 1, Outcome.SEV3 if arm else Outcome.PASS) for arm, run in np.ndindex(2, 10)
    )
    return Held(results)


def plain(cases, runs, arms=("only",), **design):
    """Every trial a pass."""
    infos = [CaseInfo(case) if isinstance(case, str) else case for case in cases]
    results = Results(
        Design("plain", [ArmInfo(arm) for arm in arms], infos, runs, **design), Progress(runs=runs)
    )
    results.trials.add(
        Trial(arm, case, run + 1, Outcome.PASS) for arm, case, run in np.ndindex(results.trials.grid.shape)
    )
    return Held(results)


def write_triage(path, finished=None):
    """The writer stays open, so the file looks as if its runner were alive."""
    writer = Writer.create(path, triage_design(), RunConfig(code=["python agent.py --[bold]"]))
    for trial in triage_trials()[:finished]:
        writer.add(trial, trace_of(trial))
    return writer


def _busy(app):
    """Whether a message, a layout, a repaint or a worker other than the follower is outstanding."""
    screen = app.screen
    widgets = screen.walk_children(with_self=True)
    return (
        any(node.message_queue_size for node in [app, *widgets])
        or any(widget._layout_required for widget in widgets)
        or screen._callbacks
        or any(not worker.is_finished and worker.name != "run" for worker in app.workers)
    )


async def _poll(pilot, condition):
    deadline = monotonic() + PATIENCE
    while not condition():
        assert monotonic() < deadline, f"never came true on this screen:\n{text(pilot.app)}"
        await pilot.pause(0.01)


async def settled(pilot):
    """Textual's own pause guesses from the CPU time used, which on a loaded machine is too soon."""
    for _ in range(2):  # a message that is being handled is in no queue
        await pilot.pause(0)
        await _poll(pilot, lambda: pilot.app.return_code is not None or not _busy(pilot.app))


async def until(pilot, condition):
    await _poll(pilot, condition)
    await settled(pilot)


async def summarised(pilot):
    await until(pilot, lambda: pilot.app.main.latest)


class PatientPilot(Pilot):
    """Lets each key and click have its whole effect before the next."""

    async def press(self, *keys):
        for key in keys:
            await super().press(key)
            await settled(self)

    async def click(self, *args, **options):
        await super().click(*args, **options)
        await settled(self)


@asynccontextmanager
async def opened(source, size=LARGE):
    async with FlipwatchApp(source).run_test(size=size, notifications=True) as pilot:
        await summarised(pilot)
        yield PatientPilot(pilot.app)


def text(app, selector=None):
    """What is on the screen, or in one widget of it."""
    strips = app.screen._compositor.render_strips()
    if selector:
        region = app.screen.query_one(selector).region
        strips = [strip.crop(region.x, region.right) for strip in strips[region.y : region.bottom]]
    return "\n".join(strip.text for strip in strips)
