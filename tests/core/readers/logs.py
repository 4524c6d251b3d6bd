"""Simulated results in each tool's format. A trial is (case, run, passed), with None for an error."""

import json
import struct
import zipfile
import zlib

import zstandard

from tests.core.readers.figures import lines, written

TRIALS = [("a", 1, True), ("a", 2, False), ("b", 1, None), ("b", 2, True)]
GRID = {"a": "PF", "b": "EP"}
CHAT = [
    {"role": "user", "content": "Where is my order?"},
    {
        "role": "assistant",
        "tool_calls": [{"id": "1", "function": {"name": "find", "arguments": '{"order": 7}'}}],
    },
    {"role": "tool", "tool_call_id": "1", "content": "shipped"},
    {"role": "assistant", "content": "It has shipped."},
]


def tau_bench(trials=TRIALS):
    return [
        {
            "task_id": case,
            "trial": run - 1,
            "reward": float(bool(passed)),
            "info": {"error": "RateLimitError"} if passed is None else {"task": {"instruction": "Ask."}},
            "traj": [] if passed is None else CHAT,
        }
        for case, run, passed in trials
    ]


def tau2_bench(trials=TRIALS, planned=2):
    used = {"prompt_tokens": 10, "completion_tokens": 2}
    return {
        "info": {"num_trials": planned, "agent_info": {"llm": "model-a"}},
        "tasks": [
            {"id": case, "user_scenario": "Ask."} for case in dict.fromkeys(case for case, _, _ in trials)
        ],
        "simulations": [
            {
                "task_id": case,
                "trial": run - 1,
                "termination_reason": "infrastructure_error" if passed is None else "user_stop",
                "info": {"error": "RateLimitError"} if passed is None else None,
                "reward_info": None if passed is None else {"reward": float(passed)},
                "agent_cost": 0.25,
                "messages": [message | {"usage": used} for message in CHAT],
            }
            for case, run, passed in trials
        ],
    }


def terminal_bench(trials=TRIALS, planned=2):
    return {
        "results": [
            {
                "task_id": case,
                "trial_name": f"{case}.{run}-of-{planned}.2026-01-01__00-00-00",
                "instruction": "Ask.",
                "is_resolved": passed,
                "failure_mode": "test_timeout" if passed is None else "agent_timeout",
            }
            for case, run, passed in reversed(trials)
        ]
    }


def promptfoo(trials=TRIALS, provider="model-a", column=0):
    results = [
        {
            "success": bool(passed),
            "failureReason": {True: 0, False: 1, None: 2}[passed],
            "error": {True: None, False: "Expected yes", None: "API error: 429"}[passed],
            "gradingResult": None if passed is None else {"pass": passed, "reason": "Expected yes"},
            "provider": {"id": provider},
            "prompt": {"raw": "Ask.", "label": "{{q}}"},
            "promptIdx": column,
            "testIdx": at,
            "vars": {"q": case},
            "testCase": {"description": case, "vars": {"q": case}},
            "response": {"output": "yes" if passed else "no", "tokenUsage": {"prompt": 10, "completion": 2}},
        }
        for at, (case, _, passed) in enumerate(trials)
    ]
    return {"results": {"version": 3, "results": results}}


def inspect_log(trials=TRIALS, planned=2, model="model-a", task="orders", task_id=""):
    return {
        "status": "success",
        "eval": {"task": task, "task_id": task_id, "model": model, "config": {"epochs": planned}},
        "samples": [
            {
                "id": case,
                "epoch": run,
                "input": "Ask.",
                "messages": CHAT,
                "output": {"choices": [{"message": CHAT[-1], "stop_reason": "stop"}]},
                "scores": {} if passed is None else {"match": {"value": "C" if passed else "I"}},
                "error": {"message": "RateLimitError()"} if passed is None else None,
            }
            for case, run, passed in trials
        ],
    }


def inspect_archive(path, log, zstd=True):
    members = {f"samples/{sample['id']}_epoch_{sample['epoch']}.json": sample for sample in log["samples"]}
    members |= {"summaries.json": log["samples"], "header.json": log | {"samples": None}}
    members = {name: json.dumps(content).encode() for name, content in members.items()}
    if zstd:
        return written(path, _zstandard_zip(members))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def _zstandard_zip(members):
    """Each member in two frames, as Inspect writes its large ones."""
    body, directory = bytearray(), bytearray()
    for name, data in members.items():
        packed = zstandard.compress(data[:9]) + zstandard.compress(data[9:])
        shared = struct.pack(
            "<5H3I2H", 63, 0, 93, 0, 33, zlib.crc32(data), len(packed), len(data), len(name), 0
        )
        directory += b"PK\1\2?\0" + shared + struct.pack("<3H2I", 0, 0, 0, 0, len(body)) + name.encode()
        body += b"PK\3\4" + shared + name.encode() + packed
    end = struct.pack("<4H2IH", 0, 0, len(members), len(members), len(directory), len(body), 0)
    return bytes(body + directory + b"PK\5\6" + end)


