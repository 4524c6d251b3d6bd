"""What shared calls save, and whether the gate holds with them: `python -m benchmarks.sharing`.

Suites of 50 cases run through the real runner against a simulated model. The change is to one tool, which a
fifth of the cases reach half-way through a trial.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import flipwatch
from benchmarks.gate import CHANGES, Way, decisions, print_table
from benchmarks.simulation import SUITES
from flipwatch.core.model.summary import Summary

CASES, TOUCHED, LEAST_RUNS, CLEARED = 50, 0.2, 5, 0.8
KINDS = ("typical", "agentic")

# The last number in a request is the chance that its reply passes.
MODEL = """
import json, random, re, httpx

def serve(request):
    text = json.loads(request.content)["messages"][-1]["content"]
    reply = "yes" if random.random() < float(re.findall(r"[0-9.e-]*[0-9]", text)[-1]) else "no"
    choice = {"message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1}
    return httpx.Response(200, json={"model": "simulated", "choices": [choice], "usage": usage})
"""
AGENT = """
import json, os, urllib.request

def ask(text):
    body = json.dumps({"model": "simulated", "messages": [{"role": "user", "content": text}]})
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode()) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]

def answer(text):
    question = json.loads(text)
    ask(question["first"])
    return ask(question[os.environ["VERSION"]])
"""
ARMS = {
    "agent": 'kind = "python"\nfunction = "agent:answer"\nupstream = "{url}"\nenv = {{ VERSION = "{name}" }}',
    "model": 'kind = "openai"\nmodel = "simulated"\nbase_url = "{url}"\nprompt = "{{{{ {name} }}}}"',
}


def run(folder: Path, kind: str, change: str, arm: str, seed: int, **options: Any) -> Summary:
    chances = SUITES[kind](np.random.default_rng(seed), CASES)
    touched = np.arange(CASES) < TOUCHED * CASES
    lines = []
    for case, (old, new) in enumerate(zip(chances, CHANGES[change](chances, touched), strict=True)):
        texts = {"first": f"case {case}", "old": f"case {case}, old tool: {old:.6f}"}
        texts["new"] = f"case {case}, new tool: {new:.6f}" if touched[case] else texts["old"]
        lines.append(json.dumps({"id": f"c{case}", "input": json.dumps(texts), **texts}))
    (folder / "cases.jsonl").write_text("\n".join(lines))
    (folder / "model.py").write_text(MODEL)
    (folder / "agent.py").write_text(AGENT)
    arms = (
        f"[arms.{name}]\n" + ARMS[arm].format(name=name, url="simulated:model:serve")
        for name in ("old", "new")
    )
    check = '[[checks]]\nkind = "contains"\nvalue = "yes"'
    (folder / "suite.toml").write_text("\n".join(['cases = "cases.jsonl"\nsimulated = true', *arms, check]))
    out = folder / options.pop("out", "out.flipwatch")
    out.unlink(missing_ok=True)
    return flipwatch.run(folder / "suite.toml", out=out, seed=seed, concurrency=2, **options)


def runs_to_clear(kind: str, touched: float, repeats: int) -> int:
    """The fewest runs with which a harmless change passes four times in five, by `benchmarks.gate`."""
    for runs in range(LEAST_RUNS, sys.maxsize):
        found = (
            decisions(kind, CHANGES["the same"], Way(runs, touched=touched), seed) for seed in range(repeats)
        )
        if fmean(next(looks)[0] == "pass" for looks in found) >= CLEARED:
            break
    return runs


def savings(folder: Path, kind: str, repeats: int) -> list[str]:
    def live_calls(runs: int, **options: Any) -> int:
        spend = run(folder, kind, "the same", "agent", 0, repeat=runs, **options).spend
        assert spend
        return spend.calls

    alone, shared = runs_to_clear(kind, 1.0, repeats), runs_to_clear(kind, TOUCHED, repeats)
    plain = live_calls(alone, out="plain.flipwatch")
    both = live_calls(shared, share=True)
    stored = live_calls(shared, share=True, against=folder / "plain.flipwatch")
    cells = (f"{calls:,} at {shared} runs ({calls / plain:.2f}×)" for calls in (both, stored))
    return [kind, f"{plain:,} at {alone} runs", *cells]


def errors(folder: Path, kind: str, repeats: int) -> list[str]:
    same, worse = (
        [run(folder, kind, change, "model", seed, repeat=LEAST_RUNS, share=True) for seed in range(repeats)]
        for change in ("the same", "1 margin worse")
    )
    chances = np.array([SUITES[kind](np.random.default_rng(seed), CASES) for seed in range(repeats)])
    truths = {
        "mean": chances.mean(),
        "flip_rate": (1 - chances**LEAST_RUNS - (1 - chances) ** LEAST_RUNS).mean(),
    }
    biases = (
        ", ".join(
            f"{100 * (fmean(getattr(each.arms[arm], figure) for each in same) - truth):+.1f}"
            for arm in (0, 1)
        )
        for figure, truth in truths.items()
    )
    blocked, passed = (
        sum(each.decision == "blocked" for each in same),
        sum(each.decision == "pass" for each in worse),
    )
    return [kind, *biases, f"{blocked} of {repeats}", f"{passed} of {repeats}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("calls", "errors"), help="print one table")
    parser.add_argument("--repeats", type=int, default=200, help="experiments for each figure")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if options.only != "errors":
            header = [
                "Live calls to clear a harmless change",
                "independent arms",
                "`--share`",
                "and `--against`",
            ]
            print_table(header, (savings(Path(name), kind, options.repeats) for kind in KINDS))
        if options.only != "calls":
            header = [
                "With `--share`",
                "pass rates' bias, points",
                "flip rates' bias",
                "identical arms blocked",
            ]
            rows = (errors(Path(name), kind, options.repeats) for kind in KINDS)
            print_table([*header, "one margin passed"], rows)


if __name__ == "__main__":
    main()
