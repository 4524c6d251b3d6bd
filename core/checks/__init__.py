"""The kinds of check. Each is imported only when a suite uses it."""

CHECK_KINDS = {
    "equals": "flipwatch.core.checks.text:Equals",
    "contains": "flipwatch.core.checks.text:Contains",
    "not_contains": "flipwatch.core.checks.text:NotContains",
    "one_of": "flipwatch.core.checks.text:OneOf",
    "number": "flipwatch.core.checks.number:Number",
    "regex": "flipwatch.core.checks.regex:Regex",
    "json": "flipwatch.core.checks.json:Json",
    "tool_called": "flipwatch.core.checks.steps:ToolCalled",
    "tool_not_called": "flipwatch.core.checks.steps:ToolNotCalled",
    "max_steps": "flipwatch.core.checks.steps:MaxSteps",
    "python": "flipwatch.core.checks.python:PythonCheck",
    "command": "flipwatch.core.checks.command:CommandCheck",
    "judge": "flipwatch.core.checks.judge:Judge",
}
