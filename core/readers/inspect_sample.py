"""One sample of an Inspect AI log, as a trial and as a trace."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from flipwatch.core.model.records import UNKNOWN, Flag, Trial, Usage
from flipwatch.core.model.trace import Attempt, CheckResult, Trace
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.parsing.transcript import chat_steps, content_text
from flipwatch.core.readers.named_scores import NamedScores, as_number, numbers_of
from flipwatch.core.readers.result_table import (
    content_digest,
    digest,
    errored,
    fault_kind,
    known,
    set_tokens,
    shaped,
    unix_time,
)
from flipwatch.core.readers.words import outcome_of

ORIGIN = "Inspect AI"
_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}  # correct, partial, incorrect, no answer
_STOPS = dict.fromkeys(("max_tokens", "model_length", "length"), Flag.TRUNCATED) | {
    "content_filter": Flag.FILTERED
}
_ATTACHMENT = "attachment://"


class _Score(Struct):
    """One scorer's result."""

    value: Any = None
    explanation: str | None = None
    reason: str | None = None


class _Usage(Struct):
    """The tokens and cost of one model."""

    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    input_tokens_cache_read: int | None = None
    input_tokens_cache_write: int | None = None
    reasoning_tokens: int | None = None
    total_cost: float | None = None

    def counted(self) -> Usage:
        cached, written = self.input_tokens_cache_read or 0, self.input_tokens_cache_write or 0
        # Older logs have the cached tokens inside `input_tokens`, which their total gives away.
        inside = (
            self.total_tokens == self.input_tokens + self.output_tokens
            and cached + written <= self.input_tokens
        )
        prompt = self.input_tokens + (0 if inside else cached + written)
        return Usage(prompt, cached, written, self.output_tokens, self.reasoning_tokens or 0)


class _Message(Struct):
    """The content of a message."""

    content: Any = None


class _Role(Struct):
    """Who sent a message."""

    role: str = ""


class _Choice(Struct):
    """The model's last reply."""

    message: _Message
    stop_reason: str | None = None


class _Output(Struct):
    """A sample's output."""

    choices: list[_Choice] = []


class _Error(Struct):
    """Why a sample or one of its tries broke."""

    message: str = ""


class Sample(Struct):
    """The fields that make a trial. A sample's summary has most of them too."""

    id: int | str
    epoch: int = 1
    input: str | list[_Message] = ""
    target: Any = None
    choices: list[Any] | None = None
    invalidation: dict[str, Any] | None = None
    scores: dict[str, _Score] | None = None
    score: _Score | None = None  # in logs of version 1
    metadata: dict[str, Any] | None = None
    messages: list[_Role] = []
    output: _Output | None = None
    model_usage: dict[str, _Usage] = {}
    error: _Error | str | None = None
    error_retries: list[_Error] | None = None
    total_time: float | None = None
    completed_at: str | None = None

    @property
    def fault(self) -> str:
        return self.error.message or "an error" if isinstance(self.error, _Error) else self.error or ""

    @property
    def cancelled(self) -> bool:
        """Stopped along with the eval: no trial, and no error."""
        return self.fault.startswith("CancelledError")

    @property
    def choice(self) -> _Choice:
        return self.output.choices[0] if self.output and self.output.choices else _Choice(_Message())

    @property
    def all_scores(self) -> dict[str, _Score]:
        return self.scores or ({"score": self.score} if self.score else {})

    @property
    def case_digest(self) -> str:
        """The target of a multiple-choice question is left out: it is a letter, and choices get shuffled."""
        text = (
            self.input if isinstance(self.input, str) else [content_text(one.content) for one in self.input]
        )
        return content_digest([text, None if self.choices else self.target]) if text else ""

    def withdrawn(self, scorer: str) -> bool:
        """Whether someone invalidated it, or excluded it from this score."""
        score = self.all_scores.get(scorer) or self.all_scores.get(scorer.rpartition(".")[0]) or _Score()
        unscored = score.value is None or score.value != score.value
        return self.invalidation is not None or (score.reason == "excluded" and unscored)

    def values(self, as_labels: bool = False) -> dict[str, Any]:
        """By scorer, or by `scorer.key` where a scorer gives several."""
        values: dict[str, Any] = {}
        for name, score in self.all_scores.items():
            if isinstance(score.value, dict | list):
                parts = score.value.items() if isinstance(score.value, dict) else enumerate(score.value, 1)
                values |= {f"{name}.{key}": value for key, value in parts}
            elif score.value == score.value:  # NaN marks a sample that was left unscored
                values[name] = score.value
        if as_labels:
            return values
        return {
            name: _LETTERS.get(value, value) if isinstance(value, str) else value
            for name, value in values.items()
        }


def sample_trial(sample: Sample, scores: NamedScores, values: Mapping[str, Any]) -> Trial:
    trial = errored(fault_kind(sample.fault)) if sample.fault else scores.trial(values)
    trial.seconds, trial.finished = known(sample.total_time), unix_time(sample.completed_at)
    trial.steps = sum(message.role == "assistant" for message in sample.messages) or UNKNOWN
    trial.digest = digest(content_text(sample.choice.message.content))
    trial.flags = _STOPS.get(sample.choice.stop_reason or "", 0)
    trial.flags |= Flag.RETRIED if sample.error_retries else 0
    if used := list(sample.model_usage.values()):
        trial.flags |= Flag.SEVERAL_MODELS if len(used) > 1 else 0
        set_tokens(trial, sum((usage.counted() for usage in used), Usage()))
        trial.cost = sum(known(usage.total_cost) for usage in used)
    return trial


def sample_trace(load: Callable[[], Any], path: Path) -> Trace:
    found = load()
    sample = shaped(found, Sample, path, ORIGIN)
    attachments = found.get("attachments") or {}

    def resolved(value: Any) -> Any:
        if isinstance(value, str) and value.startswith(_ATTACHMENT):
            return attachments.get(value.removeprefix(_ATTACHMENT), value)
        if isinstance(value, dict):
            return {key: resolved(item) for key, item in value.items()}
        return list(map(resolved, value)) if isinstance(value, list) else value

    given = resolved(found.get("input"))
    return Trace(
        input="\n\n".join(step.text for step in chat_steps(given)) if isinstance(given, list) else given,
        expected=found.get("target") or None,
        output=content_text(resolved(sample.choice.message.content)),
        steps=chat_steps(map(_chat_message, resolved(found.get("messages") or []))),
        checks=_checks(sample),
        attempts=[
            Attempt(0.0, fault_kind(retry.message).word, retry.message)
            for retry in sample.error_retries or []
        ],
        error=sample.fault,
        log=as_text((found.get("error") or {}).get("traceback") or found.get("limit")),
        scores=numbers_of(sample.values()),
        usage={model: usage.counted() for model, usage in sample.model_usage.items()},
    )


def _chat_message(message: dict[str, Any]) -> dict[str, Any]:
    """A tool that failed has its message beside the content."""
    error = message.get("error") if message.get("role") == "tool" else None
    return message | {"content": error["message"]} if isinstance(error, dict) else message


def _checks(sample: Sample) -> list[CheckResult]:
    """The scores that are verdicts."""
    checks = []
    for name, value in sample.values().items():
        outcome = outcome_of({0.0: "fail", 1.0: "pass"}.get(as_number(value), as_text(value)))
        score = sample.all_scores.get(name) or sample.all_scores.get(name.rpartition(".")[0]) or _Score()
        if outcome and outcome.verdict:
            checks.append(CheckResult(name, outcome.verdict, outcome.severity or 3, score.explanation or ""))
    return checks
