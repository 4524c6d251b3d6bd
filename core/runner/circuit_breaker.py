"""Stops a run that would only waste money: after a lasting fault, or a long streak of errors."""

from collections import Counter

from flipwatch.core.harness.executor import TrialResult
from flipwatch.core.model.records import ErrorKind, Outcome
from flipwatch.core.runner.session import Session
from flipwatch.core.wording import one_line

LASTING_IN_A_ROW = 3  # one could be the case's own doing


class CircuitBreaker:
    """Counts each arm's errors in a row, and stops the session when they pass a limit."""

    def __init__(self, session: Session, longest_streak: int) -> None:
        self._session = session
        results = session.experiment.results
        self._longest_streak = longest_streak
        self._streaks: Counter[int] = Counter()
        self._lasting: dict[int, list[tuple[int, str]]] = {}
        self._graded_arms = set(results.trials["arm"][results.trials["outcome"] > Outcome.ERROR].tolist())

    def watch(self, result: TrialResult, *, again: bool) -> None:
        trial = result.trial
        if trial.outcome != Outcome.ERROR:
            self._graded_arms.add(trial.arm)
            self._streaks[trial.arm] = 0
            self._lasting.pop(trial.arm, None)
            return
        arm = self._session.design.arms[trial.arm].name
        last = f"The last error ({ErrorKind(trial.error).word}): {one_line(result.trace.error)}"
        # Cases that the server refuses for their own sake come together on a rerun.
        known_bad = again and trial.error == ErrorKind.REJECTED and trial.arm in self._graded_arms
        if result.remedy and not known_bad:
            remedies = self._lasting.setdefault(trial.arm, [])
            remedies.append((trial.case, f"Arm {arm}: {result.remedy}, then resume. {last}"))
            enough_cases = min(LASTING_IN_A_ROW, len(self._session.design.cases))
            if len(remedies) >= LASTING_IN_A_ROW and len(dict(remedies)) >= enough_cases:
                self._session.stop(remedies[-1][1])
        self._streaks[trial.arm] += not again  # trials that are known to break come together on a rerun
        if self._streaks[trial.arm] >= self._longest_streak:
            streak = f"Arm {arm} had {self._streaks[trial.arm]} errors in a row."
            self._session.stop(f"{streak} Fix the cause, then resume with --errors. {last}")

    def lasting_fault(self) -> str:
        """Return the remedy for an arm that had only lasting errors when the plan ran out, or ""."""
        return next(
            (remedies[-1][1] for arm, remedies in self._lasting.items() if arm not in self._graded_arms), ""
        )
