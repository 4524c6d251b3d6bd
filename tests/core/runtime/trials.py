"""Small agents with no dependencies, and single trials of them through the real harness."""

import asyncio
from contextlib import aclosing

import flipwatch
from flipwatch.core.harness.executor import TrialRequest
from flipwatch.core.harness.trial import Harness
from flipwatch.core.runtime.meter import Meter
from flipwatch.core.suite.load import load_suite
from tests.model_server import Say
from tests.projects import SAYS_YES, python_arm

# Each of the simulated server's replies has 100 input tokens, so it costs 10 cents.
PRICES = "[prices.sim]\ninput = 1000\noutput = 0\n"
PLAIN_AGENT = """
    import datetime, json, os, time, urllib.request, uuid
    from concurrent.futures import ThreadPoolExecutor
    def send(path, document, headers={}, url=None, timeout=60):
        url = (url or os.environ["OPENAI_BASE_URL"]) + path
        request = urllib.request.Request(url, json.dumps(document).encode(), headers)
        with urllib.request.urlopen(request, timeout=timeout) as reply:
            return reply.read()
    def ask(said, url=None, path="/chat/completions", timeout=60, headers={}):
        messages = [user(said)] if isinstance(said, str) else said
        reply = json.loads(send(path, {"model": "sim", "messages": messages}, headers, url, timeout))
        return reply.get("choices", [{}])[0].get("message", {}).get("content")
    def attempt(text, **options):
        try:
            return ask(text, **options)
        except OSError:
            return "Sorry."
    def user(text): return {"role": "user", "content": text}
    def system(text): return {"role": "system", "content": text}
    def model(text): return {"role": "assistant", "content": text}
    def tool(text): return {"role": "tool", "content": text}
    def now(): return system(f"It is {datetime.datetime.now().isoformat()}.")
    def answer(text, trial):
        broken = os.path.exists("broken")
"""


def agent(project, server, body, more="", checks=SAYS_YES, **settings):
    project.write("agent.py", PLAIN_AGENT + "".join(f"        {line}\n" for line in body.splitlines()))
    return project.suite(python_arm(more=f'upstream = "{server.url}"\n{more}'), checks, **settings)


def control(project, server, **options):
    calls = len(server.seen)
    summary = flipwatch.control(project.out, **options)
    assert len(server.seen) == calls
    return summary.arms[0].control


def run_trial(project, replay=None, *, arm=0, regrade=None, meter=None, cancel_when=None):
    """Return the result, and what the meter counted."""
    meter = meter or Meter()

    async def run():
        async with aclosing(Harness(load_suite(project.path), meter)) as harness:
            await harness.prepare()
            task = asyncio.create_task(harness.run(TrialRequest(arm, 0, 1, replay=replay, regrade=regrade)))
            while cancel_when and not cancel_when():
                await asyncio.sleep(0.01)
            if cancel_when:
                task.cancel()
                await asyncio.wait([task])
                return None
            return await task

    return asyncio.run(run()), meter.spend


def count_draws(server):
    """Make each of the server's replies differ from every other."""
    server.answer = lambda request: Say(f"yes {len(server.seen)}")
