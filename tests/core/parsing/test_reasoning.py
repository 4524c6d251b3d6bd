import random

import pytest

from flipwatch.core.parsing.reasoning import split_reasoning

HARMONY = (
    "<|channel|>analysis<|message|>Oslo?<|end|><|start|>assistant<|channel|>final<|message|>Bern<|return|>"
)


@pytest.mark.parametrize(
    "text",
    [
        "<think>\nOslo?\n</think>\n\nBern",
        "\n <THINK>Oslo?</THINK>Bern",
        "<thinking>Oslo?</thinking>\nBern",
        "<thought>Oslo?</thought>Bern",
        "<reasoning>Oslo?</reasoning>Bern",
        "<seed:think>Oslo?</seed:think>Bern",
        "[THINK]Oslo?[/THINK]Bern",
        "◁think▷Oslo?◁/think▷Bern",
        "<|channel>thought\nOslo?<channel|>Bern",
        "<|START_THINKING|>Oslo?<|END_THINKING|><|START_RESPONSE|>Bern<|END_RESPONSE|>",
        "Oslo?\n</think>\n\nBern",
        "<think></think><think>Oslo?</think>Bern",
        "Bern\n<think>Oslo?</think>",
        "Bern\n<think>Oslo?",
        HARMONY,
        "Here is my thought process: Oslo? Here is my response: Bern",
        "analysisOslo?assistantfinalBern",
    ],
)
def test_every_way_of_marking_reasoning(text):
    assert split_reasoning(text) == ("Oslo?", "Bern")


@pytest.mark.parametrize(
    "text", ["<think>Oslo? Or", "analysisOslo? Or", "<|channel|>analysis<|message|>Oslo? Or"]
)
def test_reasoning_that_is_never_closed_leaves_no_answer(text):
    assert split_reasoning(text) == ("Oslo? Or", "")


def test_reasoning_may_mention_its_own_closing_mark():
    assert split_reasoning("<think>End with </think>? Oslo.</think>Bern")[1] == "Bern"
    assert split_reasoning("<think>```py\n`</think>` ends it</think>Bern")[1] == "Bern"
    assert split_reasoning('<think>It is "Bern"</think>"Bern"')[1] == '"Bern"'


@pytest.mark.parametrize(
    "text",
    [
        " plain\n",
        "The <think> tag opens it.",
        "Models write <think>like this</think> first.",
        "It ends at `</think>`.",
        "Strip the </think> tag.",
        "For example:\n```\n<think>a draft</think>\n```",
        '{"reason": "it left </think> in"}',
        "analysis of the data shows a rise",
    ],
)
def test_an_answer_that_only_mentions_the_marks_is_unchanged(text):
    assert split_reasoning(text) == ("", text)


def test_no_cut_of_a_reply_puts_its_reasoning_in_the_answer():
    generator = random.Random(3)
    for _ in range(200):
        thought = " ".join(generator.choices(["Oslo", "\n", "```", "<think>", "{", '"', "<b>"], k=12))
        text = f"<think>{thought}</think>Bern"
        assert all("Oslo" not in split_reasoning(text[:end])[1] for end in range(len(text) + 1))
