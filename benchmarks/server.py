"""A simulated chat completions server on loopback. The prompt may tell it how to behave.

A prompt such as `pass=0.3 fault=overload rate=0.02` passes 30% of calls, and gets that fault on 2%.
"""

import asyncio
import json
import random
import re
import socket
import subprocess
import sys
from contextlib import contextmanager

from aiohttp import web

SOON = {"retry-after-ms": "5"}
STREAM = "text/event-stream"


def _error(status, headers=None, **error):
    return lambda: web.json_response({"error": error}, status=status, headers=headers)


def _events(*events):
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return lambda: web.Response(text=text, content_type=STREAM)


_STARTED = {"choices": [{"delta": {"content": "yes"}}]}
# Name → the error kind that it must end as, and the reply.
FAULTS = {
    "throttle": ("rate_limit", _error(429, SOON, message="slow down")),
    "quota": ("quota", _error(429, code="insufficient_quota")),
    "no_credit": ("quota", _error(402, message="no credit")),
    "internal": ("server", _error(500, SOON, message="oops")),
    "overload": ("server", _error(529, SOON, type="overloaded_error")),
    "too_long": ("rejected", _error(400, code="context_length_exceeded")),
    "error_as_200": ("server", _error(200, code=502, message="provider down")),
    "stream_error": ("server", _events(_STARTED, {"error": {"message": "lost"}})),
    "stream_cut": ("bad_reply", _events(_STARTED)),
    "not_json": ("bad_reply", lambda: web.Response(text="<html>Gateway</html>")),
    "no_choices": ("bad_reply", lambda: web.json_response({"choices": []})),
    "hang_up": ("connection", None),
    "hang": ("timeout", None),
}


async def _serve(latency):
    luck = random.Random(0)

    async def complete(request):
        body = await request.clone(client_max_size=0).read()
        told = dict(re.findall(r"(\w+)=([\w.]+)", body[:1000].decode(errors="replace")))
        if latency:
            await asyncio.sleep(latency)
        if luck.random() < float(told.get("rate", 0)):
            if reply := FAULTS[told["fault"]][1]:
                return reply()
            await asyncio.sleep(60 if told["fault"] == "hang" else 0)
            request.transport.abort()
        text = "yes" if luck.random() < float(told.get("pass", 0.8)) else "no"
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 30, "completion_tokens": 1, "total_tokens": 31}
        head = {"id": "c", "object": "chat.completion", "created": 1, "model": "simulated"}
        if request.path.endswith("/messages"):
            said = {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
            return web.json_response(head | said | {"usage": {"input_tokens": 30, "output_tokens": 1}})
        return web.json_response(head | {"choices": [choice], "usage": usage})

    listener = socket.create_server(("127.0.0.1", 0))
    runner = web.ServerRunner(web.Server(complete, access_log=None, handler_cancellation=True))
    await runner.setup()
    await web.SockSite(runner, listener, backlog=4096).start()
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    await asyncio.to_thread(sys.stdin.read)  # ends with whoever started it


@contextmanager
def serving(latency=0.0):
    """The server's URL, while it runs in a process of its own."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-P", __file__, str(latency)], text=True, **pipes) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


if __name__ == "__main__":
    asyncio.run(_serve(float(sys.argv[1])))
