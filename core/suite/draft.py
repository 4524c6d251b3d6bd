"""Drafts a suite for a user's own function and case file."""

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from flipwatch.core.errors import InputError
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.runtime.sources import module_files
from flipwatch.core.suite.case_files import find_cases
from flipwatch.core.wording import counted

_USUAL_NAMES = {
    "input": ("input", "question", "prompt", "query", "problem", "task", "text"),
    "expected": ("expected", "answer", "target", "expected_output", "label", "reference", "output"),
}
# For each SDK: what shows that an agent uses it, the variables that hold its address, and its default.
_SERVERS = {
    "openai": (
        r"openai|from agents import",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        "https://api.openai.com/v1",
    ),
    "anthropic": (r"anthropic", ("ANTHROPIC_BASE_URL",), "https://api.anthropic.com"),
}
_TEMPLATE = """\
# To run it:  flipwatch run {file}

name = {name}
cases = {cases}
repeat = {repeat}        # runs of each case
concurrency = 8   # trials at a time
# spending_cap = 5   # dollars
{columns}
# An arm is one version under test. The first is the baseline; add a second to compare them.
[arms.current]
kind = "python"
function = {function}
{upstream}

# Other kinds of check: equals, one_of, number, regex, json, tool_called, command, python, judge.
[[checks]]
{check}
"""
_RUNS = 5


class Draft(NamedTuple):
    """The text of a suite, and what was chosen for it in words."""

    text: str
    description: str


def draft_suite(function: str, cases: Path, suite: Path) -> Draft:
    """`function` and `cases` are as seen from the current folder."""
    module, _, name = function.rpartition(":")
    if not (module and name):
        raise InputError("--function", "expected module:name, such as agent:answer")
    found = [fields for _, fields in find_cases(str(cases), {}, Path(), str(suite))]
    columns = {field: _column(field, found, cases) for field in _USUAL_NAMES}
    check, passes = _check([as_text(fields.get(columns["expected"])).strip() for fields in found])
    source = Path(module_files(module)[0])
    if source.is_file() and suite.parent.resolve() != Path.cwd():
        function = f"{os.path.relpath(source, suite.parent)}:{name}"
    upstream = _upstream(source)
    renamed = "".join(
        f"{field} = {_quoted(column)}\n" for field, column in columns.items() if field != column
    )
    text = _TEMPLATE.format(
        file=suite.name,
        name=_quoted(source.stem),
        cases=_quoted(os.path.relpath(cases, suite.parent)),
        repeat=_RUNS,
        columns=f"\n[columns]\n{renamed}" if renamed else "",
        function=_quoted(function),
        upstream=f"upstream = {upstream}   # where its model calls go; they are recorded on the way"
        if upstream
        else '# upstream = "https://api.openai.com/v1"   # records its model calls, for traces and forks',
        check=check,
    )
    size = f"It runs {counted(len(found), 'case')} {_RUNS} times each."
    return Draft(text, f"{size} A trial passes if its output {passes} the case's {columns['expected']!r}.")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # a JSON string is a TOML string too


def _column(field: str, found: list[dict[str, Any]], file: Path) -> str:
    names = {name.casefold(): name for fields in found for name in fields}
    if column := next((names[usual] for usual in _USUAL_NAMES[field] if usual in names), None):
        return column
    raise InputError(
        file, f"no column is named {' or '.join(_USUAL_NAMES[field][:3])}; it has: {', '.join(names)}"
    )


def _check(expected: list[str]) -> tuple[str, str]:
    """Return the keys of the check that suits these answers, and what it asks of an output."""
    if all(re.fullmatch(r"[-+]?\d+(\.\d+)?", text) for text in expected):
        keys = (
            """kind = "number"\n# extract = 'Answer: (.*)'   # needed if the output holds other numbers too"""
        )
        return keys, "holds one number, equal to"
    if all(re.fullmatch(r"\w([\w -]*\w)?", text, re.ASCII) for text in expected):
        return (
            """kind = "regex"\nvalue = '\\b{{ expected }}\\b'\nignore_case = true""",
            "has, as whole words,",
        )
    return 'kind = "equals"\nignore_case = true', "equals"


def _upstream(source: Path) -> str:
    """Return the address that the agent would call by itself, as TOML; "" if it uses no known SDK."""
    from dotenv import dotenv_values

    if not source.is_file():
        return ""
    folder = source.resolve().parent
    code = " ".join(file.read_text(errors="replace") for file in folder.glob("*.py"))
    variables: dict[str, str | None] = {}
    for parent in reversed([folder, *folder.parents]):
        variables |= dotenv_values(parent / ".env")
    variables |= os.environ
    servers = {
        sdk: next(filter(None, map(variables.get, names)), default)
        for sdk, (sign, names, default) in _SERVERS.items()
        if re.search(sign, code, re.I)
    }
    if len(servers) > 1:
        return "{ " + ", ".join(f"{sdk} = {_quoted(url)}" for sdk, url in servers.items()) + " }"
    return "".join(map(_quoted, servers.values()))
