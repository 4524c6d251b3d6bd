"""Compares the recordings of two arms in one case and run: what they could share, and why they could not."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flipwatch.core.model.trace import Fixture, RequestDifference
from flipwatch.core.runtime.differences import TIME, ChangedValue, RequestComparer, excerpt, json_changes
from flipwatch.core.runtime.response_source import is_same_call
from flipwatch.core.runtime.stored_requests import RequestReader

_ISO_TIME = r"\d{4}-\d\d-\d\dT[\d:.]+"
_TIME_PART = re.compile(r"(?P<fraction>\.\d+)|(?P<digits>\d+)|(?P<word>[A-Za-z]{2,})|(?P<space> +)|.")


class Saving(NamedTuple):
    """What sharing would have saved."""

    calls: int
    dollars: float  # of those calls whose cost is known


class Obstacle(NamedTuple):
    """The first difference between two arms' requests."""

    difference: RequestDifference  # `recorded` is the earlier arm's text, and `sent` the later one's
    volatile: str  # a pattern that would hide it, if it is a time; else ""


def possible_saving(earlier: list[Fixture], later: list[Fixture], volatile: Sequence[str] = ()) -> Saving:
    """Count the later arm's live calls that the earlier arm's responses could have answered.

    It is a lower bound: given the same responses, the arms might have gone on sending the same requests.
    """
    comparison = _Comparison(earlier, later, volatile)
    saved = [
        later[place] for place, other in comparison.pairs.items() if earlier[other].draw != later[place].draw
    ]
    return Saving(len(saved), sum(fixture.cost or 0.0 for fixture in saved))


def first_obstacle(
    earlier: list[Fixture], later: list[Fixture], volatile: Sequence[str] = ()
) -> Obstacle | None:
    """Return where the arms' own requests first differ, or None if there are no two that do."""
    comparison = _Comparison(earlier, later, volatile)
    taken = set(comparison.pairs.values())
    olds = [place for place, each in enumerate(earlier) if each.call and each.draw and place not in taken]
    news = [
        place for place, each in enumerate(later) if each.call and each.draw and place not in comparison.pairs
    ]
    if not (olds and news):
        return None
    old, new = earlier[olds[0]], later[news[0]]
    if change := next(comparison.changes(olds[0], news[0]), None):
        masked = comparison.comparer.mask(change.recorded), comparison.comparer.mask(change.sent)
        return Obstacle(excerpt(new.call, change, skip_free=False), _time_pattern(*masked))
    names = [name for name in old.route | new.route if old.route.get(name) != new.route.get(name)]
    place = (
        "the role" if not names else "the upstream" if names[0] == "upstream" else f"the header {names[0]}"
    )
    return Obstacle(RequestDifference(new.call, place, "", ""), "")


class _Comparison:
    """Pairs each of the later arm's calls with an identical one of the earlier arm, where there is one."""

    def __init__(self, earlier: list[Fixture], later: list[Fixture], volatile: Sequence[str]) -> None:
        self.comparer = RequestComparer(None, volatile)
        self.pairs: dict[int, int] = {}  # from a place in `later` to one in `earlier`
        self._earlier, self._later = earlier, later
        self._old_texts, self._new_texts = RequestReader(earlier), RequestReader(later)
        unused = {place: each for place, each in enumerate(earlier) if each.draw}
        for place, new in enumerate(later):
            like = [
                other
                for other, old in unused.items()
                if new.draw and is_same_call(old, new.route, new.role, check=new.check)
            ]
            same = [other for other in like if earlier[other].draw == new.draw]
            same += [other for other in like if earlier[other].exact == new.exact]
            if like and volatile and not same:
                nearest = min(like, key=lambda other: abs(earlier[other].size - new.size))
                same = [] if any(self.changes(nearest, place)) else [nearest]
            if same:
                self.pairs[place] = same[0]
                del unused[same[0]]

    def changes(self, old: int, new: int) -> Iterator[ChangedValue]:
        if self._earlier[old].path != self._later[new].path:
            yield ChangedValue("the path", self._earlier[old].path, self._later[new].path)
        body = self._new_texts.text(new).encode()
        yield from self.comparer.relevant(json_changes(self._old_texts.text(old), body))


def _time_pattern(old: str, new: str) -> str:
    """Return a pattern for the first time that differs, if nothing but times does."""
    if TIME.sub("", old) != TIME.sub("", new):
        return ""
    time = next(
        (one for one, other in zip(TIME.findall(old), TIME.findall(new), strict=False) if one != other), ""
    )
    if re.match(_ISO_TIME, time):
        return _ISO_TIME
    return "".join(map(_part_pattern, _TIME_PART.finditer(time)))


def _part_pattern(part: re.Match[str]) -> str:
    if part["digits"]:
        return r"\d\d?" if len(part[0]) <= 2 else rf"\d{{{len(part[0])}}}"
    if part["word"]:
        return "[A-Za-z]+"
    return r"(?:\.\d+)?" if part["fraction"] else " +" if part["space"] else re.escape(part[0])
