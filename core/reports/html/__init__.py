"""The report as one page that needs no network and runs no script."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from flipwatch.core.model.results import Source
from flipwatch.core.model.summary import Summary
from flipwatch.core.reports import outline
from flipwatch.core.reports.html.grid import case_grid, score_strips
from flipwatch.core.reports.html.traces import case_traces
from flipwatch.core.reports.outline.blocks import flat
from flipwatch.core.summary.tally import tally
from flipwatch.core.wording.glyphs import GLYPHS


def render(source: Source, summary: Summary) -> str:
    arms, counts = outline.shown_positions(summary), tally(source.results)
    traces = case_traces(source, counts, arms)
    return render_template(
        "page.html",
        name=summary.name,
        opening=outline.opening(source, summary),
        sections=outline.sections(source, summary),
        grid=case_grid(source.results, counts, arms, {one.place for one in traces.shown}),
        strips=score_strips(source.results, summary, arms),
        traces=traces,
        glyphs=GLYPHS,
    )


def render_template(file: str, **values: object) -> str:
    """A template of this folder. One that extends base.html is a whole page."""
    templates = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["flat"] = flat
    templates.filters["kind"] = lambda block: type(block).__name__
    return templates.get_template(file).render(values)
