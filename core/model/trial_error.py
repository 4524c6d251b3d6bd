"""The exception that leaves a trial with no verdict."""

from dataclasses import dataclass

from flipwatch.core.model.records import ErrorKind


@dataclass(eq=False)
class TrialError(Exception):
    """Why a trial has no verdict, and whether trying its call again could help."""

    kind: ErrorKind
    message: str
    status: int | None = None
    retryable: bool = False
    harmless: bool = False  # the server certainly did no work, so a retry repeats no side effect
    retry_after: float | None = None
    remedy: str = ""  # set when every later trial would fail too
    body: bytes = b""


def bad_reply(message: str, *, retryable: bool = False) -> TrialError:
    return TrialError(ErrorKind.BAD_REPLY, message, retryable=retryable)
