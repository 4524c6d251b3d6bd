"""What a trial's forks found, for the screen, the command line and the HTML page."""

import shlex
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from flipwatch.core.explain.fork_batch import CAVEAT, DEFAULT_REPEAT, batches
from flipwatch.core.explain.fork_search import USUAL_COST, ForkCount, Search, forks_of, search_to_run
from flipwatch.core.explain.fork_target import ForkTarget
from flipwatch.core.explain.rows import describe_difference
from flipwatch.core.explain.runs import TrialAt
from flipwatch.core.explain.steps import RESPONSE_KINDS, arguments_text, count_calls, numbered_steps
from flipwatch.core.model.forks import Fork, ForkRequest
from flipwatch.core.model.records import Stage
from flipwatch.core.model.results import Source
from flipwatch.core.model.trace import RequestDifference, Step, Trace
from flipwatch.core.wording import counted, money, one_line, printable, shell_path

_WIDTH = 400  # characters of one message or action
_MOST_SEEN = 4  # messages
_RARELY_FAILS = 0.85  # chance of a pass
_MOST_READ = 50  # passing forks' traces


class Point(NamedTuple):
    """A place to fork: after `replayed` calls, so just before the next."""

    replayed: int
    call: str  # the next call's number, or "end"
    chance: float | None  # of a pass, as the search now estimates it
    tally: ForkCount
    action: str  # what the model did next in the original


class Alternative(NamedTuple):
    """One thing that passing forks did at a call."""

    action: str
    forks: list[Fork]


class CallDetails(NamedTuple):
    """One call of the original, beside the forks that asked it again."""

    saw: list[str]
    did: str
    instead: list[Alternative]  # the commonest first


class ForkFindings:
    """One trial's forks, as they are stored at this moment."""

    def __init__(self, source: Source, target: ForkTarget) -> None:
        self.target, self._source = target, source
        self.forks = forks_of(source.results, target.at)
        self.search = Search.stored(source.results, target.at)
        self.verb = "avoid the sev-1" if target.is_sev1 else "pass"
        self.instead_title = f"Forks that {self.verb} did instead"
        design = source.results.design
        self.arm, self.case = design.arms[target.at.arm].name, design.cases[target.at.case].id
        self.name = f"{one_line(self.case, 60)}, arm {one_line(self.arm, 60)}, run {target.at.run}"
        self._calls = _by_call(target.trace)
        self.batches = batches(self.forks, self._other_runs) if any(one.batch for one in self.forks) else []

    @cached_property
    def _other_runs(self) -> tuple[int, int]:
        return self.target.other_runs(self._source)

    @property
    def sentence(self) -> str:
        return self.search.sentence(self.verb) if self.search else "No search has run."

    @property
    def deciding_call(self) -> int | None:
        return self.search.deciding_call if self.search else None

    def trace_of(self, fork: Fork) -> Trace:
        return self._source.trace(*fork_at(fork)) or Trace()

    @cached_property
    def difference(self) -> RequestDifference | None:
        """The first request that differed from its recording, where that ended the search."""
        proof = self.search and self.search.outside_proof
        return next(iter(self.trace_of(proof).differences), None) if proof else None

    def remarks(self) -> list[str]:
        """Return what a reader needs beside the sentence: the evidence for it, or the next step."""
        search = self.search
        if search is None:
            return []
        if search.status == "strayed":
            heading, *texts = describe_difference(self.difference) if self.difference else [""]
            return [
                *([f"First, {one_line(heading)}:"] if heading else ()),
                *(one_line(text, _WIDTH) for text in texts),
                "A tool or the agent's own code gave something else, or has been edited. If that text is "
                "harmless, list it under `volatile` in the suite and search again.",
            ]
        if search.outside_proof:
            failed = [check for check in self.target.trace.checks if check.verdict == "fail"]
            names = one_line(", ".join(check.name for check in failed), _WIDTH)
            if failed and all(check.kind == "judge" for check in failed):
                return [
                    f"The judge of “{names}” changed its verdict. `flipwatch rejudge` measures how often."
                ]
            return [f"A tool, or the check “{names}”, gave another result. `flipwatch control` tests those."]
        if search.status == "errors":
            return [f"The last error: {one_line(self.trace_of(search.forks[-1]).error, _WIDTH)}"]
        return []

    def next_step(self, path: Path | None = None) -> str:
        """Return the command that follows from the search's state, or ""."""
        search, file = self.search, shell_path(path) if path else "FILE"
        options = shlex.join(["--case", self.case, "--arm", self.arm, "--run", str(self.target.at.run)])
        command = printable(f"flipwatch fork {file} {options}")
        if search is None or search.status in ("unfinished", "errors"):
            return f"To go on: {command}"
        if search.status == "budget":
            return f"To go on: {command} --budget {2 * search.settings.budget}"
        if call := search.deciding_call:
            rare = search.posterior.sides(call)[0] > _RARELY_FAILS and call < search.calls
            hint = f"\nThe failure is rare from there. --at {call} provokes it." if rare else ""
            return f"To test a fix: {command} --at {call - 1}{hint}"
        return ""

    def batch_lines(self) -> list[str]:
        """Describe each batch of forks from a chosen point, oldest first."""
        lines = [" ".join([batch.sentence(self.verb), *batch.remarks()]) for batch in self.batches]
        return [*lines, CAVEAT] if lines else []

    def points(self) -> list[Point]:
        search, calls = self.search, self.target.calls
        curve = search.posterior.curve().round(2).tolist() if search and not search.outside_proof else None
        return [
            Point(
                replayed,
                str(replayed + 1) if replayed < calls else "end",
                curve[replayed] if curve else None,
                search.tally(replayed, replayed) if search else ForkCount(0, 0),
                _action(self._calls[replayed + 1]) if replayed < calls else "(a full replay)",
            )
            for replayed in range(calls + 1)
        ]

    def details(self, call: int) -> CallDetails:
        steps = self._calls[call]
        seen = [_message(step) for step in steps if step.kind not in RESPONSE_KINDS]
        if len(seen) > _MOST_SEEN:
            seen[: 1 - _MOST_SEEN] = [f"({len(seen) - _MOST_SEEN + 1:,} earlier messages)"]
        passing = [fork for fork in self.search.counted if fork.passed] if self.search else []
        forks = [fork for fork in passing if fork.replayed == call - 1][:_MOST_READ]
        answers = [(fork, _by_call(self.trace_of(fork))[call]) for fork in forks]
        return CallDetails(seen, _action(steps), _alternatives(steps, answers))

    def warning(self, request: ForkRequest) -> str | None:
        """Say what the request may cost and will run. None if it is for a search that has ended."""
        target, calls = self.target, self.target.calls
        if request.at is None:
            search = search_to_run(self.forks, calls, self._other_runs, request.budget)
            if search.next_point() is None:
                return None
            most = search.most_live_calls - search.live_calls
            usual = (
                f"usually makes {target.cost_of(USUAL_COST * calls)}, and "
                if most > USUAL_COST * calls
                else ""
            )
            text = (
                f"The trial made {counted(calls, 'call')}. A fork replays the first few and goes on live. "
                f"The search {usual}stops at {target.cost_of(most)}."
            )
        else:
            forks = request.repeat or DEFAULT_REPEAT
            cost = target.cost_of(forks * (calls - request.at))
            text = (
                f"{counted(forks, 'fork')} will replay {request.at} of its {counted(calls, 'response')} "
                f"and go on with the code as it is now: roughly {cost}."
            )
        if any(check.kind == "judge" for check in target.trace.checks):
            price = f" (about {money(target.trial.judge_cost)})" if target.trial.judge_cost > 0 else ""
            text += f" Each fork is also judged{price}."
        return f"{text} The agent's tools run again in every fork, with their side effects."


