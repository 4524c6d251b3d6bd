"""Responses in each wire format, as servers really send them."""

import json

import pytest

from flipwatch.core.model.records import ErrorKind, Flag, Usage
from flipwatch.core.model.trace import Step
from flipwatch.core.model.trial_error import TrialError
from flipwatch.core.parsing.transcript import chat_steps
from flipwatch.core.providers.wire import FailedResponse, read_request, read_response
from tests.model_server import Say, stream, written

CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
GEMINI = "/v1beta/models/flash:generateContent"
PATHS = [CHAT, "/openai/deployments/d/chat/completions", MESSAGES, RESPONSES, GEMINI, "/api/chat"]


def read(path, document, method="POST"):
    return read_response(read_request(method, path, b"{}"), json.dumps(document).encode(), "application/json")


def read_stream(path, events):
    return read_response(read_request("POST", path, b"{}"), stream(events).body.encode(), "text/event-stream")


def read_say(path, say, streamed):
    path = path.replace(":generate", ":streamGenerate") if streamed else path
    raw = written(say, path, {"stream": streamed})
    body = raw.body if streamed else json.dumps(raw.body)
    return read_response(
        read_request("POST", path, b"{}"), body.encode(), raw.headers.get("content-type", "")
    )


def chat(message, finish="stop", **more):
    return {"choices": [{"message": message, "finish_reason": finish}], **more}


def deltas(*pieces, finish="stop"):
    return [*({"choices": [{"delta": piece}]} for piece in pieces), {"choices": [{"finish_reason": finish}]}]


def kinds(response):
    return [step.kind for step in response.steps]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("path", PATHS)
def test_every_format_gives_the_same_steps(path, streamed):
    thought = Step("reasoning", "Hm, Oslo?")
    for say in (Say("Bern", reasoning="Hm, Oslo?"), Say("<think>Hm, Oslo?</think>Bern")):
        response = read_say(path, say, streamed)
        assert (response.steps, response.model) == ([thought, Step("assistant", "Bern")], "sim-1")
        assert (response.raw, response.usage.input, response.usage.output) == (say.text, 100, 20)
    acted = read_say(path, Say(tool="find", arguments='{"n": 1}', reasoning="Hm, Oslo?"), streamed)
    assert acted.steps == [thought, Step("tool_call", name="find", arguments={"n": 1})]


@pytest.mark.parametrize("path", PATHS)
def test_a_stream_that_closes_early_is_an_error(path):
    with pytest.raises(TrialError, match="closed before"):
        read_say(path, Say(cut=True), True)


@pytest.mark.parametrize(
    "message",
    [
        {"content": "Bern", "reasoning": "Oslo?", "reasoning_content": "Oslo?"},
        {"content": "Bern", "reasoning_details": [{"type": "reasoning.text", "text": "Oslo?"}]},
        {
            "content": [
                {"type": "thinking", "thinking": [{"type": "text", "text": "Oslo?"}]},
                {"type": "text", "text": "Bern"},
            ]
        },
        {
            "content": [
                {"type": "reasoning", "summary": [{"text": "Oslo?"}]},
                {"type": "text", "text": "Bern"},
            ]
        },
    ],
)
def test_reasoning_in_fields_and_blocks(message):
    expected = [Step("reasoning", "Oslo?"), Step("assistant", "Bern")]
    assert read(CHAT, chat(message)).steps == read_stream(CHAT, deltas(message)).steps == expected


def test_a_stream_may_mix_lists_of_blocks_with_text():
    thought = {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "so"}]}]}
    response = read_stream(CHAT, deltas(thought, thought, {"content": "Be"}, {"content": "rn"}))
    assert response.steps == [Step("reasoning", "soso"), Step("assistant", "Bern")]


def test_text_that_citations_cut_up_is_joined():
    blocks = [{"type": "text", "text": text} for text in ("Snow is ", "white", ".")]
    assert read(MESSAGES, {"content": blocks, "stop_reason": "end_turn"}).text == "Snow is white."


