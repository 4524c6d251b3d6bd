"""The `number` check, and the reading of numbers as people and models write them."""

import re
from fractions import Fraction
from typing import Annotated, Any

from msgspec import Meta

from flipwatch.core.checks.text import ValueCheck
from flipwatch.core.errors import ConfigError

_SCALES = {
    "hundred": 100,
    "k": 1000,
    "thousand": 1000,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
}
_LONGEST_NUMBER = 400  # characters
_SEPARATORS = ",_\u00a0\u202f\u2009"
_OPERATORS = "√∛π⁰¹²³⁴⁵⁶⁷⁸⁹¼½¾⅓⅔⅛"
# Takes in all that may belong to a number, so that a part of one is never read as the whole.
_CANDIDATE = re.compile(
    rf"""(?<![A-Za-z\d])(?<!\d\.)(?P<sign>[-+−–－‑‐]|(?i:minus|negative)\ )?[$€£¥₹]?
    (?P<digits>[{_OPERATORS}]?(?:(?<!\.)\.)?\d++(?:[.{_SEPARATORS}]\d++)*+(?:[eE][-+−]?\d++)?(?:/\d++)?[{_OPERATORS}]*+)
    (?:(?P<scale>k|[\ \u00a0\u202f-](?i:{"|".join(name for name in _SCALES if name != "k")}))\b)?""",
    re.X,
)
_NUMBER = re.compile(
    rf"(?:(?:(?!0)\d{{1,3}}(?:[{_SEPARATORS}]\d{{3}})+|\d*)(?:\.\d+)?(?:[eE][-+]?\d{{1,3}})?|\d+/0*[1-9]\d*)"
)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}")
_UNIT_POWER = re.compile(r"(?:(?<=m)|(?<=m\})|(?<=ft)|(?<=in))\^(?:[23]|\{[23]\})")
_MONEY_SCALE = re.compile(r"(?<=[$€£¥₹])([\d.,]++)([KMB])\b")  # elsewhere they may be units
_SCALE_LETTERS = {"K": "thousand", "M": "million", "B": "billion"}
_EXPRESSION = re.compile(
    r"\^\{?-?\d|\d ?(?:\\[dt]?frac|\\pi|π)|(?:\\pi|π)/|\\[dt]?frac(?!\{-?\d+\}\{\d+\})|\\sqrt \d|√ \d"
)
_LATEX_SYMBOLS = {"{,}": ",", "\\,": ",", "\\$": "$", "\\sqrt{": "√", "\\pi": "π", "sqrt(": "√"}


class Number(ValueCheck, tag="number", kw_only=True):
    """The text holds one number, which is within `tolerance` of the value."""

    tolerance: Annotated[float, Meta(ge=0, le=1e300)] = 0

    def try_case(self, variables: dict[str, Any]) -> None:
        super().try_case(variables)
        self._target(variables)

    async def problem(self, text: str, variables: dict[str, Any]) -> str:
        try:
            written, number = only_number(text)
        except ValueError as error:
            return f"the output {error}"
        if abs(number - self._target(variables)) <= Fraction(str(self.tolerance)):
            return ""
        within = f"within {self.tolerance:g} of " if self.tolerance else ""
        return f"{written} is not {within}{self.wanted(variables)}"

    def _target(self, variables: dict[str, Any]) -> Fraction:
        try:
            return only_number(self.wanted(variables))[1]
        except ValueError as error:
            raise ConfigError("value", f"must be one number, but it {error}") from None


def only_number(text: str) -> tuple[str, Fraction]:
    """Return a text's one number, as written and exactly. It may be repeated.

    Raise a ValueError, which completes "the text …", if there is none, more than one, or an expression.
    """
    text = _UNIT_POWER.sub("", text.replace("\\!", ""))
    text = _MONEY_SCALE.sub(lambda found: f"{found[1]} {_SCALE_LETTERS[found[2]]}", text)
    if found := _EXPRESSION.search(text):
        raise ValueError(f"holds {found[0]}, which is part of an expression")
    text = _LATEX_FRACTION.sub(r"\1/\2", text)
    for symbol, plain in _LATEX_SYMBOLS.items():
        text = text.replace(symbol, plain)
    first: tuple[str, Fraction] | None = None
    for candidate in _CANDIDATE.finditer(text):
        if first is None:
            first = candidate[0], _value(candidate)
        elif candidate[0] != first[0] and _value(candidate) != first[1]:
            raise ValueError(f"holds more than one number: {first[0]} and {candidate[0]}")
    if first is None:
        raise ValueError("holds no number")
    return first


def _value(candidate: re.Match[str]) -> Fraction:
    digits = candidate["digits"].replace("−", "-")
    if len(digits) > _LONGEST_NUMBER or not _NUMBER.fullmatch(digits):
        raise ValueError(f"holds {candidate[0][:40]}, which is not a plain number")
    value = Fraction(re.sub(f"[{_SEPARATORS}]", "", digits))
    value *= _SCALES.get((candidate["scale"] or "").strip().lstrip("-").lower(), 1)
    return value if candidate["sign"] in (None, "+") else -value
