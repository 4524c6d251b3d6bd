"""The agent in Inspect AI, whose bridge puts the OpenAI SDK's calls in the log."""

import os
import sys

import reading_agent
from inspect_ai import Task, eval
from inspect_ai.agent import agent, agent_bridge
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes

cases, runs, concurrency = map(int, sys.argv[1:])
os.environ |= {"LOCAL_BASE_URL": os.environ["OPENAI_BASE_URL"], "LOCAL_API_KEY": "none"}


@agent
def bridged():
    async def execute(state):
        async with agent_bridge(state) as bridge:
            assert "yes" in await reading_agent.answer(state.messages[0].text, "inspect")
            return bridge.state

    return execute


samples = [Sample(f"Question {case}: answer yes or no.", target="yes") for case in range(cases)]
task = Task(samples, solver=bridged(), scorer=includes(), epochs=runs)
(log,) = eval(
    task, "openai-api/local/simulated", max_connections=concurrency, display="none", log_dir="traces"
)
assert log.status == "success", log.error
