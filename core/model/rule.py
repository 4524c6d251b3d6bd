"""What counts as a win and what blocks, and what a score means."""

import hashlib
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

Fraction = Annotated[float, Meta(ge=0, le=1)]
Metric = Literal["pass", "score", "steps", "latency", "cost", "tokens"]


class Rule(Struct, forbid_unknown_fields=True, frozen=True):
    """The `[rule]` table of a suite, or the file given to `flipwatch gate`.

    Every field is stored and hashed, so that a new default cannot change a finished experiment's decision.
    """

    metric: Metric | None = None  # default: the score if the suite names one, else the pass rate
    secondary: list[Metric] = []  # tested too, each at alpha / len(secondary)
    alpha: Annotated[float, Meta(gt=0, le=0.5)] = 0.05
    margin: Annotated[float, Meta(gt=0)] | None = None  # in the metric's units
    # With no `margin`: a difference of pass rates, or for a number this share of the baseline's mean.
    default_margin: Annotated[float, Meta(gt=0, lt=1)] = 0.05
    min_runs: Annotated[int, Meta(ge=1)] = 5
    require: Literal["not_worse", "better"] = "not_worse"
    error_limit: Fraction = 0.05
    floor: float | None = None
    family_floor: float | dict[str, float] | None = None  # for every family, or by name
    case_floor: float | dict[str, float] | None = None
    known: list[str] = []  # families and cases that are known to fail or flip
    stop_early: bool = False
    half_width: Annotated[float, Meta(gt=0)] | None = None  # where one arm stops early; default: margin
    adaptive: bool = False
    warm: str | None = None  # an earlier experiment, to steer adaptive allocation
    hunt: bool = False

    @property
    def rate_margin(self) -> float:
        """The margin, where the metric is the pass rate."""
        return self.margin or self.default_margin

    @property
    def has_floor(self) -> bool:
        return any(floor is not None for floor in (self.floor, self.family_floor, self.case_floor))

    def floor_metric(self, scoring: "Scoring | None") -> Metric:
        """Floors are on the pass rate or the score, even where a cost such as latency decides."""
        return "score" if scoring and self.metric != "pass" else "pass"

    def hash(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self, order="sorted")).hexdigest()[:6]


class Scoring(Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """The `[score]` table of a suite: which named scores play which part."""

    primary: str
    direction: Literal["higher", "lower"] = "higher"
    threshold: float | None = None  # reaching it is a pass
    selection: str | None = None
    later: str | None = None
    start: float | None = None  # the primary score before the agent's work
    later_start: float | None = None


class Price(Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """Dollars for a million tokens. Cache reads and writes cost as much as input unless given."""

    input: Annotated[float, Meta(ge=0)]
    output: Annotated[float, Meta(ge=0)]
    cached: Annotated[float, Meta(ge=0)] | None = None
    cache_write: Annotated[float, Meta(ge=0)] | None = None