def findings_for_case(source: Source, arm: int, case: int) -> list[ForkFindings]:
    """Return the findings of each run that was forked."""
    results, found = source.results, []
    for run in sorted({fork.run for fork in results.forks if (fork.arm, fork.case) == (arm, case)}):
        trial, trace = results.trials.find(arm, case, run), source.trace(arm, case, run)
        if trial and trace:
            found.append(
                ForkFindings(source, ForkTarget(TrialAt(arm, case, run), trial, trace, count_calls(trace)))
            )
    return found


def fork_at(fork: Fork) -> TrialAt:
    return TrialAt(fork.arm, fork.case, fork.number, Stage.FORK)


def _by_call(trace: Trace) -> defaultdict[int, list[Step]]:
    calls = defaultdict(list)
    for step in numbered_steps(trace):
        calls[step.call].append(step)
    return calls


def _message(step: Step) -> str:
    source = f"{step.name or 'a tool'} returned" if step.kind == "tool_result" else step.kind
    return one_line(f"{source}: {step.text[: 4 * _WIDTH]}", _WIDTH)


def _tools(steps: list[Step]) -> tuple[str, ...]:
    return tuple(sorted(step.name for step in steps if step.kind == "tool_call"))


def _action(steps: list[Step]) -> str:
    """Describe a response by its tool calls, whatever their order, or else by what it said."""
    calls = sorted(f"{step.name} {arguments_text(step)}" for step in steps if step.kind == "tool_call")
    said = " ".join(step.text[: 4 * _WIDTH] for step in steps if step.kind == "assistant")
    return one_line(" + ".join(calls) or (f"says: {said}" if said else "(no response)"), _WIDTH)


def _alternatives(original: list[Step], answers: list[tuple[Fork, list[Step]]]) -> list[Alternative]:
    """Group by action. Actions that occur once are put together if they use the same tools, or none."""
    exact = defaultdict(list)
    for fork, steps in answers:
        exact[_tools(steps), _action(steps)].append(fork)
    groups: defaultdict[object, list[tuple[str, list[Fork]]]] = defaultdict(list)
    did = _action(original)
    for (tools, action), forks in exact.items():
        if action == did:
            groups[action].append(("the same", forks))
        else:
            groups[action if len(forks) > 1 else tools].append((action, forks))
    found = [
        Alternative(
            f"{group[0][0]} (or the like)" if len(group) > 1 else group[0][0],
            [fork for _, forks in group for fork in forks],
        )
        for group in groups.values()
    ]
    return sorted(found, key=lambda alternative: -len(alternative.forks))
