from fractions import Fraction

import pytest

from flipwatch.core.checks.number import only_number


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("7", 7),
        ("It is **7**.", 7),
        ("So...7", 7),
        ("7, yes, 7.0", 7),
        ("答案是７。", 7),
        ("H2O boils at 100°C", 100),
        ("- 7", 7),
        ("\u20115", -5),
        ("-₹5", -5),
        ("2\u202fmillion", 2_000_000),
        ("$2.5M", 2_500_000),
        ("12 cm^2", 12),
        (r"1,\!000", 1000),
        ("−7", -7),
        ("minus 7", -7),
        ("-$1,234.50", Fraction(-2469, 2)),
        ("1\u202f234\u202f567", 1234567),
        (r"\boxed{1{,}200}", 1200),
        (r"$-\frac{1}{2}$", Fraction(-1, 2)),
        (".5", Fraction(1, 2)),
        ("1e-3", Fraction(1, 1000)),
        ("2.5 million", 2500000),
        ("7k", 7000),
        ("7kg", 7),
        ("12345678901234567891", 12345678901234567891),
    ],
)
def test_numbers_as_they_are_written(text, number):
    assert only_number(text)[1] == number


@pytest.mark.parametrize(
    "text",
    [
        "",
        "seven",
        "7 or 8",
        "6-7",
        "2^2",
        "π/2",
        r"\frac{\pi}{2}",
        r"2\frac{1}{2}",
        "3,5",
        "0,500",
        "1.2.3",
        "7²",
        "√7",
        "7½",
        "7^2",
        "7/0",
        "1e99999",
        "v1.7",
        "9" * 5000,
    ],
)
def test_a_text_that_is_not_one_plain_number(text):
    with pytest.raises(ValueError, match="holds"):
        only_number(text)
