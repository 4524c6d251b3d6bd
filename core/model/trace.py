"""What happened in one trial: its steps, checks and attempts, and the responses recorded for replay."""

from base64 import b64decode
from typing import Any, Literal

from msgspec import Struct

from flipwatch.core.model.records import Usage, Verdict


class Step(Struct, omit_defaults=True):
    """One message, tool call or tool result, or the reasoning that a model did before it answered.

    An "unread" step stands for a call that was not understood, and its text says why.
    """

    kind: Literal["system", "user", "assistant", "reasoning", "tool_call", "tool_result", "unread"]
    text: str = ""
    name: str = ""  # the tool's
    arguments: Any = None  # parsed JSON, or the raw text where that was not valid
    seconds: float | None = None  # on the first step of each response, as is `usage`
    usage: Usage | None = None
    call: int = 0  # the call that first sent it, or whose response it is; 0 when not known
    role: str = ""  # who made that call, such as a simulated user; "" for the agent


class CheckResult(Struct, omit_defaults=True):
    """What one check made of one trial."""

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


class FileChange(Struct, omit_defaults=True):
    """One file that a trial added, modified or deleted in its workspace."""

    path: str  # relative to the workspace
    change: Literal["added", "modified", "deleted"]
    diff: str = ""  # unified hunks, with no file header
    note: str = ""  # why `diff` is missing or cut short, such as "binary, 12 KB"


class RequestDifference(Struct, omit_defaults=True):
    """The first place at which a request differs from a recorded one."""

    call: int  # the recorded call's number; 0 for a check's call, or a request that is no model call
    place: str  # such as "messages[3].content"
    recorded: str  # the text around the difference
    sent: str


class Trace(Struct, omit_defaults=True):
    """Everything about one trial that its row of figures does not hold."""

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
    judge_usage: dict[str, Usage] = {}  # the checks' calls, and those made under a role
    prompt: Any = None  # what the arm was asked, where that is not simply `input`
    calls: int = 0  # the arm's recorded calls, those under a role included and the checks' not
    replayed: int = 0  # how many of those were answered from a recording
    changes: list[FileChange] = []  # in its workspace, before the checks ran
    more_changes: int = 0  # changed files past the limit, which are not listed
    differences: list[RequestDifference] = []  # one for each replayed request that differed

    @property
    def own_steps(self) -> list[Step]:
        """The steps without those of calls made under a role. Checks see these."""
        return [step for step in self.steps if not step.role]


Piece = str | tuple[int, int]  # text, or the start and end of a range in an earlier text
ABANDONED = 499  # the status of a fixture whose caller hung up before the response


class Fixture(Struct, omit_defaults=True):
    """One recorded request and its response. A trial's are listed in the order in which they were sent."""

    path: str
    exact: str  # a digest of the path and the request's body
    body: str = ""  # the response's
    content_type: str = "application/json"
    seconds: float = 0.0
    asked: str = ""  # the start of the request's last message, for people
    status: int = 200
    request: list[Piece] | None = None  # None in version 1, which kept only the digest
    base: int = 0  # how many places back the fixture is whose request the ranges refer to
    size: int = 0  # the request's characters
    call: int = 0  # 0 for a check's call, or for a request such as an embedding
    role: str = ""
    check: bool = False  # a check sent it, and not the arm
    route: dict[str, str] = {}  # digests of the upstream, and of each header that may steer the request
    draw: str = ""  # identifies the response, in every arm that shared it; "" if it may not be shared
    cost: float | None = None  # dollars
    binary: bool = False  # `body` is Base64
    cut: bool = False  # the connection broke after `body`
    redacted: bool = False  # a secret was removed from `body`

    @property
    def content(self) -> bytes:
        """The response's body as it came."""
        return b64decode(self.body) if self.binary else self.body.encode()


class Replay(Struct):
    """The recorded responses that a trial is given, and how it may use them.

    - "control": every call is answered from `fixtures`, and none is live.
    - "fork": the arm's calls 1 to `calls` are answered from `fixtures`, and the rest are live.
    - "regrade": all the arm's calls are answered from `fixtures`, and none of them is live.
    - "shared": `fixtures` are other arms' in the same case and run. Each serves one identical request;
      any other call is live.

    A check's call is live in a fork. In a regrade it is live unless the same request was recorded.
    """

    mode: Literal["control", "fork", "regrade", "shared"]
    fixtures: list[Fixture]
    calls: int = 0
    outcome: int | None = None  # what the recording led to, if to a verdict
    latencies: bool = False  # each response takes as long as it did live
