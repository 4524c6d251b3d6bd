import random
from functools import cache

import pytest

from flipwatch.core.explain.excerpts import Excerpt, changes, start_at_difference
from flipwatch.core.explain.matching import Likeness, best_matches
from flipwatch.core.explain.steps import align
from flipwatch.core.explain.words import changed_words, first_difference
from flipwatch.core.model.trace import Step
from tests.core.explain.sources import call


def matches(left, right, weights=None):
    found = best_matches(Likeness(left, right, weights or [1] * len(left)))
    assert all(left[i] == right[j] for i, j in found)
    for side in zip(*found, strict=True):
        assert list(side) == sorted(set(side))
    return found


@pytest.mark.parametrize("seed", range(30))
def test_the_match_is_as_heavy_as_the_best_by_recursion(seed):
    chance = random.Random(seed)
    left, right = (chance.choices("abcd", k=chance.randrange(14)) for _ in range(2))
    weights = [chance.randint(1, 9) for _ in left]

    @cache
    def best(i, j):
        if i == len(left) or j == len(right):
            return 0
        return max(best(i + 1, j), best(i, j + 1), best(i + 1, j + 1) + weights[i] * (left[i] == right[j]))

    assert sum(weights[i] for i, _ in matches(left, right, weights)) == best(0, 0)


def test_long_sequences_are_matched_across_windows():
    left = list(range(6000))
    right = [*range(-400, 0), *left[:2000], *left[2300:]]
    assert len(matches(left, right)) == 5700
    assert matches(left, list(range(7000, 11000))) == []
    assert matches([3, 5990], left) == [(0, 3), (1, 5990)]


def test_calls_line_up_however_the_talk_around_them_runs():
    talk = [Step("user", "hi"), Step("assistant", "hello")]
    left = [*talk, *talk, *talk, *call("find", id=1), *call("pay", id=1)]
    right = [*call("find", id=2), *call("find", id=1), *talk, *talk, *talk, *call("pay", id=9)]
    pairs = align(left, right)
    assert {(6, 2), (7, 3), (8, 10), (9, 11)} <= set(pairs)
    assert [i for i, _ in pairs if i is not None] == list(range(len(left)))
    assert [j for _, j in pairs if j is not None] == list(range(len(right)))


def test_different_tools_are_never_counterparts_and_key_order_is_no_difference():
    assert align(call("a"), call("b")) == [(0, None), (1, None), (None, 0), (None, 1)]
    assert (0, 2) in align(call("a", x=1, y=2), [*call("a", x=3), *call("a", y=2, x=1)])


@pytest.mark.parametrize(
    ("left", "right", "ours", "theirs"),
    [
        ("we will refund you today", "we will not refund you", ["today"], ["not"]),
        ("pay 1.50 now", "pay  1.75\nnow", ["1.50"], ["1.75"]),
        ("我们退款", "我们不退款", [], ["不"]),
        ("", "all new words", [], ["all new words"]),
    ],
)
def test_changed_words(left, right, ours, theirs):
    found = changed_words(left, right)
    assert [left[a:b] for a, b in found[0]] == ours
    assert [right[a:b] for a, b in found[1]] == theirs


@pytest.mark.parametrize("at", [0, 5, 65_535, 65_536, 200_001])
def test_a_window_opens_on_the_first_difference(at):
    shared = ("word " * 50_000)[:at]
    left, right = shared + "X end", shared + "Y end"
    assert first_difference(left, right) == first_difference(shared, left) == at
    assert "X" in Excerpt.of(left, start_at_difference(left, right, 80), 100).text


def test_the_edge_of_a_window_is_not_a_difference():
    tail = " ".join(f"w{n}" for n in range(100))
    left, right = Excerpt.of(tail, 0, 100), Excerpt.of("some more words " + tail, 0, 100)
    assert changes(left, right) == ([], [(0, 15)])
