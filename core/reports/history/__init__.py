"""A suite's history as text, JSON and HTML."""

from flipwatch.core.history import History
from flipwatch.core.reports import json, text
from flipwatch.core.reports.history import outline
from flipwatch.core.reports.history.chart import Chart
from flipwatch.core.reports.layout import wrapped
from flipwatch.core.reports.outline.blocks import MOST_ROWS

_TREND_LINES = 5
_HTML_CELLS = 30_000  # of the grid; the cases past that are left to the JSON and the screen
_HTML_EXPERIMENTS = 120


def render(format: str, history: History) -> str:
    """`format` is text, json or html."""
    return {"text": _text, "json": json.encode, "html": _html}[format](history)


def _text(history: History) -> str:
    chart = Chart(history, text.WIDTH - 2)
    chart.show(len(history.experiments) - 1)
    rows = [*chart.heading(_TREND_LINES), *(chart.case_row(case) for case in history.cases[:MOST_ROWS])]
    *said, command = outline.opening(history)
    lines = [*(line for sentence in said for line in wrapped(sentence, text.WIDTH)), command, ""]
    lines += [outline.grid_title(history, len(chart.columns), MOST_ROWS)]
    lines += ["  " + "".join(piece for piece, _ in row).rstrip() for row in rows]
    lines += ["  " + line for line in wrapped(chart.legend, text.WIDTH - 2)]
    for section in outline.sections(history, MOST_ROWS):
        lines += ["", *text.section_lines(section)]
    return "\n".join(lines) + "\n"


def _html(history: History) -> str:
    from flipwatch.core.reports.html import render_template

    chart = Chart(history, 0)
    chart.columns = range(len(history.experiments))[-_HTML_EXPERIMENTS:]
    cases = history.cases[: _HTML_CELLS // len(chart.columns)]
    return render_template(
        "history.html",
        history=history,
        opening=outline.opening(history),
        sections=outline.sections(history, 1000),
        title=outline.grid_title(history, len(chart.columns), len(cases)),
        labels=outline.labels(history),
        chart=chart,
        cases=cases,
    )
