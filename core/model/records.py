"""A trial's row of figures, and the verdicts given on it later."""

from enum import IntEnum, IntFlag
from functools import reduce
from math import nan
from operator import add
from typing import Literal

from msgspec import Struct, structs

Verdict = Literal["pass", "fail", "unclear"]
Interval = tuple[float, float]
TrialKey = tuple[int, int, int]  # arm, case, run
UNKNOWN = -1  # for counts; unknown floats are NaN


class Outcome(IntEnum):
    """The state of one cell of the grid. The numbers are part of the file format."""

    PENDING = 0
    RUNNING = 1
    SKIPPED = 2  # left out by adaptive allocation, or absent from an imported file
    ERROR = 3
    SCORED = 4  # has a score and no verdict
    PASS = 5
    UNCLEAR = 6
    SEV3 = 7
    SEV2 = 8
    SEV1 = 9

    @classmethod
    def of(cls, verdict: Verdict, severity: int = 3) -> "Outcome":
        if verdict == "fail":
            return cls(cls.SEV1 + 1 - severity)
        return cls.PASS if verdict == "pass" else cls.UNCLEAR

    @property
    def verdict(self) -> Verdict | None:
        if self < Outcome.PASS:
            return None
        return "pass" if self == Outcome.PASS else "unclear" if self == Outcome.UNCLEAR else "fail"

    @property
    def severity(self) -> int | None:
        return Outcome.SEV1 + 1 - self if self >= Outcome.SEV3 else None


class ErrorKind(IntEnum):
    """Why a trial has no verdict. The numbers are part of the file format."""

    NONE = 0
    TIMEOUT = 1
    RATE_LIMIT = 2
    QUOTA = 3
    CONNECTION = 4
    SERVER = 5
    REJECTED = 6
    BAD_REPLY = 7
    CRASH = 8
    GRADER = 9

    @property
    def word(self) -> str:
        return self.name.lower()


class Flag(IntFlag):
    """Facts about a trial beside its outcome. The numbers are part of the file format."""

    NONCOMPLIANT = 1
    TRUNCATED = 2
    FILTERED = 4
    REFUSED = 8
    RETRIED = 16  # took more than one attempt
    SEVERAL_MODELS = 32  # its tokens belong to more than one model; `Trace.usage` has the split
    HALTING = 64  # a bad key, model name or quota: `resume` tries it again unasked
    NO_FIXTURE = 128  # control only, as are the next two
    DROPPED = 256
    CHANGED = 512
    UNRECORDED = 1024  # its arm has an upstream, but no call came through the recorder
    INEXACT = 2048  # control and forks: a replayed request differed from its recording
    UNTOUCHED = 4096  # every call was shared with an arm that ran before it in this case and run
    REDACTED = 8192  # removing a secret altered its recording, so a replay may differ for that reason


class Stage(IntEnum):
    """Which part of an experiment a trial belongs to. Only LIVE trials enter a pass rate."""

    LIVE = 0
    CONTROL = 1
    HUNT = 2
    CONFIRM = 3  # the fresh runs that block or clear a suspect
    FORK = 4


class Trial(Struct, gc=False):
    """One arm × case × run. `arm` and `case` are positions in the design; runs count from 1."""

    arm: int
    case: int
    run: int
    outcome: int
    error: int = ErrorKind.NONE
    flags: int = 0
    score: float = nan
    selection: float = nan
    later: float = nan
    cost: float = nan  # dollars for the arm's own calls
    judge_cost: float = 0.0
    finished: float = nan  # Unix time
    seconds: float = nan
    wait: float = nan  # seconds queued for a worker, a rate limit or a shared backoff
    overhead: float = nan  # `seconds` less the time spent waiting for a model
    steps: int = UNKNOWN
    input_tokens: int = UNKNOWN  # as in `Usage`
    cached_tokens: int = UNKNOWN
    cache_write_tokens: int = UNKNOWN
    output_tokens: int = UNKNOWN
    reasoning_tokens: int = UNKNOWN
    digest: int = 0  # CRC-32 of the output, 0 when there is none
    load: int = 0  # trials in flight when it started
    model: int = 0  # as the server reported it; a position in `Results.labels`, where 0 is ""
    worker: int = 0  # likewise

    def count_tokens(self, by_model: "dict[str, Usage]") -> None:
        if by_model:
            total = reduce(add, by_model.values())
            counts = [count if 0 <= count < 2**31 else UNKNOWN for count in structs.astuple(total)]
            self.input_tokens, self.cached_tokens, self.cache_write_tokens = counts[:3]
            self.output_tokens, self.reasoning_tokens = counts[3:]
        if len(by_model) > 1:
            self.flags |= Flag.SEVERAL_MODELS


class Usage(Struct, omit_defaults=True):
    """Tokens, counted alike for every vendor.

    `input` is the whole prompt, so it contains `cached` and `cache_write`; `output` contains `reasoning`.
    """

    input: int = 0
    cached: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))


class Review(Struct):
    """A person's verdict on an `unclear` trial, kept beside the original."""

    arm: int
    case: int
    run: int
    outcome: Outcome
    note: str = ""
    reviewer: str = ""
    time: float = 0.0


class Rejudgement(Struct, array_like=True):
    """One judge check on one frozen trace: its first outcome and the later ones (ERROR where it broke)."""

    arm: int
    case: int
    run: int
    check: str
    original: Outcome
    again: list[Outcome]
    reasons: list[str] = []
    cost: float | None = None
