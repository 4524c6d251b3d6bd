from flipwatch.core.model.trace import Step
from flipwatch.core.parsing.transcript import chat_steps
from tests.core.readers.logs import CHAT

STEPS = [
    Step("user", "Where is my order?"),
    Step("tool_call", name="find", arguments={"order": 7}),
    Step("tool_result", "shipped", "find"),
    Step("assistant", "It has shipped."),
]


def test_openai_and_anthropic_messages_give_the_same_steps():
    call = {"type": "tool_use", "id": "1", "name": "find", "input": {"order": 7}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "shipped"}]}
    anthropic = [
        {"role": "user", "content": "Where is my order?"},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, call]},
        {"role": "user", "content": [result]},
        {"role": "assistant", "content": [{"type": "text", "text": "It has shipped."}]},
    ]
    assert chat_steps(CHAT) == STEPS
    assert chat_steps(anthropic) == [STEPS[0], Step("reasoning", "Hm."), *STEPS[1:]]


def test_broken_arguments_stay_text():
    for arguments in ('{"order": ', "[" * 500 + "]" * 500):
        call = {"function": {"name": "find", "arguments": arguments}}
        assert chat_steps([{"role": "assistant", "tool_calls": [call]}])[0].arguments == arguments


def test_images_refusals_and_junk():
    messages = [
        None,
        {"role": "developer", "content": [{"type": "text", "text": "Look"}, {"type": "image_url"}]},
        {"role": "assistant", "content": None, "refusal": "No.", "tool_calls": 3},
    ]
    assert chat_steps(messages) == [Step("system", "Look\n[image_url]"), Step("assistant", "No.")]
