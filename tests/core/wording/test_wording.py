import subprocess
import sys
import unicodedata
from math import inf, nan

import pytest

from flipwatch.core import wording
from flipwatch.core.model.summary import ControlSummary
from flipwatch.core.summary import summarise
from flipwatch.core.wording import Scale
from tests.core.summary.made import from_text


def test_the_worked_example():
    passes = [5] * 33 + [0] * 8 + [1, 1, 2, 2, 2, 2, 3, 3, 4]
    [arm] = summarise(from_text(" ".join("P" * count + "F" * (5 - count) for count in passes))).arms
    assert (
        wording.headline(arm) == "Pass rate 74% [61–83] (50 cases × 5 runs, clustered by case); sev-1 count 0"
    )
    assert wording.flip_line(arm) == "9 of 50 cases flip (18%)"


def test_headlines_with_little_to_go_on():
    [errored], [single] = (summarise(from_text(runs)).arms for runs in ("EE", "PF"))
    assert wording.headline(errored) == "Pass rate unknown (no graded trial); sev-1 count 0"
    assert "(1 case × 2 runs, this one case only)" in wording.headline(single)
    assert "too early" in wording.flip_line(single)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (wording.percent(0.999), "99.9%"),
        (wording.percent(0.0004), "0.04%"),
        (wording.percent(1.0), "100%"),
        (Scale(rates=True).estimate(0.7412, (0.7381, 0.7443)), "74.1% [73.8–74.4]"),
        (Scale(rates=True).difference(0.05, (-0.02, 0.12)), "+5 [−2, +12]"),
        (Scale(rates=False).estimate(-0.5, (-1.25, 0.25)), "−0.5000 [−1.250, 0.2500]"),
        (wording.points(-0.0), "0"),
        (wording.points(1e-17), "0"),
        (Scale(rates=False).change(1e-17), "0"),
        (Scale(rates=True).estimate(0.99, (0.9521, 0.99997)), "99% [95–100]"),
        (Scale(rates=True).estimate(0.99997, (0.99995, 0.99999)), "99.997% [99.995–99.999]"),
        (Scale(rates=True).difference(-0.6, (-0.99997, -0.003)), "−60 [−100, −0.3]"),
        (Scale.of("latency").difference(0.25, (-0.1, 2)), "+250 ms [−100 ms, +2.0 s]"),
        (wording.amount("pass", -0.01), "1 point"),
        (wording.amount("pass", 0.0004), "0.04 points"),
        (wording.sample(10, 50, 59), "10 cases, 59 trials"),
        (wording.score(0.00911, signed=True), "+0.0091"),
        (wording.score(12345.6), "12,346"),
        (wording.score(3e-300), "3e−300"),
        (wording.money(0.00312), "$0.0031"),
        (wording.money(0.0), "$0.00"),
        (wording.duration(0.9999), "1.0 s"),
        (wording.duration(59.99), "1 min 00 s"),
        (wording.duration(7500), "2 h 05 min"),
        (wording.p_value(0.00213), "p = 0.002"),
        (wording.listed(list("abcde"), 2), "a, b and 3 more"),
        (wording.one_line("a\n b\t" + "c" * 99, 8), "a b ccc…"),
    ],
)
def test_formats(written, expected):
    assert written == expected


@pytest.mark.parametrize("unknown", [None, nan, inf])
def test_an_unknown_is_never_zero(unknown):
    assert wording.money(unknown) == "unknown"
    for write in (wording.percent, wording.points, wording.score, wording.duration, wording.tenths):
        assert write(unknown) == wording.NO_FIGURE


def test_no_control_character_survives():
    shown = wording.printable("".join(map(chr, range(0x10000))))
    assert {one for one in shown if unicodedata.category(one) in ("Cc", "Cs", "Zl", "Zp")} == {"\n"}
    assert wording.printable("\x1b[2J\u202eé\r\n") == "␛[2J\\u202eé\n"


def test_the_control_in_words():
    control = ControlSummary(20, 2, {"timeout": 1, "no_fixture": 1}, None, None)
    assert wording.control_line(control) == "2 of 20 replays failed (1 timeout, 1 with no fixture)"
    control.inexact = 3
    assert wording.control_line(control).endswith("; 3 inexact")


def test_phrases_and_the_registry_of_reports_import_nothing_heavy():
    code = "import sys, flipwatch.core.wording, flipwatch.core.reports; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
