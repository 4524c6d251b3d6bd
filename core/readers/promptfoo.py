"""promptfoo: the JSON of `promptfoo eval --output`, or its JSONL with one result on each line."""

import json
from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from flipwatch.core.parsing.documents import as_text
from flipwatch.core.readers.named_scores import NamedScores
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.promptfoo_result import Result, leaves, result_trace, result_trial
from flipwatch.core.readers.result_table import (
    ResultTable,
    TrialRow,
    build_table,
    digest,
    family_of,
    set_start,
    shaped,
    short_name,
    unix_time,
)

ORIGIN = "promptfoo"


def _listed(document: Any) -> Any:
    for _ in range(2):
        document = document.get("results") if isinstance(document, dict) else document
    return document


def recognises(document: Any) -> bool:
    results = _listed(document)
    first = results[0] if isinstance(results, list) and results else None
    return (
        isinstance(first, dict)
        and "success" in first
        and isinstance(first.get("prompt"), dict)
        and not first.keys().isdisjoint(("vars", "testCase"))
    )


def read(document: Any, path: Path, options: ReadOptions) -> ResultTable:
    results = shaped(_listed(document), list[Result], path, ORIGIN)
    if "testCase" not in (first := _listed(document)[0]):
        _order_columns(results, document, path)
        _tell_tests_apart(results)
    results.sort(key=lambda one: (one.test_idx, one.prompt_idx or 0))  # each repeat has its own index
    named = (
        NamedScores(path, [result.scores for result in results], options)
        if options.score or options.scorer
        else None
    )
    arms, factors = _arms(results)
    rows = [
        TrialRow(
            case,
            result_trial(result, named),
            partial(result_trace, result),
            None,
            arm,
            family_of(result.test_case.metadata, options),
            result.provider.id,
            content if "testCase" in first else "",
        )
        for result, arm, (case, content) in zip(results, arms, _cases(results), strict=True)
    ]
    table = build_table(path, ORIGIN, rows, options)
    for arm in table.design.arms:
        arm.factors = factors.get(arm.name, {})
    table.score_name, table.errors_fail = named.name if named else "score", True
    if isinstance(document, dict):
        holder = document["results"] if isinstance(document["results"], dict) else document
        set_start(table.design, unix_time(holder.get("timestamp")))
    if cached := sum(1 for result in results if result.response and result.response.cached):
        table.progress.notes.append(
            f"Replies from promptfoo's cache ({cached:,} of {len(results):,} here) are not fresh runs, "
            "and hide flips. Run it with --no-cache."
        )
    return table


class _Column(Struct):
    """One provider and prompt, in the table of early versions."""

    label: str | None = None
    display: str | None = None
    provider: str | None = None


class _Head(Struct):
    """The columns of that table."""

    prompts: list[_Column] = []


class _Table(Struct):
    """The table of results that early versions write beside the list."""

    head: _Head = field(default_factory=_Head)


def _order_columns(results: list[Result], document: Any, path: Path) -> None:
    """Early versions list results as they finished. Their table says which column is the baseline."""
    nested = isinstance(document, dict) and isinstance(document["results"], dict)
    holder = document["results"] if nested else document
    table = shaped(holder.get("table") or {}, _Table, path, ORIGIN) if isinstance(holder, dict) else _Table()
    places = {(one.provider, one.label or one.display): at for at, one in enumerate(table.head.prompts)}
    for result in results:
        label = result.prompt.label or result.prompt.display
        providers = (result.provider.label, result.provider.id, None)
        found = (places[provider, label] for provider in providers if (provider, label) in places)
        result.prompt_idx = next(found, result.prompt_idx)


def _tell_tests_apart(results: list[Result]) -> None:
    """Early versions keep only a test's variables. Its first assertion, which always runs, says the rest."""
    by_inputs = defaultdict(list)
    for result in results:
        result.test_case.assertions = next((leaf.assertion for leaf in leaves(result.grading_result)), None)
        by_inputs[json.dumps(result.inputs, sort_keys=True)].append(result)
    for alike in by_inputs.values():
        graded = [one for one in alike if one.test_case.assertions]
        tests = {as_text(one.test_case.assertions): one.test_case.assertions for one in graded}
        seen = Counter((one.prompt_idx, as_text(one.test_case.assertions)) for one in graded)
        for result in alike:
            if tests and not result.test_case.assertions:  # an error: it belongs where a run is missing
                _, test = min((seen[result.prompt_idx, test], test) for test in tests)
                seen[result.prompt_idx, test] += 1
                result.test_case.assertions = tests[test]


def _distinct(names: dict[Hashable, str], marks: dict[Hashable, str]) -> dict[Hashable, str]:
    """Where names collide, add each one's mark; where they still do, a number."""
    counts, seen = Counter(names.values()), Counter[str]()
    distinct = {}
    for key, name in names.items():
        marked = f"{name} {marks.get(key, '')}".strip() if counts[name] > 1 else name
        seen[marked] += 1
        distinct[key] = marked if seen[marked] == 1 else f"{marked} ({seen[marked]})"
    return distinct


def _cases(results: list[Result]) -> list[tuple[str, str]]:
    """Return each result's id and digest. Ids come from a test's content, so that they pair across files."""
    keys: list[Hashable] = []
    names: dict[Hashable, str] = {}
    marks: dict[Hashable, str] = {}
    for result in results:
        test = result.test_case
        content = json.dumps([test.description, result.inputs, test.assertions], sort_keys=True)
        keys.append(key := result.repeat_group_id or content)
        if key not in names:
            inputs = ", ".join(f"{name}={as_text(value)}" for name, value in result.inputs.items())
            names[key], marks[key] = (
                short_name(test.description or inputs or "test"),
                f"{digest(content):08x}",
            )
    ids = _distinct(names, marks)
    return [(ids[key], marks[key]) for key in keys]


def _arms(results: list[Result]) -> tuple[list[str], dict[str, dict[str, str]]]:
    """Each result's arm, a provider and a prompt, named after whichever of the two differ."""
    keys = [
        (
            result.prompt_idx,
            result.provider.label or result.provider.id,
            result.prompt_name,
        )
        for result in results
    ]
    columns = dict.fromkeys(keys)
    prompts = {label: at for at, label in enumerate(dict.fromkeys(key[2] for key in columns), 1)}
    providers = {key[1] for key in columns}
    levels: dict[Hashable, dict[str, str]] = {}
    for key in columns:
        _, provider, label = key
        levels[key] = {"provider": provider} if len(providers) > 1 or len(prompts) == 1 else {}
        if len(prompts) > 1:
            levels[key]["prompt"] = (
                label if 0 < len(label) <= 30 and "\n" not in label else f"prompt {prompts[label]}"
            )
    names = _distinct({key: "/".join(found.values()) for key, found in levels.items()}, {})
    return [names[key] for key in keys], {
        names[key]: found for key, found in levels.items() if len(found) > 1
    }
