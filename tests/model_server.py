"""A simulated model server on loopback that speaks every wire format."""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Say:
    """A model's turn, written in the format of whichever request it answers."""

    text: str | None = "yes"
    tool: str | None = None
    arguments: str = "{}"
    finish: str | None = None
    model: str = "sim-1"
    delay: float = 0.0
    cut: bool = False  # the stream closes cleanly before its last events
    reasoning: str = ""


@dataclass
class Raw:
    """A response given whole. The body is bytes, text, or anything else as JSON."""

    status: int = 200
    body: object = ""
    headers: dict = field(default_factory=dict)


HANG_UP = object()


@dataclass
class Seen:
    """A request that the server received."""

    path: str
    headers: dict
    body: dict
    time: float

    @property
    def text(self):
        return json.dumps(self.body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class ModelServer:
    """Set `answer` to a function of the request, or queue replies with `script`."""

    def __init__(self):
        self.seen = []
        self.answer = lambda request: Say()
        self.in_flight = self.peak = 0
        self._script = []
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), type("Handler", (_Handler,), {"owner": self}))
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = self.origin + "/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def script(self, *replies):
        self._script += replies

    def reply_to(self, request):
        with self._lock:
            self.seen.append(request)
            reply = self._script.pop(0) if self._script else self.answer(request)
            self.in_flight += 1
            self.peak = max(self.peak, self.in_flight)
        time.sleep(getattr(reply, "delay", 0))
        with self._lock:
            self.in_flight -= 1
        return reply


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.owner.reply_to(Seen(self.path, headers, body, time.monotonic()))
        if reply is HANG_UP:
            self.close_connection = True
            return
        if isinstance(reply, Say):
            reply = written(reply, self.path.partition("?")[0], body)
        data = reply.body
        if not isinstance(data, bytes):
            data = (data if isinstance(data, str) else json.dumps(data)).encode()
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in ({"content-type": "application/json"} | reply.headers).items():
                self.send_header(name, value)
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST


def written(say, path, request):
    name = re.split("[/:]", path)[-1]
    document, events = _FORMATS[name](say)
    events = events[:2] if say.cut else events
    if name in ("chat", "generate") and request.get("stream", True):
        lines = "".join(json.dumps(event) + "\n" for event in events)
        return Raw(200, lines, {"content-type": "application/x-ndjson"})
    return stream(events) if request.get("stream") or name == "streamGenerateContent" else Raw(200, document)


def stream(events):
    def line(event):
        if isinstance(event, str):
            return f"data: {event}\n\n"
        return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"

    return Raw(200, "".join(map(line, events)), {"content-type": "text/event-stream"})


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _chat(say):
    head = {"id": "c1", "object": "chat.completion", "created": 1, "model": say.model}
    finish = say.finish or ("tool_calls" if say.tool else "stop")
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 20,
        "total_tokens": 120,
        "prompt_tokens_details": {"cached_tokens": 60},
        "completion_tokens_details": {"reasoning_tokens": 5},
    }
    message = {"role": "assistant", "content": say.text}
    deltas = [{"role": "assistant", "content": half} for half in _halves(say.text or "")]
    if say.tool:
        call = {
            "id": "call_1",
            "type": "function",
            "function": {"name": say.tool, "arguments": say.arguments},
        }
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        first, second = _halves(say.arguments)
        opening = call | {"index": 0, "function": {"name": say.tool, "arguments": first}}
        rest = {"index": 0, "function": {"arguments": second}}
        deltas = [{"role": "assistant", "tool_calls": [opening]}, {"tool_calls": [rest]}]
    if say.reasoning:
        message["reasoning_content"] = say.reasoning
        deltas = [{"reasoning_content": half} for half in _halves(say.reasoning)] + deltas
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events += [chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}]
    events += [chunk | {"choices": [], "usage": usage}, "[DONE]"]
    return head | {
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": usage,
    }, events


def _messages(say):
    usage = {"input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10}
    head = {"id": "m1", "type": "message", "role": "assistant", "model": say.model}
    stop = say.finish or ("tool_use" if say.tool else "end_turn")
    if say.tool:
        empty = {"type": "tool_use", "id": "toolu_1", "name": say.tool, "input": {}}
        block = empty | {"input": json.loads(say.arguments)}
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(say.arguments)]
    else:
        empty, block = {"type": "text", "text": ""}, {"type": "text", "text": say.text}
        deltas = [{"type": "text_delta", "text": half} for half in _halves(say.text)]
    blocks = [(empty, deltas, block)]
    if say.reasoning:
        thinking = {"type": "thinking", "thinking": "", "signature": "s"}
        pieces = [{"type": "thinking_delta", "thinking": half} for half in _halves(say.reasoning)]
        blocks.insert(0, (thinking, pieces, thinking | {"thinking": say.reasoning}))
    events = [
        {"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 1}}}
    ]
    for index, (empty, deltas, _) in enumerate(blocks):
        events += [{"type": "content_block_start", "index": index, "content_block": empty}]
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events += [{"type": "content_block_stop", "index": index}]
    events += [{"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 20}}]
    events += [{"type": "message_stop"}]
    content = [block for *_, block in blocks]
    return head | {"content": content, "stop_reason": stop, "usage": usage | {"output_tokens": 20}}, events


def _responses(say):
    content = [{"type": "output_text", "text": say.text, "annotations": []}]
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
    if say.tool:
        item = {"type": "function_call", "call_id": "call_1", "name": say.tool, "arguments": say.arguments}
    usage = {"input_tokens": 100, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 60}}
    head = {"id": "resp_1", "object": "response", "model": say.model, "error": None}
    thought = {
        "type": "reasoning",
        "id": "rs_1",
        "summary": [{"type": "summary_text", "text": say.reasoning}],
    }
    output = [thought, item] if say.reasoning else [item]
    document = head | {"status": "completed", "output": output, "usage": usage}
    events = [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": document},
    ]
    return document, events


def _gemini(say):
    def chunk(parts, **ending):
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, **ending}],
            "modelVersion": say.model,
        }

    parts = [{"text": say.reasoning, "thought": True}] if say.reasoning else []
    if say.tool:
        parts += [{"functionCall": {"name": say.tool, "args": json.loads(say.arguments)}}, {"text": ""}]
    else:
        parts += [{"text": half} for half in _halves(say.text)]
    counts = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 15}
    usage = {"usageMetadata": counts | {"thoughtsTokenCount": 5, "totalTokenCount": 120}}
    finish = say.finish or "STOP"
    events = [*(chunk([part]) for part in parts), chunk([], finishReason=finish) | usage]
    return chunk(parts, finishReason=finish) | usage, events


def _ollama(say, generate=False):
    def chunk(content, **more):
        message = {"response": content} if generate else {"role": "assistant", "content": content}
        return {"model": say.model, "done": False} | (
            message | more if generate else {"message": message | more}
        )

    more = {"thinking": say.reasoning} if say.reasoning else {}
    if say.tool:
        more["tool_calls"] = [{"function": {"name": say.tool, "arguments": json.loads(say.arguments)}}]
    text = "" if say.tool else say.text
    first, second = _halves(text)
    ending = {"done": True, "done_reason": say.finish or "stop", "prompt_eval_count": 100, "eval_count": 20}
    return chunk(text, **more) | ending, [chunk(first, **more), chunk(second), chunk("") | ending]


_FORMATS = {
    "completions": _chat,
    "messages": _messages,
    "responses": _responses,
    "generateContent": _gemini,
    "streamGenerateContent": _gemini,
    "chat": _ollama,
    "generate": lambda say: _ollama(say, generate=True),
}