def harbor_trial(case, run, passed, **fields):
    return {
        "task_name": case,
        "agent_info": {"name": "shell", "model_info": {"name": "model-a"}},
        "agent_result": {"n_input_tokens": 10, "n_cache_tokens": 4, "n_output_tokens": 2, "cost_usd": 0.25},
        "verifier_result": None if passed is None else {"rewards": {"reward": float(passed)}},
        "exception_info": {"exception_type": "ApiRateLimitError"} if passed is None else None,
        "finished_at": f"{2000 + run}-01-01T00:00:00Z",
    } | fields


def harbor_job(folder, trials=TRIALS, finished="2026-01-01T00:00:00Z"):
    written(folder / "config.json", {"job_name": "job"})
    written(folder / "result.json", {"n_total_trials": len(trials), "stats": {}, "finished_at": finished})
    for case, run, passed in trials:
        trial = folder / f"{case}__{99 - run}"
        written(trial / "result.json", harbor_trial(case, run, passed))
        written(trial / "verifier/reward.json", {"reward": 1})
    return folder


def junit(trials=TRIALS):
    inner = {True: "", False: '<failure message="not yes"/>', None: '<error message="rate limit"/>'}
    tests = "".join(
        f'<testcase name="{case}" time="0.5">{inner[passed]}</testcase>' for case, _, passed in trials
    )
    return f'<testsuites><testsuite name="evals">{tests}</testsuite></testsuites>'


def lm_eval_sample(task, doc_id, filter="none", **metrics):
    return {
        "doc_id": doc_id,
        "doc": {"question": f"{task} {doc_id}"},
        "target": "42",
        "arguments": {"gen_args_0": {"arg_0": f"Q: {task} {doc_id}", "arg_1": {"do_sample": True}}},
        "resps": [["41"]],
        "filtered_resps": ["41"],
        "filter": filter,
        "metrics": list(metrics),
        "doc_hash": f"{zlib.crc32(f'{task} {doc_id}'.encode()):064x}"[::-1],
    } | metrics


def lm_eval_run(folder, tasks, day=1, shots=0):
    date = f"2026-01-0{day}T03-04-05.678901"
    for task, marks in tasks.items():
        samples = (lm_eval_sample(task, at, exact_match=float(mark)) for at, mark in enumerate(marks))
        written(folder / f"samples_{task}_{date}.jsonl", lines(*samples))
    summary = {
        "results": {task: {"exact_match,none": sum(marks) / len(marks)} for task, marks in tasks.items()},
        "versions": {},
        "n-shot": dict.fromkeys(tasks, shots),
        "config": {"model": "hf", "model_args": "pretrained=org/model"},
        "git_hash": "abc1234",
        "date": 1.7e9,
        "model_name": "org/model",
    }
    return written(folder / f"results_{date}.json", summary)


def evalplus(tasks):
    """Each task has a pair of statuses for each solution."""
    found = {
        task: [{"solution": "def f(): ...", "base_status": base, "plus_status": plus} for base, plus in pairs]
        for task, pairs in tasks.items()
    }
    return {"date": "2026-01-02 03:04", "hash": "fe585eb4", "eval": found}


def swe_bench_run(folder, model, run):
    root = folder / f"logs/run_evaluation/{run}"
    written(root / "run.json", {"dataset": "bench", "created_at": "2026-01-02T03:04:05+00:00"})
    endings = {
        "slow": "Traceback\nTest timed out after 1800 seconds.",
        "unapplied": ">>>>> Patch Apply Failed",
    }
    for instance in ("fixed", "unfixed", "infra", *endings):
        written(root / model / instance / "run_instance.log", endings.get(instance, "Grading"))
        written(root / model / instance / "patch.diff", "+x")
        if instance not in endings:
            tests = {"FAIL_TO_PASS": {"success": [], "failure": [] if instance == "fixed" else ["test_a"]}}
            report = {"patch_exists": True, "resolved": instance == "fixed", "tests_status": tests}
            report["infra_failure"] = instance == "infra"
            written(root / model / instance / "report.json", {instance: report})
    written(
        folder / "predictions.jsonl", lines({"instance_id": "fixed", "model_patch": "+x", "result": "?!"})
    )
    report = {
        "total_instances": 6,
        "resolved_ids": ["fixed"],
        "unresolved_ids": ["infra", "unfixed"],
        "empty_patch_ids": ["empty"],
        "infra_failure_ids": ["infra"],
        "error_ids": list(endings),
    }
    return written(folder / f"{model}.{run}.json", report)


def deepeval_case(name, question, *results):
    """A metric's result is whether it passed, or its error."""
    metrics = [
        {"name": f"metric {at}", "threshold": 0.5, "success": result is True}
        | ({"error": result} if isinstance(result, str) else {"score": 0.9 if result else 0.1})
        for at, result in enumerate(results)
    ]
    success = all(result is True for result in results)
    return {
        "name": name,
        "input": question,
        "actualOutput": "Yes.",
        "success": success,
        "metricsData": metrics,
    }


def deepeval_run(tests, temperature=0):
    settings = {"model": "model-a", "temperature": str(temperature)}
    return {"testCases": tests, "conversationalTestCases": [], "testFailed": 1, "hyperparameters": settings}
