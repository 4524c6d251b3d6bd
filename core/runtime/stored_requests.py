"""Keeps a trial's requests in its fixtures, each as a delta of an earlier one, and reads them back."""

from collections.abc import Sequence

from flipwatch.core.model.trace import Fixture
from flipwatch.core.runtime.delta import apply_delta, common_ends, copied_characters, delta, seams

_MOST_TEXTS = 16  # kept whole in memory: one for each conversation that an agent holds at once
_SHORTEST_DELTA = 256


class RequestWriter:
    """Fills in the `request` of a list of fixtures, in their order."""

    def __init__(self) -> None:
        self.seams: list[str] = []
        self._latest: dict[int, str] = {}  # each conversation's last request, by its position
        self._position = 0
        self._check = False

    def write(self, fixture: Fixture, text: str) -> None:
        if fixture.check != self._check:  # so that the arm's fixtures and the checks' can be taken apart
            self._latest, self._check = {}, fixture.check
        fixture.request, fixture.base, fixture.size = [text], 0, len(text)
        if len(text) >= _SHORTEST_DELTA:
            if self._latest:
                self._write_delta(fixture, text)
            self._latest[self._position] = text
            if len(self._latest) > _MOST_TEXTS:
                del self._latest[next(iter(self._latest))]
        self._position += 1

    def _write_delta(self, fixture: Fixture, text: str) -> None:
        latest = self._latest
        base = next(reversed(latest))
        pieces = delta(latest[base], text)
        if len(latest) > 1 and copied_characters(pieces) < len(latest[base]):
            for other in sorted(latest, key=lambda each: sum(common_ends(latest[each], text)))[-2:]:
                if copied_characters(found := delta(latest[other], text)) > copied_characters(pieces):
                    base, pieces = other, found
        if copied := copied_characters(pieces):
            fixture.request, fixture.base = pieces, self._position - base
            self.seams += seams(text, pieces)
            if copied >= 0.98 * len(latest[base]):  # it continues that conversation
                del latest[base]


class RequestReader:
    """Gives the whole body of each request in a list of fixtures."""

    def __init__(self, fixtures: Sequence[Fixture]) -> None:
        self._fixtures = fixtures
        self._recent: dict[int, str] = {}

    def text(self, position: int) -> str:
        """Return "" for a version-1 fixture, which has no request."""
        chain, at = [], position
        while at not in self._recent:
            chain.append(fixture := self._fixtures[at])
            if not 0 < fixture.base <= at:
                break
            at -= fixture.base
        text = self._recent.get(at, "")
        for fixture in reversed(chain):
            text = apply_delta(text, fixture.request or [])
        self._recent.pop(position, None)
        self._recent[position] = text
        if len(self._recent) > _MOST_TEXTS:
            del self._recent[next(iter(self._recent))]
        return text
