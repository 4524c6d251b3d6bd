"""A model's response, alike for every wire format, and how it ended."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from flipwatch.core.model.records import ErrorKind, Flag, Usage
from flipwatch.core.model.trace import Step
from flipwatch.core.model.trial_error import TrialError, bad_reply
from flipwatch.core.parsing.transcript import block_kind, chat_steps, content_text
from flipwatch.core.providers.wire.usage import Billed, token_counts

# Gateways pass on the finish reasons of the vendor behind them, so one table serves every format.
_TOOL_ENDINGS = ("tool_calls", "tool_call", "tool_use", "function_call")
_ENDINGS = {
    **dict.fromkeys(
        ("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed", *_TOOL_ENDINGS), 0
    ),
    **dict.fromkeys(
        (
            *("length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"),
            *("max_messages", "reasoning_deadline_exceeded", "repetition"),
            *("pause_turn", "compaction", "continuation", "steered"),  # the caller must ask for the rest
        ),
        Flag.TRUNCATED,
    ),
    **dict.fromkeys(
        (
            *("content_filter", "content_filtered", "guardrail_intervened", "sensitive", "error_toxic"),
            *("safety", "recitation", "language", "blocklist", "prohibited_content", "spii", "escalation"),
            *("image_safety", "image_prohibited_content", "image_recitation", "model_armor"),
        ),
        Flag.FILTERED,
    ),
    "refusal": Flag.REFUSED,
}
_SERVER_ENDINGS = (
    "error",
    "abort",
    "insufficient_system_resource",
    "network_error",
    "timeout",
    "server_timeout",
)
_TEXT_BLOCKS = ("text", "output_text", "refusal")
# How chat templates write a tool call, when the server has no parser to take it out of the text.
_TOOL_CALL_IN_TEXT = re.compile(
    r"<(?:\w+:)?tool_call>|\[TOOL_CALLS]|<\|python_tag\|>|<function=|<function_calls>|<\|tool_call|<｜tool▁call"
    r"""|\A\s*+(?:```\w*\s*+)?\[?\{\s*"name":\s*"[^"]+",\s*"(?:arguments|parameters)":"""  # Llama's
)


class ModelResponse(Struct):
    """What one call gave."""

    steps: list[Step]
    model: str = ""
    billed: list[Billed] = []  # empty when the server reported no usage
    flags: int = 0
    raw: str = ""  # the text as it came, with any reasoning that the server left in it
    id: str = ""
    pending: bool = False  # it runs in the background, and a later request will fetch it

    @property
    def text(self) -> str:
        """The answer, without reasoning."""
        return "\n".join(step.text for step in self.steps if step.kind == "assistant")

    @property
    def usage(self) -> Usage | None:
        counts = [token_counts(part.units) for part in self.billed]
        return sum(counts[1:], counts[0]) if counts else None


@dataclass(eq=False, kw_only=True)
class FailedResponse(TrialError):
    """A response that cannot be graded, although its tokens may have been billed."""

    response: ModelResponse


def build_response(
    messages: list[dict[str, Any]],
    finish: Any,
    model: Any,
    billed: list[Billed],
    ignored: Collection[str] = (),
) -> ModelResponse:
    """Read the model's chat messages. `ignored` are the types of block that hold neither text nor an action.

    Raise a FailedResponse unless `finish` is a known way for a model to stop, or is absent.
    """
    response = ModelResponse([], str(model or ""), billed)
    unread = []
    for message in messages:
        content = message.get("content")
        if isinstance(content, list):
            unread += [block.get("type") for block in content if not _is_readable(block, ignored)]
            message["content"] = [block for block in content if _is_readable(block, ())]
            content = [block for block in message["content"] if block_kind(block) == "content"]
        if message["role"] == "assistant":
            response.raw += content_text(content, "")
    steps = response.steps = chat_steps(messages)
    steps += [unread_step(f"the response holds a part of the unknown type {name!r}") for name in unread]
    ending = str(finish or "stop").partition(":")[0].strip().lower()
    calls = [step.name for step in steps if step.kind == "tool_call"]
    in_harmony = "to=functions." in response.raw
    in_text = in_harmony or _TOOL_CALL_IN_TEXT.search(response.text or response.raw)
    if not all(calls) or (not calls and (in_text or ending in _TOOL_ENDINGS)):
        steps.append(unread_step("the model made a tool call that the server did not give as one"))
    if ending not in _ENDINGS:
        gave_up = ending in _SERVER_ENDINGS
        cause = "the server gave up" if gave_up else "the model did not stop in a normal way"
        kind = ErrorKind.SERVER if gave_up else ErrorKind.BAD_REPLY
        raise FailedResponse(
            kind, f"{cause}: the finish reason is {finish!r}", retryable=gave_up, response=response
        )
    response.flags = _ENDINGS[ending]
    return response


def _is_readable(block: Any, ignored: Collection[str]) -> bool:
    if isinstance(block, str) or block_kind(block) != "content":
        return True
    return block.get("type") in _TEXT_BLOCKS or block.get("type") in ignored


def unread_step(reason: str) -> Step:
    """Return the step that stands for something not understood. It makes checks on steps an error."""
    return Step("unread", reason)


def unfinished() -> TrialError:
    return bad_reply("the stream closed before the model had finished", retryable=True)
