"""The usual names of a results table's columns. Earlier groups win; within a group there must be one."""

import re
from collections.abc import Callable
from functools import cache

from flipwatch.core.parsing.columns import Column, Digests, Labels, Values
from flipwatch.core.readers.options import ReadOptions

OWN_AMOUNTS = ("judge_cost", "wait", "overhead", "finished")  # these count only in Flipwatch's own report
OWN_FLAGS = ("truncated", "filtered", "refused", "retried")
_USUAL = {  # a name that stands under two roles is stored as the later one needs
    "input": "input | question | query | prompt | instruction | doc_hash",
    "case": "case case_id test_case test_case_id"
    " | task_id test_id sample_id question_id eval_id problem_id problem_idx instance_id item_id"
    " example_id doc_id prompt_id scenario_id query_id qid case_name task_name test_name"
    " | id task test problem item example scenario | name eval eval_name | question query | input",
    "run": "run | run_id | run_number | run_no | run_index | run_idx | trial | trial_id | trial_index"
    " | repeat | repeat_index | repetition | rep | replicate | epoch | attempt | iteration | rollout | seed",
    "arm": "arm | variant version model model_name model_id agent provider config condition treatment method"
    " prompt_version alias model_alias deployment llm",
    "verdict": "verdict | pass passed is_pass pass_fail correct is_correct success is_success resolved"
    " is_resolved solved ok outcome result grade status",
    "score": "score | reward accuracy acc value metric",
    "compliant": "compliant | is_compliant",
    "family": "family | category | group | topic | domain | suite",
    "severity": "severity | sev",
    "critical": "critical",
    "owner": "owner",
    "error": "error | error_kind | error_type | error_message | exception",
    "selection": "selection",
    "later": "later",
    "cost": "cost | cost_usd | total_cost | total_cost_usd",
    "seconds": "seconds | latency_s | duration_s | wall_s | elapsed_s | time_s | latency_seconds"
    " | duration_seconds | duration_sec",
    "milliseconds": "latency_ms | duration_ms | elapsed_ms | time_ms",
    "steps": "steps | n_steps | num_steps",
    "input_tokens": "input_tokens | prompt_tokens | gross_input_tokens | tokens_in",
    "cached_tokens": "cached_tokens",
    "cache_write_tokens": "cache_write_tokens",
    "output_tokens": "output_tokens | completion_tokens | tokens_out",
    "reasoning_tokens": "reasoning_tokens",
    **{name: name for name in (*OWN_AMOUNTS, *OWN_FLAGS, "worker")},
    "output": "output | response | model_response | completion | model_output | prediction",
}
_LABELS = ("case", "run", "arm", "family", "error", "owner", "severity", "worker", *OWN_FLAGS)
_MAY_BE_NESTED = ("family", "cost", "input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens")
RUN_WORDS = ("run", "trial", "repeat", "rep", "epoch", "attempt", "seed", "try", "sample")
_RUN_COLUMN = re.compile(
    rf"(|r|t|(?:{'|'.join(RUN_WORDS)}|result|verdict|score|reward|outcome|passed)s?)"
    r"(\d{1,9})(|result|verdict|score|passed|pass)"
)


def plain(name: str) -> str:
    """`Case ID`, `caseId` and `case_id` are one name."""
    return re.sub(r"[\s_#./()-]+", "", name.lower())


GROUPS = {
    role: [[plain(name) for name in group.split()] for group in text.split("|")]
    for role, text in _USUAL.items()
}
_ROLE_OF = {name: role for role, groups in GROUPS.items() for group in groups for name in group}


def usual_name(name: str) -> str:
    inner = plain(name.rpartition(".")[2])
    return inner if _ROLE_OF.get(inner) in _MAY_BE_NESTED else plain(name)


def role_of(name: str) -> str | None:
    return _ROLE_OF.get(usual_name(name))


def names_arm(name: str) -> bool:
    """Whether a column's name, such as `model` or `base_model`, suggests that it tells arms apart."""
    return role_of(name) == "arm" or plain(name).endswith(("model", "modelname", "alias", "temperature"))


def run_series(name: str) -> tuple[str, int] | None:
    """For a column that holds one run, such as `Run 3`: what such columns share, and its number."""
    match = _RUN_COLUMN.fullmatch(plain(name))
    if not match or (not match[1] and not name.strip("# ").isdigit()):
        return None
    return match[1] + match[3], int(match[2])


def given(options: ReadOptions, role: str) -> tuple[str, ...]:
    value = getattr(options, role, None)
    return value if isinstance(value, tuple) else (value,) if value else ()


def wanted(options: ReadOptions) -> Callable[[str], type[Column] | None]:
    """Which columns to keep, and how."""
    flagged = {plain(name): role for role in GROUPS for name in given(options, role)}

    @cache
    def kind(name: str) -> type[Column] | None:
        role = flagged.get(plain(name)) or role_of(name)
        if role is None:
            return Values if run_series(name) else Labels if names_arm(name) else None
        return Labels if role in _LABELS else Digests if role in ("input", "output") else Values

    return kind
