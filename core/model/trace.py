"""What happened in one trial: its steps, checks and attempts, and the responses recorded for replay."""

from typing import Any, Literal

from msgspec import Struct

from flipwatch.core.model.records import Usage, Verdict


class Step(Struct, omit_defaults=True):
    """One message, tool call or tool result."""

    kind: Literal["system", "user", "assistant", "tool_call", "tool_result"]
    text: str = ""
    name: str = ""  # the tool's
    arguments: Any = None  # parsed JSON, or the raw text where that was not valid
    seconds: float | None = None
    usage: Usage | None = None


class CheckResult(Struct, omit_defaults=True):
    name: str
    verdict: Verdict | None  # None: the check itself broke, and `reason` says how
    severity: int = 3
    reason: str = ""
    kind: str = ""
    compliance: bool = False  # failing it marks the run non-compliant and leaves the verdict alone
    raw: str = ""  # a judge's reply as it came
    scores: dict[str, float] = {}


class Attempt(Struct, omit_defaults=True):
    """One try at a model call, or one start of an agent."""

    seconds: float
    error: str = ""  # an `ErrorKind.word`
    message: str = ""
    status: int | None = None
    backoff: float = 0.0  # seconds waited afterwards


class Trace(Struct, omit_defaults=True):
    input: Any = None
    expected: Any = None
    output: str = ""
    steps: list[Step] = []
    checks: list[CheckResult] = []
    attempts: list[Attempt] = []
    error: str = ""  # the message; `Trial.error` has the kind
    log: str = ""  # the end of what the agent printed besides its output
    scores: dict[str, float] = {}
    artifacts: list[str] = []  # paths
    usage: dict[str, Usage] = {}  # by model
    judge_usage: dict[str, Usage] = {}


class Fixture(Struct, omit_defaults=True):
    """A recorded response, with enough of its request to recognise it again."""

    path: str
    exact: str  # a digest of the request
    loose: list[str]  # the same with times and ids masked, ever more broadly
    body: str
    content_type: str = "application/json"
    seconds: float = 0.0
    asked: str = ""  # the start of the request's last message, for people
    status: int = 200  # or that of a refusal that the agent coped with, or of a call that it cancelled


class Replay(Struct):
    """The recorded responses that a trial is given, and how it may use them.

    - "control": every call is answered from `fixtures`, and none is live.
    - "fork": calls 1 to `calls` are answered from `fixtures`, and the rest are live.
    - "shared": `fixtures` are other arms' in the same case and run. Each serves one identical request;
      any other call is live.
    """

    mode: Literal["control", "fork", "shared"]
    fixtures: list[Fixture]
    calls: int = 0
    outcome: int | None = None  # what the recording led to, if to a verdict
    latencies: bool = False  # each response takes as long as it did live
