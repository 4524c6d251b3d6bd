"""A simulated model on loopback that calls the first tool it is offered so many times, and then says yes."""

import asyncio
import json
import socket
import subprocess
import sys
from contextlib import contextmanager

from aiohttp import web


async def _serve(tool_calls, latency):
    async def complete(request):
        body = await request.clone(client_max_size=2**26).json()
        await asyncio.sleep(latency)
        turn = sum(message["role"] == "tool" for message in body["messages"])
        message, finish = {"role": "assistant", "content": "yes"}, "stop"
        if turn < tool_calls:
            tool = body["tools"][0]["function"]
            arguments = dict.fromkeys(tool["parameters"]["properties"], f"page {turn}")
            function = {"name": tool["name"], "arguments": json.dumps(arguments)}
            call = {"id": f"call_{turn}", "type": "function", "function": function}
            message, finish = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
        tokens = request.content_length // 4
        usage = {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        head = {"id": "c", "object": "chat.completion", "created": 1, "model": "simulated"}
        return web.json_response(head | {"choices": [choice], "usage": usage})

    listener = socket.create_server(("127.0.0.1", 0))
    runner = web.ServerRunner(web.Server(complete, access_log=None))
    await runner.setup()
    await web.SockSite(runner, listener, backlog=4096).start()
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    await asyncio.to_thread(sys.stdin.read)  # ends with whoever started it


@contextmanager
def serving(tool_calls, latency=0.0):
    """Yield the server's URL, while it runs in a process of its own."""
    command = [sys.executable, "-P", __file__, str(tool_calls), str(latency)]
    with subprocess.Popen(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), float(sys.argv[2])))
