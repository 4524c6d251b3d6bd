"""Separates a model's reasoning from its answer, where a server leaves both in one text."""

import json
import re

# The marks that open and close reasoning in open models' chat templates.
_MARKS = {
    **{
        f"<{tag}>": f"</{tag}>"
        for tag in ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")
    },
    "[think]": "[/think]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",  # Cohere
    "<|channel>thought": "<channel|>",  # Gemma
}
_MARK = re.compile("|".join(map(re.escape, [*_MARKS, *_MARKS.values(), "```"])), re.I | re.A)
_QUOTES = ("`", '"', "'")
_ARTICLES = (" the ", " a ", "The ")
_ANSWER_WRAPPER = re.compile(r"<\|(?:(?:begin|end)_of_solution|(?:START|END)_RESPONSE)\|>")
# Marks in plain words count only at the very start: harmony's, once its tokens are dropped, and Granite's.
_PLAIN_MARKS = {
    re.compile(r"analysis(?=[A-Z]|.*assistantfinal)", re.S): "assistantfinal",
    re.compile(r"\s*Here is my thought process:(?=.*Here is my response:)", re.S): "Here is my response:",
}
# OpenAI's harmony format.
_CHANNEL = re.compile(r"(?:<\|start\|>assistant)?<\|channel\|>(\w++).{0,200}?<\|message\|>")
_CHANNEL_END = re.compile(r"<\|(?:end|return|call)\|>")


def split_reasoning(text: str) -> tuple[str, str]:
    """Return the reasoning and the answer. A text with no reasoning is the answer, unchanged."""
    if not (split := _split_channels(text) or _split_plain(text) or _split_marks(text)) or _is_json(text):
        return "", text
    reasoning, answer = split
    return "\n\n".join(filter(None, map(str.strip, reasoning))), _ANSWER_WRAPPER.sub("", answer).strip()


def _split_marks(text: str) -> tuple[list[str], str] | None:
    """Reasoning opens at the start of a line, and runs to its closing mark or to the end.

    A closing mark alone ends reasoning that the chat template opened. A mark that is quoted, and a pair that
    opens inside a line or a code block, belong to the answer.
    """
    reasoning: list[str] = []
    answer: list[str] = []
    taken = 0  # the text before this is in one of the two lists
    awaited, in_reasoning, in_code = "", False, False
    marks = list(_MARK.finditer(text))
    last = {mark[0].lower(): mark for mark in marks}  # it closes open reasoning even between quotes
    for mark in marks:
        name = mark[0].lower()
        if name == "```":
            in_code ^= not in_reasoning
        elif (awaited and name != awaited) or (
            _is_quoted(text, mark) and not (in_reasoning and last[name] is mark)
        ):
            continue
        elif name in _MARKS:
            awaited = _MARKS[name]
            if in_reasoning := not in_code and _starts_line(text, taken, mark.start()):
                answer.append(text[taken : mark.start()])
                taken = mark.end()
        elif not awaited and text.endswith(_ARTICLES, 0, mark.start()):  # as in "strip the </think> tag"
            continue
        else:
            if not awaited:
                reasoning += answer
                answer, in_code = [], False
            if in_reasoning or not awaited:
                reasoning.append(text[taken : mark.start()])
                taken = mark.end()
            awaited, in_reasoning = "", False
    (reasoning if in_reasoning else answer).append(text[taken:])
    return (reasoning, "".join(answer)) if reasoning else None


def _starts_line(text: str, earliest: int, position: int) -> bool:
    while position > earliest and text[position - 1] in " \t\ufeff":
        position -= 1
    return position == earliest or text[position - 1] == "\n"


def _is_quoted(text: str, mark: re.Match[str]) -> bool:
    before, after = text[mark.start() - 1 : mark.start()], text[mark.end() : mark.end() + 1]
    return before == after and before in _QUOTES


def _split_plain(text: str) -> tuple[list[str], str] | None:
    for opening, closing in _PLAIN_MARKS.items():
        if opened := opening.match(text):
            reasoning, _, answer = text[opened.end() :].partition(closing)
            return [reasoning], answer
    return None


def _split_channels(text: str) -> tuple[list[str], str] | None:
    """Only the `final` channel is the answer."""
    opening, *rest = _CHANNEL.split(text) if "<|channel|>" in text else [text]
    if not rest or opening.endswith(_QUOTES):
        return None
    channels, messages = (
        ["analysis", *rest[::2]],
        [_CHANNEL_END.sub("", each) for each in [opening, *rest[1::2]]],
    )
    pairs = list(zip(channels, messages, strict=True))
    answer = "\n".join(message for channel, message in pairs if channel == "final")
    return [message for channel, message in pairs if channel != "final"], answer


def _is_json(text: str) -> bool:
    """A mark in a JSON document is inside one of its strings."""
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True
