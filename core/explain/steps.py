"""Two traces lined up on what the agent did, however it worded things."""

import json
from collections import defaultdict, deque
from collections.abc import Sequence

from flipwatch.core.explain.matching import Likeness, best_matches
from flipwatch.core.model.trace import Step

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
        shape: tuple[str, ...] = (step.kind, step.name)
        shapes.append(shape)
        actions.append((*shape, arguments))
        texts.append((*shape, step.text))
    return shapes, actions, texts
