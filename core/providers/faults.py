"""What a server's error response means."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trial_error import TrialError

LONGEST_BACKOFF = 600.0  # a server that asks for more has run out, and is not merely throttling

_EXHAUSTED = re.compile(
    r"insufficient_quota|enforced_spend_limit_reached|billing_(error|not_active|hard_limit)"
    r"|credit balance is too low|per.?day|daily (quota|limit)",
    re.I,
)
_BAD_KEY = re.compile(r"invalid_api_key|authentication_error|API_KEY_INVALID|API key not valid", re.I)
_NO_MODEL = re.compile(r"model_not_found|not a valid model|invalid model", re.I)
# For errors that arrive with status 200, or in the middle of a stream.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}
_FIX_QUOTA = "The quota is used up. Add credit or wait for it to reset"
_FIX_KEY = "The server refused the key. Put a valid one in its environment variable"
_FIX_MODEL = "The server knows no such model or address. Correct the model's name or the URL"


def refusal(status: int, headers: Mapping[str, str], body: bytes) -> TrialError:
    text = body.decode(errors="replace")
    wait = _retry_after(headers)
    error = TrialError(ErrorKind.REJECTED, f"HTTP {status}: {text}", status, retry_after=wait, body=body)
    exhausted = status in (400, 403, 429) and _EXHAUSTED.search(text)
    if status == 402 or exhausted or (status == 429 and (wait or 0) > LONGEST_BACKOFF):
        error.kind, error.remedy = ErrorKind.QUOTA, _FIX_QUOTA
    elif status == 429:
        error.kind, error.retryable, error.harmless = ErrorKind.RATE_LIMIT, True, True
    elif status >= 500 or status in (408, 409):
        error.kind, error.retryable = ErrorKind.SERVER, True
    elif status == 401 or _BAD_KEY.search(text):
        error.remedy = _FIX_KEY
    elif status == 404 or _NO_MODEL.search(text):
        error.remedy = _FIX_MODEL
    if headers.get("x-should-retry") == "false":
        error.retryable = False
    return error


def reported(error: Any) -> TrialError:
    """An `error` member of a reply whose status said that all was well."""
    details = error if isinstance(error, dict) else {}
    code = details.get("code")
    if not (isinstance(code, int) and 400 <= code < 600):
        code = _STATUS_OF_TYPE.get(str(code)) or _STATUS_OF_TYPE.get(str(details.get("type")))
    code = 429 if not code and _EXHAUSTED.search(str(error)) else code
    fault = refusal(code or 500, {}, str(error).encode(errors="replace"))
    fault.message, fault.body = f"the reply held an error: {error}", b""
    return fault


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) / scale) and seconds >= 0:
                return seconds
    if "retry-after" in headers:
        from email.utils import mktime_tz, parsedate_tz

        with suppress(OverflowError, ValueError):
            if date := parsedate_tz(headers["retry-after"]):
                return max(0.0, mktime_tz(date) - time.time())
    return None
