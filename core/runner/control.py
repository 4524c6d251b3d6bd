"""The control: the same harness, run over fixtures."""

from collections.abc import Coroutine
from typing import Any

from flipwatch.core.errors import FlipwatchError
from flipwatch.core.harness.executor import Executor, TrialRequest
from flipwatch.core.model.records import Stage
from flipwatch.core.model.trace import Replay
from flipwatch.core.runner.recordings import Recording, Recordings, bypassing_arms
from flipwatch.core.runner.session import Session
from flipwatch.core.suite.model import Suite

_HOW_TO_INCLUDE = "Give it an `upstream`, or `offline = true` if it calls no model."


def replayable_arms(suite: Suite) -> list[int]:
    """Return the arms that can run with no live call."""
    arms = [place for place, arm in enumerate(suite.arms.values()) if arm.replayable]
    if not arms:
        raise FlipwatchError(f"No arm's model calls were recorded, so there is no control. {_HOW_TO_INCLUDE}")
    return arms


def bypass_note(arm: str) -> str:
    return (
        f"No call of {arm} has come through the recorder, so it has no trace and no control. "
        "Let its SDK take the base URL from the environment."
    )


class Control:
    """Hands out one replay for each recorded trial."""

    def __init__(
        self, session: Session, suite: Suite, executor: Executor, recordings: Recordings, latencies: bool
    ):
        if not recordings.count and (bypassing := bypassing_arms(session.experiment.results)):
            raise FlipwatchError(bypass_note(session.design.arms[min(bypassing)].name))
        if not recordings.count:
            raise FlipwatchError(
                "No finished trial has recorded responses yet, so there is nothing to replay."
            )
        self.concurrency = suite.settings.concurrency
        self.done, self.total = 0, recordings.count
        self._session, self._executor = session, executor
        self._recordings, self._latencies = recordings.each, latencies
        session.writer.clear(Stage.CONTROL)
        if recordings.unrecorded:
            session.note(
                f"The control leaves out {recordings.unrecorded:,} of the trials: none of their calls came "
                "through the recorder, so a replay could call a live model."
            )
        for (name, arm), info in zip(suite.arms.items(), session.design.arms, strict=True):
            if not (arm.replayable or info.stored):
                session.note(
                    f"The control leaves out {name}, whose model calls are not recorded. {_HOW_TO_INCLUDE}"
                )

    def backoff_seconds(self) -> float:
        return 0.0

    def next(self) -> Coroutine[Any, Any, None] | None:
        recording = next(self._recordings, None)
        return self._replay(recording) if recording else None

    async def _replay(self, recording: Recording) -> None:
        request = TrialRequest(
            *recording.cell,
            self._session.load,
            Replay("control", recording.fixtures, outcome=recording.outcome, latencies=self._latencies),
        )
        self._session.save(Stage.CONTROL, await self._executor.run(request))
        self.done += 1
