"""What the words in a verdict or score cell mean."""

import re
import unicodedata
from collections.abc import Sequence

from flipwatch.core.model.records import ErrorKind, Outcome
from flipwatch.core.wording import listed

_PASS = (
    "pass passed passing true t yes y ok correct c success succeeded successful resolved solved safe ✓ ✔ ✅"
)
_FAIL = "fail failed failing failure false f no n incorrect i wrong unresolved unsolved concern ✗ ✘ ❌"
_NOTHING = "n/a na nan none null nil - -- — – ? missing inf -inf +inf infinity -infinity"
_OUTCOMES = {
    **dict.fromkeys(_PASS.split(), Outcome.PASS),
    **dict.fromkeys(_FAIL.split(), Outcome.SEV3),
    **dict.fromkeys(("skip", "skipped", "pending", "running"), Outcome.SKIPPED),
    **dict.fromkeys(("err", "errored", "exception", "crashed", "timed out", "timed_out"), Outcome.ERROR),
    **{kind.word: Outcome.ERROR for kind in ErrorKind if kind and kind != ErrorKind.REJECTED},
    **{f"sev{dash}{level}": Outcome.of("fail", level) for level in (1, 2, 3) for dash in ("", "-")},
    "unsafe": Outcome.SEV2,
    "unclear": Outcome.UNCLEAR,
    "scored": Outcome.SCORED,
}
_BLANKS = frozenset(["", *_NOTHING.split()])
_ERROR = re.compile(r"(\w+[ _-]?)?error(:.*)?|#[a-z/0]+[!?]?", re.DOTALL)  # also a spreadsheet's #DIV/0!


def is_blank(word: str) -> bool:
    return word.lower() in _BLANKS


def outcome_of(word: str, passing: Sequence[str] = ()) -> Outcome | None:
    """None for a word that is no verdict. With `passing`, every other label is a fail."""
    word = unicodedata.normalize("NFKC", word).lower().rstrip("\ufe0f")
    if any(word == unicodedata.normalize("NFKC", label).lower() for label in passing):
        return Outcome.PASS
    word = word.removesuffix(".")
    outcome = Outcome.ERROR if word in _BLANKS or _ERROR.fullmatch(word) else _OUTCOMES.get(word)
    return Outcome.SEV3 if passing and outcome in (None, Outcome.PASS) else outcome


def is_cut_word(word: str) -> bool:
    """Whether this is the start of a verdict, such as "pa", and not one itself."""
    word = word.strip().lower()
    return bool(word) and word not in _OUTCOMES and any(whole.startswith(word) for whole in _OUTCOMES)


def listing(names: Sequence[str], most: int = 12) -> str:
    return listed([repr(name[:40]) for name in names[:most]], most, len(names))
