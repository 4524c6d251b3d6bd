"""Writes a text as what it adds to an earlier one. An agent's every request repeats most of the last."""

from collections.abc import Callable, Iterator

from flipwatch.core.model.trace import Piece

_SHORTEST_COPY = 48
_ANCHOR_CHARACTERS = 256
_MOST_SEARCHES = 24  # each reads the text once, so a fixed number keeps the time linear
_LONGEST_STEP = 65_536
_SEAM_CHARACTERS = 256


def delta(old: str, new: str) -> list[Piece]:
    """Return `new` as literal texts and (start, end) ranges of `old`."""
    pieces: list[Piece] = []
    done = 0
    for old_start, start, length in sorted(_matches(old, new), key=lambda match: match[1]):
        if start > done:
            pieces.append(new[done:start])
        if pieces and not isinstance(last := pieces[-1], str) and last[1] == old_start:
            pieces[-1] = (last[0], old_start + length)
        else:
            pieces.append((old_start, old_start + length))
        done = start + length
    return [*pieces, new[done:]] if done < len(new) else pieces


def apply_delta(old: str, pieces: list[Piece]) -> str:
    return "".join(piece if isinstance(piece, str) else old[piece[0] : piece[1]] for piece in pieces)


def copied_characters(pieces: list[Piece]) -> int:
    return sum(piece[1] - piece[0] for piece in pieces if not isinstance(piece, str))


def seams(new: str, pieces: list[Piece]) -> Iterator[str]:
    """Yield the text around each place where two pieces meet. A secret could be cut in two there."""
    end = 0
    for piece in pieces[:-1]:
        end += len(piece) if isinstance(piece, str) else piece[1] - piece[0]
        yield new[max(0, end - _SEAM_CHARACTERS) : end + _SEAM_CHARACTERS]


def common_ends(old: str, new: str) -> tuple[int, int]:
    """Return the lengths of the common prefix and of the common suffix. They do not overlap."""
    return _common_ends(old, 0, len(old), new, 0, len(new))


def _common_ends(old: str, a: int, b: int, new: str, c: int, d: int) -> tuple[int, int]:
    limit = min(b - a, d - c)
    head = _longest(limit, lambda at, size: new.startswith(old[a + at : a + at + size], c + at))
    tail = _longest(limit - head, lambda at, size: new.endswith(old[b - at - size : b - at], 0, d - at))
    return head, tail


def _longest(limit: int, equal: Callable[[int, int], bool]) -> int:
    """Compare in steps that double until one fails, and then halve."""
    length, step, growing = 0, 256, True
    while step := min(step, limit - length):
        if equal(length, step):
            length += step
            step = min(2 * step, _LONGEST_STEP) if growing else step
        else:
            step, growing = step // 2, False
    return length


def _matches(old: str, new: str) -> Iterator[tuple[int, int, int]]:
    """Yield (start in old, start in new, length): the common ends, then the same around an anchor between."""
    gaps, searches = [(0, len(old), 0, len(new))], _MOST_SEARCHES
    for a, b, c, d in gaps:
        head, tail = _common_ends(old, a, b, new, c, d)
        if head >= _SHORTEST_COPY:
            yield a, c, head
            a, c = a + head, c + head
        if tail >= _SHORTEST_COPY:
            b, d = b - tail, d - tail
            yield b, d, tail
        if min(b - a, d - c) < 4 * _ANCHOR_CHARACTERS or searches <= 0:
            continue
        for quarter in (2, 3, 1):
            anchor = a + (b - a) * quarter // 4
            # The start of a JSON object is likelier to be unique than text from inside a message.
            anchor = max(anchor, old.find('{"', anchor, b - _ANCHOR_CHARACTERS))
            found = new.find(old[anchor : anchor + _ANCHOR_CHARACTERS], c, d)
            searches -= 1
            if found >= 0:
                gaps += [(a, anchor, c, found), (anchor, b, found, d)]
                break
