"""One agent through Flipwatch and its peers, each keeping full traces on disk. Needs `uv`.

    python -m benchmarks.peer_agents [--cases 64] [--runs 5] [--environments FOLDER]

The agent makes 10 calls a trial on the OpenAI SDK, its context grows to 100 KB, and 64 trials are in flight.
CPU is that of every process but the model's server. With FOLDER the peers' environments are kept there.
"""

import argparse
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import flipwatch
from benchmarks.commands import run_suite, timed
from benchmarks.peers import _install
from benchmarks.tool_server import serving

CONCURRENCY, TOOL_CALLS = 64, 9
SCRIPTS = Path(__file__).with_name("peer_scripts")
BARE = "the bare agent"
PEERS = {
    BARE: ("agent_bare.py", ["openai"]),
    "pydantic-evals": ("agent_with_pydantic_evals.py", ["pydantic-evals", "logfire", "openai"]),
    "Inspect AI": ("agent_with_inspect.py", ["inspect-ai", "openai"]),
}


def run_peer(python, script, folder, cases, runs):
    shutil.rmtree(folder / "traces", ignore_errors=True)
    used = timed([python, SCRIPTS / script, cases, runs, CONCURRENCY], folder)
    return used, sum(file.stat().st_size for file in folder.glob("traces/*"))


def run_flipwatch(python, url, folder, cases, runs):
    function = f"{SCRIPTS / 'reading_agent.py'}:answer"
    arm = f'kind = "python"\nfunction = "{function}"\npython = "{python}"\nupstream = "{url}"\n'
    used = run_suite(folder, arm, cases, repeat=runs, concurrency=CONCURRENCY)
    assert flipwatch.report(folder / "out.flipwatch").arms[0].passed == cases * runs
    return used, (folder / "out.flipwatch").stat().st_size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=64)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--environments", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, serving(TOOL_CALLS) as url:
        folder, tools = Path(name), {}
        os.environ |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "unused"}
        for tool, (script, packages) in PEERS.items():
            home = (options.environments or folder).resolve() / script.removesuffix(".py")
            python, version = (home / "bin/python", "") if home.exists() else _install(home, packages)
            tools[tool if tool == BARE else f"{tool} {version}"] = partial(run_peer, python, script)
            if tool == BARE:  # the agent gets the same SDK under Flipwatch
                tools["Flipwatch"] = partial(run_flipwatch, python, url)
        trials = options.cases * options.runs
        print(f"{options.cases} cases × {options.runs} runs, {CONCURRENCY} in flight")
        print(f"{'':26}{'seconds':>10}{'CPU ms a trial':>16}{'beyond bare':>14}{'MB on disk':>12}")
        bare = None
        for tool, run in tools.items():
            used, size = run(folder, options.cases, options.runs)
            cpu = 1000 * used.cpu / trials
            bare = bare or cpu
            print(
                f"{tool:26}{used.wall:>10.1f}{cpu:>16.1f}{cpu - bare:>14.1f}{size / 1e6:>12.1f}", flush=True
            )


if __name__ == "__main__":
    main()
