import numpy as np
import pytest

from flipwatch.core.parsing.columns import Labels, Values


def read(*batches, lone_comma=""):
    column = Values()
    for batch in batches:
        column.add(batch)
    numbers, codes, words = column.read(lone_comma)
    return [words[code] if np.isnan(number) else number for number, code in zip(numbers, codes, strict=True)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0.5", "", "1e3"], [0.5, "", 1000]),
        (["0,5", "1,234", "2"], [0.5, 1.234, 2]),
        (["0,5", "1.234,5", "n/a"], [0.5, 1234.5, "n/a"]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1,234", "7"], ["1,234", 7]),
        (["50%", "$0.25", "−1", "'-2"], [0.5, 0.25, -1, -2]),
        ([True, None, 2], [1, "", 2]),
    ],
    ids=lambda cells: str(cells)[:40],
)
def test_numbers_as_people_write_them(cells, expected):
    assert read(cells) == expected


def test_a_decimal_mark_holds_across_batches():
    assert read(["1,234"], ["0,5"], ["1,234"]) == [1.234, 0.5, 1.234]
    assert read(["0.5"], ["0,5"]) == [0.5, "0,5"]
    assert read(["1.234", "n/a"], lone_comma=",") == [1.234, "n/a"]


def test_labels_lose_padding_and_the_guard_against_formulas():
    column = Labels()
    column.add(["007", " 007 ", "'=a", "'quoted'", 7])
    codes, texts = column.read()
    assert [texts[code] for code in codes] == ["007", "007", "=a", "'quoted'", "7"]
