"""Lines that more than one view shows: a difference between arms, and the spread of scores."""

from collections.abc import Iterator

from rich.cells import cell_len
from textual.content import Content

from flipwatch.core.model.comparison import Comparison
from flipwatch.core.model.rule import Scoring
from flipwatch.core.model.summary import Summary
from flipwatch.core.reports.outline.scores import best_scores
from flipwatch.core.wording import SIMILAR_CASES, THIS_SUITE, Scale, one_line, score
from flipwatch.core.wording.conclusion import deciding_interval, finding_word
from flipwatch.core.wording.glyphs import NONCOMPLIANT
from flipwatch.tui.snapshot import SummarySnapshot
from flipwatch.tui.widgets.names import fit, short
from flipwatch.tui.widgets.plots import Axis, ruler, strip
from flipwatch.tui.widgets.text_pane import PaneLine, line

_FINDINGS = {
    "better": ("▲ better", "bold $pass"),
    "worse": ("▼ worse", "bold $fail"),
    "not worse": ("✓ not worse", "bold $pass"),
    "equivalent": ("= equivalent", "bold $primary"),
    "unproven": ("? unproven", "bold $fault"),
}
# Why a finding may be unproven although its interval leaves out 0.
_DOUBTS = {
    "few runs": "too few runs",
    "errors": "results missing",
    "review": "awaits review",
    "picked": "picked cases",
}
INTERVAL_WORDS = {
    words.label: words.meaning[0].upper() + words.meaning[1:] + "." for words in (SIMILAR_CASES, THIS_SUITE)
}
SPREAD_WORDS = {
    "sd": "Standard deviation: how far a run typically lands from its arm's mean.",
    "• ● ┃": "Runs, heavier where more landed; their mean. The shaded band is one sd either side.",
    NONCOMPLIANT: "A non-compliant run. It broke the task's rules, so no mean or best score counts it.",
}
LABEL_WIDTH = len(SIMILAR_CASES.label) + 2


def interval_line(label: str, drawn: Content, figures: str) -> PaneLine:
    return line((f" {label}".ljust(LABEL_WIDTH), "$muted"), drawn, " ", figures)


def difference_lines(summary: Summary, comparison: Comparison, width: int) -> list[PaneLine]:
    """As in "new − old +5 [−2, +12] ? unproven". What does not fit goes on a further line."""
    pair = (comparison.candidate, comparison.baseline)
    names = (" − ".join(short(name, (width - 3) // 2) for name in pair), "bold")
    scale = Scale.of(comparison.metric)
    figures = f" {scale.difference(comparison.difference, deciding_interval(comparison))}"
    finding, style = _FINDINGS[finding_word(summary, comparison)]
    if comparison.finding == "better" and not comparison.extends and comparison.cases > 1:
        finding += f" on {THIS_SUITE.label}"
    if finding == _FINDINGS["unproven"][0] and comparison.doubt in _DOUBTS:
        finding += f": {_DOUBTS[comparison.doubt]}"
    lines = [Content.styled(*names)]
    for part in (Content(figures), Content.styled(f" {finding}", style)):
        if lines[-1].cell_length + part.cell_length <= width:
            lines[-1] += part
        else:
            lines.append(part)
    return list(map(PaneLine, lines))


def score_title(scoring: Scoring) -> str:
    return f"Score: {one_line(scoring.primary)}, {scoring.direction} is better"


def score_callouts(latest: SummarySnapshot, width: int) -> Iterator[PaneLine]:
    """The two things about scores that a glance should not miss."""
    summary = latest.summary
    if (scores := summary.scores) is None:
        return
    apart, sd = scores.range_of_means, scores.median_sd
    if apart is not None and sd is not None and apart < 2 * sd:  # the bands of one sd either side meet
        runs = "runs" if len(latest.snapshot.index.cases) == 1 else "runs of the suite"
        figures = f"means span {score(apart)}; {runs} vary by {score(sd)} (sd)"
        yield from _callout(("≈ The arms overlap: ", "bold $primary"), figures, width)
    if top := scores.noncompliant_on_top:
        best, of_all = best_scores(summary.arms, scores)
        subject = "The best score is" if top == 1 else f"The {top:,} best scores are"
        lead = (f"{NONCOMPLIANT} {subject} non-compliant: ", "bold $fault")
        yield from _callout(lead, f"{score(of_all)}; best compliant {score(best)}", width)


def _callout(lead: tuple[str, str], text: str, width: int) -> Iterator[PaneLine]:
    return (PaneLine(part) for part in Content.assemble(lead, text).wrap(width))


def strip_plots(latest: SummarySnapshot, width: int) -> Iterator[PaneLine]:
    """Every arm's runs on one axis."""
    snapshot, arms = latest.snapshot, latest.summary.arms
    if (scores := snapshot.scores) is None:
        yield line(("No scores yet.", "$muted"))
        return
    figures = [f"{score(arm.mean)} ±{score(arm.sd)}" for arm in arms]
    label = min(max(map(cell_len, snapshot.arms)), width // 3)
    right = max(map(len, figures))
    axis = Axis.around(scores.span, width - label - right - 2)
    for at, arm in enumerate(arms):
        dots = strip(axis, scores.values[at], snapshot.noncompliant[at], arm.mean, arm.sd)
        yield line(fit(snapshot.arms[at], label), " ", dots, " ", figures[at].rjust(right))
    ends, key = ruler(axis, score(axis.low), score(axis.high)), " ┃mean ±sd"
    spare = width - ends.cell_length - len(key)
    indent = min(label + 1, spare)
    yield line(" " * indent, ends, " " * (spare - indent), (key, "$muted"))
