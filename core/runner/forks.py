"""Runs forks of one trial: a search for its deciding call, or a batch from one point."""

from collections.abc import Coroutine
from typing import Any

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.explain.fork_batch import DEFAULT_REPEAT
from flipwatch.core.explain.fork_search import Search, forks_of, keeps_erring, search_to_run
from flipwatch.core.explain.fork_target import find_target
from flipwatch.core.explain.steps import repeats, repeats_call
from flipwatch.core.harness.executor import Executor, TrialRequest, TrialResult
from flipwatch.core.model.forks import Fork, ForkRequest
from flipwatch.core.model.records import Flag, Stage
from flipwatch.core.model.trace import Replay
from flipwatch.core.runner.session import Session
from flipwatch.core.store.run_config import CODE
from flipwatch.core.suite.identity import unrelated_code
from flipwatch.core.suite.model import Suite
from flipwatch.core.wording import listed


class ForkWork:
    """The stage that runs forks. `done` and `total` count live calls."""

    def __init__(
        self, session: Session, suite: Suite, executor: Executor, request: ForkRequest, changed: list[str]
    ) -> None:
        """`suite` is as it is on disk now, and `changed` says how it differs from the one that ran."""
        self._session, self._executor, self._request = session, executor, request
        experiment, results = session.experiment, session.experiment.results
        target = self._target = find_target(experiment, request)
        arm, case, run, _ = target.at
        self._fixtures = experiment.fixtures(arm, case, run)
        if not self._fixtures:
            raise FlipwatchError(f"Run {run} of {request.case} has no recorded response to replay.")
        self._changes = _concerning(changed, suite, session.design.arms[arm].name, request.case)
        self._last_number = max(
            (f.number for f in results.forks if (f.arm, f.case) == (arm, case)), default=0
        )
        self._in_flight: list[int] = []
        self._finished: list[Fork] = []
        self._search: Search | None = None
        self._batch = 0
        self.concurrency = suite.settings.concurrency
        earlier = forks_of(results, target.at)
        if request.at is None:
            search = self._search = search_to_run(
                earlier, target.calls, target.other_runs(experiment), request.budget
            )
            if self._changes and search.next_point() is not None:
                raise FlipwatchError(
                    f"Since the experiment ran, {listed(self._changes)}, and a search needs the code that "
                    "failed. Undo that, run a new experiment, or test the change with --at."
                )
            self.done, self.total = search.live_calls, search.most_live_calls
        else:
            self._batch = max((fork.batch for fork in earlier), default=0) + 1
            self.done, self.total = 0, (request.repeat or DEFAULT_REPEAT) * (target.calls - request.at)

    def backoff_seconds(self) -> float:
        return self._executor.backoff_seconds()

    def next(self) -> Coroutine[Any, Any, None] | None:
        if self._search:
            point = self._search.next_point(self._in_flight)
        else:
            wanted = len(self._finished) + len(self._in_flight) < (self._request.repeat or DEFAULT_REPEAT)
            point = self._request.at if wanted and not keeps_erring(self._finished) else None
        if point is None:
            return None
        self._in_flight.append(point)
        return self._run(point)

    async def _run(self, point: int) -> None:
        session, replay = self._session, Replay("fork", self._fixtures, calls=point)
        try:
            result = await self._executor.run(TrialRequest(*self._target.at[:3], session.load, replay))
        finally:
            self._in_flight.remove(point)
        if result.capped:
            return
        session.budget.watch(result)
        fork = self._describe(point, result)
        result.trial.run, result.fixtures = fork.number, []  # a fork is never replayed itself
        with session.writer.together():
            session.save(Stage.FORK, result)
            session.writer.add_fork(fork)
        self._finished.append(fork)
        if search := self._search:
            self._search = Search([*search.forks, fork], search.calls, search.settings)
        self.done += fork.live_calls
        self.total = max(self.total, self.done)

    def _describe(self, point: int, result: TrialResult) -> Fork:
        target, trace = self._target, result.trace
        passed = target.avoided_by(result.trial.outcome, trace)
        live_calls, is_full = trace.calls - trace.replayed, point == target.calls
        strayed = bool(result.trial.flags & (Flag.INEXACT | Flag.DROPPED)) or (is_full and live_calls > 0)
        self._last_number += 1
        return Fork(
            *target.at[:3],
            number=self._last_number,
            replayed=point,
            calls=target.calls,
            passed=passed,
            live_calls=live_calls,
            strayed=strayed and passed is not None,  # an error cuts a replay short wherever it strikes
            repeated=is_full or repeats(trace, target.trace),
            same_first_call=repeats_call(trace, target.trace, point + 1),
            search=self._search.settings if self._search else None,
            batch=self._batch,
            changes=self._changes,
        )


def _concerning(changes: list[str], suite: Suite, arm: str, case: str) -> list[str]:
    """Leave out the changes to other arms and other cases."""
    others = tuple(f"{CODE}{file} " for file in unrelated_code(suite, arm))
    return [
        change
        for change in changes
        if change.startswith((f"arms.{arm}.", f"case {case!r} "))
        or not change.startswith(("arms.", "case ", "the list of arms", *others))
    ]