def piece(name="", arguments="", **more):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **more}]}


@pytest.mark.parametrize(
    "pieces",
    [
        [piece("find", '{"n":1}', index=0, id="a"), piece("pay", '{"n":2}', index=0, id="b")],
        [piece("find", '{"n":1}', index=0), piece("pay", '{"n":2}', index=0)],
        [piece("find", '{"n"', id="a"), piece("", ":1}"), piece("pay", '{"n"', id="b"), piece("", ":2}")],
        [piece("find", '{"n":1}', index=None, id=""), piece("pay", {"n": 2}, index=None, id="")],
        [
            piece("find", index=0),
            piece("pay", index=1),
            piece("", '{"n":2}', index=1),
            piece("", '{"n":1}', index=0),
        ],
        [
            piece("find", '{"n"', index=0, id="a"),
            piece("find", ":1}", index=0, id="a"),
            piece("pay", '{"n":2}', index=1),
        ],
        [
            piece("fi", index=0),
            piece("nd", '{"n":1}', index=0),
            piece("pay", '{"n"', index=1, id="x"),
            piece("", ":2}", index=1, id="y"),
        ],
        [
            {"function_call": {"name": "find", "arguments": '{"n":1}'}},
            {"function_call": {"name": "pay", "arguments": '{"n":2}'}},
        ],
    ],
)
def test_no_streamed_tool_call_is_lost(pieces):
    steps = read_stream(CHAT, deltas(*pieces)).steps
    assert [(step.name, step.arguments) for step in steps] == [("find", {"n": 1}), ("pay", {"n": 2})]


def test_one_tool_called_twice_under_one_index():
    steps = read_stream(
        CHAT, deltas(piece("pay", '{"n":1}', index=0), piece("pay", '{"n":2}', index=0))
    ).steps
    assert [step.arguments for step in steps] == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize(
    ("path", "document"),
    [
        (CHAT, chat({"content": ""}, "tool_calls")),
        (CHAT, chat({"content": "a", "tool_calls": {"name": "pay"}})),
        (CHAT, chat({"content": "a", "executed_tools": [{"type": "search"}]})),
        (CHAT, chat({"tool_calls": [{"type": "new", "new": {"name": "pay"}}]})),
        (CHAT, chat({"content": '<tool_call>{"name": "pay"}</tool_call>'})),
        (CHAT, chat({"content": '```json\n{"name": "pay", "parameters": {}}\n```'})),
        (CHAT, chat({"content": '<minimax:tool_call><invoke name="pay">'})),
        (CHAT, chat({"content": '<think>ok\n<tool_call>{"name": "pay"}</tool_call>'})),
        (CHAT, {"choices": [{"message": {"content": "a"}}, {"message": piece("pay")}]}),
        (MESSAGES, {"content": [{"type": "new_action"}], "stop_reason": "end_turn"}),
        (RESPONSES, {"status": "completed", "output": [{"type": "new_action"}]}),
        (GEMINI, {"candidates": [{"content": {"parts": [{"newAction": {"a": 1}}]}, "finishReason": "STOP"}]}),
        ("/model/m/converse", {"output": {}}),
        ("/v1/threads/t/runs", {"id": "run"}),
        ("/v1/messages/batches", {"id": "batch"}),
    ],
)
def test_what_is_not_understood_is_marked_unread(path, document):
    assert "unread" in kinds(read(path, document))


def test_calls_in_which_no_model_can_act():
    assert (
        read("/v1/models", {}, "GET")
        is read("/v1/messages/count_tokens", {})
        is read("/api/show", {})
        is None
    )
    for path, document in [
        ("/v1/embeddings", {"usage": {"prompt_tokens": 8}}),
        ("/api/embed", {"prompt_eval_count": 8}),
    ]:
        assert (read(path, document).steps, read(path, document).usage) == ([], Usage(8))


