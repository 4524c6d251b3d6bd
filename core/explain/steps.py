"""Two traces lined up on what the agent did, however it worded things."""

import json
from collections import defaultdict, deque
from collections.abc import Sequence

from msgspec import structs

from flipwatch.core.explain.matching import Likeness, best_matches
from flipwatch.core.model.trace import Step, Trace

RESPONSE_KINDS = ("reasoning", "assistant", "tool_call", "unread")

# What a match earns: for the same kind and tool, for the same arguments too, and for the same text.
# One tool call outweighs a long run of chat, so that calls anchor the alignment.
_WEIGHTS = {"tool_call": (400, 600, 1), "tool_result": (40, 60, 5)}
_MESSAGE_WEIGHTS = (2, 0, 3)


def arguments_text(step: Step) -> str:
    """A call's arguments, the same whatever the order of their keys."""
    if step.arguments is None or isinstance(step.arguments, str):
        return step.arguments or ""
    return json.dumps(step.arguments, sort_keys=True, ensure_ascii=False, default=str)


def align(left: Sequence[Step], right: Sequence[Step]) -> list[tuple[int | None, int | None]]:
    """Every step's position, in order, beside its counterpart's or None."""
    weights = [_WEIGHTS.get(step.kind, _MESSAGE_WEIGHTS) for step in left]
    matches = best_matches(
        *(
            Likeness(ours, theirs, [weight[level] for weight in weights])
            for level, (ours, theirs) in enumerate(zip(_keys(left), _keys(right), strict=True))
        )
    )
    pairs: list[tuple[int | None, int | None]] = []
    next_left = next_right = 0
    for i, j in [*matches, (len(left), len(right))]:
        pairs += [(alone, None) for alone in range(next_left, i)]
        pairs += [(None, alone) for alone in range(next_right, j)]
        pairs.append((i, j))
        next_left, next_right = i + 1, j + 1
    return pairs[:-1]


def _keys(steps: Sequence[Step]) -> tuple[list[tuple[str, ...]], ...]:
    """For each step: its kind and tool; those with the call's arguments; those with its text."""
    unanswered: defaultdict[str, deque[str]] = defaultdict(deque)
    shapes, actions, texts = [], [], []
    for step in steps:
        arguments = ""
        if step.kind == "tool_call":
            arguments = arguments_text(step)
            unanswered[step.name].append(arguments)
        elif step.kind == "tool_result" and unanswered[step.name]:
            arguments = unanswered[step.name].popleft()
        shape: tuple[str, ...] = (step.role, step.kind, step.name)
        shapes.append(shape)
        actions.append((*shape, arguments))
        texts.append((*shape, step.text))
    return shapes, actions, texts


def numbered_steps(trace: Trace) -> list[Step]:
    """Return a recorded trace's steps with their calls' numbers, which version-1 files do not hold."""
    if trace.calls or any(step.call for step in trace.steps):
        return trace.steps
    steps, responses, answering = [], 0, False
    for step in trace.steps:
        answering = step.kind in RESPONSE_KINDS and (answering or step.seconds is not None)
        responses += answering and step.seconds is not None
        steps.append(structs.replace(step, call=responses + (not answering)))
    return steps if responses else trace.steps


def count_calls(trace: Trace) -> int:
    return trace.calls or max((s.call for s in numbered_steps(trace) if s.kind in RESPONSE_KINDS), default=0)


def behaviour(trace: Trace) -> int | None:
    """Return a hash of all that the model said and did, or None if the trace holds none of it."""
    acts = [
        (step.name, arguments_text(step), step.text)
        for step in trace.steps
        if step.kind in ("assistant", "tool_call")
    ]
    return hash((trace.output, *acts)) if trace.output or acts else None


def repeats(trace: Trace, original: Trace) -> bool:
    """Return whether every response is known to be the same in both."""
    # An agent that reports its own steps, or a call that was not understood, may hide a difference.
    seen = {step.call for step in trace.steps if step.kind in ("assistant", "tool_call")} - {0}
    return len(seen) == trace.calls == count_calls(original) and behaviour(trace) == behaviour(original)


def repeats_call(trace: Trace, original: Trace, call: int) -> bool:
    """Return whether the response to this call is known to be the same in both."""
    own, before = (
        [
            (step.kind, step.name, arguments_text(step), step.text)
            for step in numbered_steps(each)
            if step.call == call and step.kind in RESPONSE_KINDS
        ]
        for each in (trace, original)
    )
    return bool(own) and own == before and all(kind != "unread" for kind, *_ in own)
