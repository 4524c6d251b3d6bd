import json

import pytest

from flipwatch.core.providers.faults import http_error

RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34.5s"}
ECHO = "insufficient_quota invalid_api_key model_not_found, two per day; Your credit balance is too low"


def classify(status, error):
    return http_error(status, {}, json.dumps({"error": error}).encode())


def gemini_quota(name):
    return {
        "code": 429,
        "status": "RESOURCE_EXHAUSTED",
        "details": [{"violations": [{"quotaId": name}]}, RETRY_INFO],
    }


@pytest.mark.parametrize(
    ("status", "kind"), [(400, "rejected"), (403, "rejected"), (429, "rate_limit"), (500, "server")]
)
def test_echoed_text_never_sets_the_kind_or_stops_the_run(status, kind):
    for error in (
        {"code": "tool_use_failed", "failed_generation": ECHO},
        {"message": f"Bad input: {ECHO}"},
        ECHO,
    ):
        found = classify(status, error)
        assert (found.kind.word, found.remedy) == (kind, "")


@pytest.mark.parametrize(
    ("status", "error", "kind", "advice"),
    [
        (
            400,
            {"message": "You have reached your specified API usage limits. You will regain access soon."},
            "quota",
            "credit",
        ),
        (400, {"message": "Your credit balance is too low to access the API."}, "quota", "credit"),
        (
            429,
            {"message": "Rate limit reached for model `m` on tokens per day (TPD): Limit 9"},
            "quota",
            "credit",
        ),
        (429, {"message": "Rate limit reached for m on tokens per min (TPM): Limit 9"}, "rate_limit", ""),
        (429, gemini_quota("GenerateRequestsPerDayPerProjectPerModel"), "quota", "credit"),
        (429, gemini_quota("GenerateRequestsPerMinutePerProjectPerModel"), "rate_limit", ""),
        (400, {"status": "INVALID_ARGUMENT", "details": [{"reason": "API_KEY_INVALID"}]}, "rejected", "key"),
        (400, {"message": "a/b is not a valid model ID"}, "rejected", "model's name"),
    ],
)
def test_vendors_own_errors(status, error, kind, advice):
    found = classify(status, error)
    assert found.kind.word == kind and advice in found.remedy and bool(advice) == bool(found.remedy)


def test_geminis_retry_delay_is_the_wait():
    error = gemini_quota("PerMinute")
    assert classify(429, error).retry_after == 34.5
    assert http_error(429, {}, json.dumps([{"error": error}]).encode()).retry_after == 34.5
