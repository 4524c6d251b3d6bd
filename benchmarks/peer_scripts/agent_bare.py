"""The floor: the agent in one process, with nothing kept."""

import asyncio
import sys

from reading_agent import answer

cases, runs, concurrency = map(int, sys.argv[1:])
trials = iter([case for _ in range(runs) for case in range(cases)])


async def work():
    for case in trials:
        assert "yes" in await answer(f"Question {case}: answer yes or no.")


async def main():
    await asyncio.gather(*(work() for _ in range(concurrency)))


asyncio.run(main())
