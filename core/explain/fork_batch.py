"""Forks from one chosen point, compared with the unchanged forks from there: the test of a fix."""

from collections.abc import Sequence
from typing import NamedTuple

from flipwatch.core.explain.fork_search import ForkCount
from flipwatch.core.model.forks import Fork
from flipwatch.core.stats.significance import fisher_exact
from flipwatch.core.wording import counted, listed, one_line, p_value

DEFAULT_REPEAT = 20
CAVEAT = "This tests that one situation, not the suite."
_ALPHA = 0.05


class Batch(NamedTuple):
    """The forks of one request with `at`."""

    forks: list[Fork]
    unchanged: ForkCount  # forks from the same point, with the code that the experiment ran

    @property
    def replayed(self) -> int:
        return self.forks[0].replayed

    @property
    def tally(self) -> ForkCount:
        return ForkCount.of(self.forks)

    @property
    def p(self) -> float | None:
        """Fisher's two-sided test against the unchanged forks."""
        return (
            fisher_exact(*self.tally, *self.unchanged) if self.tally.forks and self.unchanged.forks else None
        )

    def sentence(self, verb: str = "pass") -> str:
        """`verb` is what a fork does when it avoids the failure."""
        now, before, p = self.tally, self.unchanged, self.p
        text = f"With {counted(self.replayed, 'response')} replayed, {now} forks {verb}"
        if p is not None:
            gained = now.passed * before.forks > before.passed * now.forks
            finding = "no clear difference" if p > _ALPHA else "better" if gained else "worse"
            text += f" now, against {before} unchanged: {finding} ({p_value(p)})"
        errors = len(self.forks) - now.forks
        return f"{text}. {errors:,} more ended in an error." if errors else f"{text}."

    def remarks(self) -> list[str]:
        """Say what was changed, and what the comparison lacks."""
        changes, strayed = self.forks[0].changes, sum(fork.strayed for fork in self.forks)
        remarks = [f"Since the experiment ran, {one_line(listed(changes), 400)}."] if changes else []
        if strayed:
            remarks.append(f"In {counted(strayed, 'fork')}, a replayed request differed from its recording.")
        if not remarks:
            remarks.append("No change to the suite or its code was seen.")
        elif not self.unchanged.forks:
            remarks.append("No unchanged fork starts there. For a comparison, run this without the edit too.")
        return remarks


def batches(forks: Sequence[Fork], other_runs: tuple[int, int]) -> list[Batch]:
    """Return a trial's batches, oldest first. The case's other runs are unchanged forks at 0."""
    by_number: dict[int, list[Fork]] = {}
    for fork in forks:
        by_number.setdefault(fork.batch, []).append(fork)
    unchanged = [fork for fork in by_number.pop(0, []) if not fork.strayed]
    for own in by_number.values():
        # An edit that the digests miss, as to a prompt file, shows in the requests.
        if not own[0].changes and not all(fork.strayed for fork in own):
            unchanged += own
    found = []
    for number, own in by_number.items():
        point = own[0].replayed
        # Later forks are a baseline only for a known edit. For another batch they may be the edit.
        usable = (fork for fork in unchanged if fork.batch < number or own[0].changes)
        passed, count = ForkCount.of([fork for fork in usable if fork.replayed == point])
        if point == 0:
            passed, count = passed + other_runs[0], count + sum(other_runs)
        found.append(Batch(own, ForkCount(passed, count)))
    return found
