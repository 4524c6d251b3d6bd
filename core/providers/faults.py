"""The kind of error that a server's response stands for.

The kind comes from the status and the error's codes. The rest of a body may echo the prompt or the model's
output, so it is never searched.
"""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from flipwatch.core.model.records import ErrorKind
from flipwatch.core.model.trial_error import TrialError

LONGEST_BACKOFF = 600.0  # a server that asks for more has run out, and is not merely throttling

_QUOTA_CODES = {
    "insufficient_quota",
    "billing_not_active",
    "billing_hard_limit_reached",
    "billing_error",
    "enforced_spend_limit_reached",  # Anthropic
    "billing_disabled",  # Google
    "exceeded_current_quota_error",  # Moonshot
    "budget_exceeded",  # LiteLLM's proxy
}
_KEY_CODES = {"invalid_api_key", "authentication_error", "api_key_invalid", "api_key_expired"}
_MODEL_CODES = {"model_not_found", "invalid_model", "deploymentnotfound"}
# Some faults have no code of their own. These match how the vendor's own message begins.
_QUOTA_MESSAGE = re.compile(
    r"Your credit balance is too low"  # Anthropic, as is the next
    r"|You have reached your specified (workspace )?API usage limits"
    r"|Rate limit reached for .{1,300} on (tokens|requests) per day"  # OpenAI and Groq
    r"|Rate limit exceeded: free-models-per-day"  # OpenRouter
)
_KEY_MESSAGE = re.compile(r"Incorrect API key provided|API key not valid")
_MODEL_MESSAGE = re.compile(r"\S+ is not a valid model ID|Invalid model\b|Model Not Exist")
# The status that a code stands for, in an error that arrives with status 200 or inside a stream.
_STATUS_OF_CODE = {
    re.compile(r"rate_limit_(error|exceeded)|too_many_requests|resource_exhausted"): 429,
    re.compile(r"overloaded_error"): 529,
    re.compile(r"server_error|api_error|timeout_error|vector_store_timeout"): 500,
    re.compile(r"permission_error"): 403,
    re.compile(r"not_found_error"): 404,
    re.compile(
        r"(invalid|image|unsupported)_\w+|\w+_policy(_violation)?|context_length_exceeded|content_filter"
        r"|data_residency_mismatch|empty_image_file|failed_to_download_image|request_too_large|tool_use_failed"
    ): 400,
}
_FIX_QUOTA = "The quota is used up. Add credit or wait for it to reset"
_FIX_KEY = "The server refused the key. Put a valid one in its environment variable"
_FIX_MODEL = "The server knows no such model or address. Correct the model's name or the URL"


def http_error(status: int, headers: Mapping[str, str], body: bytes) -> TrialError:
    """Return the error for a response whose status is not a success."""
    document: Any = None
    with suppress(ValueError, RecursionError):
        document = msgspec.json.decode(body)
    if isinstance(document, list) and document:  # Gemini's, when a stream was asked for
        document = document[0]
    details = document.get("error") if isinstance(document, dict) else None
    if isinstance(details, str):
        details = document | {"message": details}
    error = _classify(status, details or document, _retry_after(headers))
    error.message, error.body = f"HTTP {status}: {body.decode(errors='replace')}", body
    if headers.get("x-should-retry") == "false":
        error.retryable = False
    return error


def embedded_error(details: Any) -> TrialError:
    """Return the error for an `error` member of a response whose status was a success."""
    codes = _codes(details)
    stated = (int(code) for code in codes if re.fullmatch(r"[45][0-9]{2}", code))
    implied = (
        status for code in codes for pattern, status in _STATUS_OF_CODE.items() if pattern.fullmatch(code)
    )
    named = (
        status
        for status, known in ((429, _QUOTA_CODES), (401, _KEY_CODES), (404, _MODEL_CODES))
        if known.intersection(codes)
    )
    error = _classify(next(stated, 0) or next(named, 0) or next(implied, 500), details, None)
    error.message = f"the reply held an error: {details}"
    return error


def _classify(status: int, details: Any, wait: float | None) -> TrialError:
    codes = set(_codes(details))
    message = str(details.get("message")) if isinstance(details, dict) else ""
    wait = _retry_delay(details) if wait is None else wait
    error = TrialError(ErrorKind.REJECTED, "", status, retry_after=wait)
    used_up = status == 429 and ((wait or 0) > LONGEST_BACKOFF or _is_daily_quota(details))
    if status == 402 or used_up or codes & _QUOTA_CODES or (status < 500 and _QUOTA_MESSAGE.match(message)):
        error.kind, error.remedy = ErrorKind.QUOTA, _FIX_QUOTA
    elif status == 429:
        error.kind, error.retryable, error.harmless = ErrorKind.RATE_LIMIT, True, True
    elif status >= 500 or status in (408, 409):
        error.kind, error.retryable = ErrorKind.SERVER, True
    elif status == 401 or codes & _KEY_CODES or _KEY_MESSAGE.match(message):
        error.remedy = _FIX_KEY
    elif status == 404 or codes & _MODEL_CODES or _MODEL_MESSAGE.match(message):
        error.remedy = _FIX_MODEL
    return error


def _objects(parent: Any, key: str) -> list[dict[str, Any]]:
    """Return the object, or the objects in the list, under a key."""
    value = parent.get(key) if isinstance(parent, dict) else None
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def _codes(details: Any) -> list[str]:
    if not isinstance(details, dict):
        return []
    codes = [details.get(key) for key in ("code", "type", "status")]
    codes += [each.get(key) for each in _objects(details, "details") for key in ("error_code", "reason")]
    return [str(code).lower() for code in codes if code]


def _is_daily_quota(details: Any) -> bool:
    """Gemini names the quota in a QuotaFailure, and advises a short wait even for a daily one."""
    violations = (each for detail in _objects(details, "details") for each in _objects(detail, "violations"))
    return any("PerDay" in str(violation.get("quotaId")) for violation in violations)


def _retry_delay(details: Any) -> float | None:
    """Gemini gives the wait in a RetryInfo, as "34s"."""
    delays = (
        _seconds(str(each.get("retryDelay")).removesuffix("s")) for each in _objects(details, "details")
    )
    return next((delay for delay in delays if delay is not None), None)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
        if (wait := _seconds(headers.get(name, ""))) is not None:
            return wait / scale
    if "retry-after" in headers:
        from email.utils import mktime_tz, parsedate_tz

        with suppress(OverflowError, ValueError):
            if date := parsedate_tz(headers["retry-after"]):
                return max(0.0, mktime_tz(date) - time.time())
    return None


def _seconds(text: str) -> float | None:
    with suppress(ValueError):
        if 0 <= (seconds := float(text)) < math.inf:
            return seconds
    return None
