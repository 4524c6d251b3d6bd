"""Decides, call by call, whether a response comes from the provider or from a recording, and from which."""

import re
from collections.abc import Iterator, Sequence
from math import inf

from msgspec import structs

from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trace import ABANDONED, Fixture, Replay, RequestDifference
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.providers.wire import is_model_call
from flipwatch.core.runtime.differences import ChangedValue, Distance, RequestComparer, excerpt, json_changes
from flipwatch.core.runtime.sent_request import SentRequest
from flipwatch.core.runtime.stored_requests import RequestReader
from flipwatch.core.secrets import Secrets

_SIZE_SLACK = 64  # characters by which times and ids may change a request's length
_MOST_CANDIDATES = 256
_MOST_COMPARED = 250_000  # changed characters, over all of one request's candidates


class ResponseSource:
    """Gives out the fixtures of one `Replay`, each once, and notes where the requests strayed from them."""

    def __init__(self, replay: Replay, secrets: Secrets) -> None:
        self.mode = replay.mode
        self.differences: list[RequestDifference] = []
        self.missing: list[SentRequest] = []
        self._secrets = secrets
        self._fixtures = fixtures = _with_call_numbers(replay.fixtures)
        self._requests = RequestReader(fixtures)
        self._unused = dict(enumerate(fixtures))
        self._served: dict[str, Fixture] = {}  # by the digest of the request that was sent
        # A fork's fixtures from here on serve only to recognise the calls that are to be live.
        later = (place for place, fixture in enumerate(fixtures) if fixture.call > replay.calls)
        self._end = next(later, len(fixtures)) if replay.mode == "fork" else len(fixtures)

    def choose(self, request: SentRequest, volatile: Sequence[str]) -> Fixture | None:
        """Return the fixture that answers a request, or None if the call is to be live.

        Raise a TrialError if there is no fixture and no live call is allowed.
        """
        comparer = RequestComparer(self._secrets, volatile)
        if self.mode == "regrade" and request.check:
            for at, old in self._unused.items():  # version 1 kept only the digest
                if old.request is None and old.exact == request.exact and old.status == 200:
                    return self._unused.pop(at)
        if self.mode == "shared" or (self.mode == "regrade" and request.check):
            return self._identical(request, comparer, search=bool(volatile))
        if self.mode == "fork" and (request.check or next(iter(self._unused), inf) >= self._end):
            return None
        place, distance = self._closest(request, comparer)
        if (place is None or distance.characters) and self.mode != "fork" and request.exact in self._served:
            return self._served[request.exact]  # the agent is trying a call again
        if place is None:
            if self.mode == "fork":
                return None
            raise self.no_fixture(request)
        fixture = self._unused.pop(place)
        if place >= self._end or (
            self.mode == "fork" and distance.characters and fixture.status == ABANDONED
        ):
            return None
        if distance.characters:
            self.differences.append(excerpt(fixture.call, distance.first))
        self._served[request.exact] = fixture
        return fixture

    def no_fixture(self, request: SentRequest) -> TrialError:
        """Note a request that cannot be answered, and return the error for its sender."""
        self.missing.append(request)
        return TrialError(
            ErrorKind.REJECTED, "This request has no fixture, and a replay makes no live call.", 400
        )

    def dropped(self) -> list[Fixture]:
        """Return the recorded calls that should have been made again, and were not."""
        if self.mode == "shared":
            return []
        return [
            fixture
            for place, fixture in self._unused.items()
            if place < self._end and fixture.status != ABANDONED and self._is_awaited(fixture)
        ]

    def _is_awaited(self, fixture: Fixture) -> bool:
        if self.mode == "control":
            return bool(fixture.call) or is_model_call(fixture.path)
        # Version 1 did not say which calls were a judge's, and a regrade need not repeat those.
        return bool(fixture.call) and (self.mode == "fork" or fixture.request is not None)

    def _identical(self, request: SentRequest, comparer: RequestComparer, *, search: bool) -> Fixture | None:
        """Take a response to the same request, bar keys and `volatile` text."""
        candidates = [
            (place, fixture)
            for place, fixture in self._unused.items()
            if fixture.draw and is_same_call(fixture, request.route, request.role, check=request.check)
        ]
        found = next((fixture for _, fixture in candidates if fixture.exact == request.exact), None)
        if not found:
            size = len(request.body.decode(errors="replace"))
            candidates.sort(key=lambda pair: abs(pair[1].size - size) // _SIZE_SLACK)
            # Without `volatile`, only a key in the body can have changed the digest.
            for place, fixture in candidates[: _MOST_CANDIDATES if search else 1]:
                if not any(comparer.relevant(self._changes(place, request))):
                    found = fixture
                    break
        if found:  # the recordings of several arms may each hold it
            self._unused = {place: each for place, each in self._unused.items() if each.draw != found.draw}
        return found

    def _closest(self, request: SentRequest, comparer: RequestComparer) -> tuple[int | None, Distance]:
        own = {}
        for place, fixture in self._unused.items():
            if fixture.request is None or (fixture.check, fixture.role) == (request.check, request.role):
                if fixture.exact == request.exact:
                    return place, Distance()
                own[place] = fixture
        endpoint = _endpoint(request.path)
        places = [place for place, each in own.items() if request.service or _endpoint(each.path) == endpoint]
        if places and own[places[0]].request is None:
            unknown = "the body, of which a version-1 fixture keeps only a digest"
            return places[0], Distance(1, 0, ChangedValue(unknown, own[places[0]].asked, ""))
        return self._nearest(places, request, comparer) if places else (None, Distance())

    def _nearest(
        self, places: list[int], request: SentRequest, comparer: RequestComparer
    ) -> tuple[int, Distance]:
        """Compare those nearest in length first, and stop where the rest cannot be closer."""
        size = len(request.body.decode(errors="replace"))
        (best_gap, best), *others = sorted(
            (abs(self._fixtures[place].size - size), place) for place in places
        )
        closest = comparer.distance(self._changes(best, request), inf)
        counted = closest.characters
        for gap, place in others[:_MOST_CANDIDATES]:
            # Where all differ widely, look on only for one that differs in nothing but times and ids.
            limit = closest.characters if counted < _MOST_COMPARED else 0
            if gap > best_gap + 2 * limit + _SIZE_SLACK:
                break
            distance = comparer.distance(self._changes(place, request), limit)
            counted += distance.characters
            if distance.characters <= limit and (distance[:2], place) < (closest[:2], best):
                best, best_gap, closest = place, gap, distance
        return best, closest

    def _changes(self, place: int, request: SentRequest) -> Iterator[ChangedValue]:
        if (path := self._fixtures[place].path) != request.path:
            yield ChangedValue("the path", path, request.path)
        yield from json_changes(self._requests.text(place), request.body)


def is_same_call(fixture: Fixture, route: dict[str, str], role: str, *, check: bool) -> bool:
    """Return whether a fixture has this kind of caller, this server and these headers."""
    return fixture.check == check and fixture.role == role and fixture.route == route


def _endpoint(path: str) -> str:
    """Return the last word of a path. What comes before it may name the model."""
    return re.split("[/:]", path.partition("?")[0])[-1]


def _with_call_numbers(fixtures: list[Fixture]) -> list[Fixture]:
    """Version 1 kept none, so its model calls are numbered in order."""
    if all(fixture.request is not None for fixture in fixtures):
        return fixtures
    numbers = iter(range(1, len(fixtures) + 1))
    return [
        structs.replace(each, call=next(numbers))
        if each.request is None and is_model_call(each.path) and each.status < 400
        else each
        for each in fixtures
    ]