def test_hosted_tools_are_tool_calls():
    items = [
        {"type": "web_search_call", "action": {"query": "q"}},
        {"type": "mcp_approval_request", "name": "pay"},
    ]
    assert [step.name for step in read(RESPONSES, {"output": items}).steps] == ["web_search", "pay"]


@pytest.mark.parametrize(
    ("finish", "flag"),
    [
        ("model_length", Flag.TRUNCATED),
        ("MAX_TOKENS", Flag.TRUNCATED),
        ("content_filter: SAFETY", Flag.FILTERED),
        ("sensitive", Flag.FILTERED),
        ("eos", 0),
    ],
)
def test_known_finish_reasons(finish, flag):
    assert read(CHAT, chat({"content": "a"}, finish)).flags == flag
    assert read_stream(CHAT, deltas({"content": "a"}, finish=finish) + deltas()).flags == flag


@pytest.mark.parametrize("path", [CHAT, MESSAGES, GEMINI, "/api/chat"])
@pytest.mark.parametrize(("finish", "kind"), [("abort", ErrorKind.SERVER), ("novel", ErrorKind.BAD_REPLY)])
def test_any_other_finish_reason_is_an_error_whose_tokens_count(path, finish, kind):
    with pytest.raises(FailedResponse, match=finish) as raised:
        read_say(path, Say(finish=finish), False)
    assert (raised.value.kind, raised.value.response.usage.output) == (kind, 20)


def test_a_blocked_prompt_is_filtered():
    assert read(GEMINI, {"promptFeedback": {"blockReason": "OTHER"}}).flags == Flag.FILTERED


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("server_error", ErrorKind.SERVER),
        ("rate_limit_exceeded", ErrorKind.RATE_LIMIT),
        ("insufficient_quota", ErrorKind.QUOTA),
        ("invalid_prompt", ErrorKind.REJECTED),
        ("context_length_exceeded", ErrorKind.REJECTED),
        ("bio_policy", ErrorKind.REJECTED),
    ],
)
def test_a_failed_response_has_the_kind_of_its_code(code, kind):
    failed = {"status": "failed", "error": {"code": code, "message": "m"}}
    for event in ({"type": "response.failed", "response": failed}, {"type": "error", "code": code}):
        with pytest.raises(TrialError) as raised:
            read_stream(RESPONSES, [event])
        assert (raised.value.kind, raised.value.retryable) == (
            kind,
            kind in (ErrorKind.SERVER, ErrorKind.RATE_LIMIT),
        )


def test_a_background_response_is_read_from_the_request_that_fetches_it():
    queued = read(RESPONSES, {"id": "r1", "status": "queued", "output": []})
    done = {"id": "r1", "status": "completed", "output": [{"type": "function_call", "name": "pay"}]}
    fetched = read(f"{RESPONSES}/r1", done, "GET")
    assert (queued.pending, queued.id, fetched.pending, fetched.id) == (True, "r1", False, "r1")
    assert kinds(fetched) == ["tool_call"]


def test_items_that_the_last_event_does_not_repeat():
    events = [
        {"type": "response.output_item.done", "item": {"type": "function_call", "name": "pay"}},
        {"type": "response.completed", "response": {"status": "completed", "output": []}},
    ]
    assert kinds(read_stream(RESPONSES, events)) == ["tool_call"]


def test_a_gemini_request_as_a_conversation():
    body = {
        "system_instruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"parts": [{"text": "Where?"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "find"}, "thoughtSignature": "x"}]},
            {"role": "user", "parts": [{"function_response": {"name": "find", "response": {"at": 1}}}]},
        ],
    }
    request = read_request("POST", f"{GEMINI}?key=k", json.dumps(body).encode())
    assert request.model == "flash"
    assert chat_steps(request.messages) == [
        Step("system", "Be brief."),
        Step("user", "Where?"),
        Step("tool_call", name="find", arguments={}),
        Step("tool_result", '{"at": 1}', "find"),
    ]
