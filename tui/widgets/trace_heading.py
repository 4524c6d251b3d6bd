"""What stands above a trace: the summary of the case, and each side's name and runs."""

from collections.abc import Sequence

from textual.content import Content
from textual.style import Style

from flipwatch.core.explain.case import Explanation, NextStep
from flipwatch.core.explain.runs import TrialAt, outcomes
from flipwatch.core.model.records import Outcome, Stage
from flipwatch.core.model.results import Results
from flipwatch.core.wording import one_line
from flipwatch.core.wording.glyphs import GLYPHS
from flipwatch.tui.glyphs import COLOURS, CRITICAL
from flipwatch.tui.widgets.text_pane import paragraph
from flipwatch.tui.widgets.trace_lines import STAR

MOST_STARS = 3
_MOST_LEADS, _MOST_GROUPS = 2, 3
_STAGE_WORDS = {
    Stage.LIVE: "run",
    Stage.CONTROL: "control of run",
    Stage.HUNT: "rerun",
    Stage.CONFIRM: "confirming run",
    Stage.FORK: "fork",
}
_KEYS: dict[NextStep, tuple[str, str]] = {
    "fork": ("F", "finds the deciding call"),
    "rejudge": ("r", "tests the judge"),
    "control": ("esc c", "tests the harness"),
    "runs": ("+", "adds runs"),
}


def case_title(results: Results, case: int) -> Content:
    info = results.design.cases[case]
    facts = [
        info.family,
        f"{CRITICAL} critical" if info.critical else "",
        info.owner and f"owner {info.owner}",
    ]
    facts.append("simulated" if results.design.simulated else "")
    rest = "".join(f" · {one_line(fact, 40)}" for fact in facts if fact)
    return Content.assemble((f"Case {one_line(info.id)}", "bold"), (rest, "not bold $text-muted"))


def case_summary(
    explanations: Sequence[tuple[str, Explanation]], shared: Sequence[str], width: int, with_keys: bool
) -> Content:
    """Each arm's conclusion, and the details of the last. `shared` are causes that other cases have too."""
    lines = [
        Content.assemble(f"{one_line(arm, 30)}, " if len(explanations) > 1 else "", (one.conclusion, "bold"))
        for arm, one in explanations
    ]
    last = explanations[-1][1]
    if with_keys and last.next_steps:
        keys = (words for step, words in _KEYS.items() if step in last.next_steps)
        lines.append(
            Content(" · ").join(Content.assemble((key, "bold $primary"), f" {does}") for key, does in keys)
        )
    for star in last.stars[:MOST_STARS]:
        feature = star.feature.words(max(20, width - len(star.counts) - 4))
        lines.append(Content.assemble((f"{STAR} {feature}", "bold $fault"), f": {star.counts}"))
    facts = [("failed", str(group), "") for group in last.groups[:_MOST_GROUPS]]
    if more := sum(len(group.runs) for group in last.groups[_MOST_GROUPS:]):
        facts.append(("failed", f"{more:,} more, for other reasons", ""))
    facts += [(f"→ {one.cause}", one.sentence, "") for one in last.evidence if one.runs]
    facts += [("shared", sentence, "") for sentence in shared]
    facts += [("lead", f"{lead} (may be chance)", "$muted") for lead in last.leads[:_MOST_LEADS]]
    facts += [(one.cause, one.sentence, "$muted") for one in last.evidence if not one.runs and one.sentence]
    for label, text, style in facts:
        start = (f"{label:11}", "bold $accent") if label.startswith("→") else (f"  {label:9}", "$muted")
        lines += [part.content for part in paragraph(text, width, style, start)]
    return Content("\n").join(lines)


def side_heading(results: Results, at: TrialAt, side: int, width: int) -> Content:
    """The trial's name, then the case's runs around it; each can be clicked."""
    arm = one_line(results.design.arms[at.arm].name, max(8, width // 2))
    name = Content.assemble((arm, "bold"), f" {_STAGE_WORDS[at.stage]} {at.run} ")
    row = outcomes(results, at.arm, at.case, at.stage)
    room = max(1, width - name.cell_length - 2)
    first = max(0, min(at.run - 1 - room // 2, len(row) - room))
    cells = []
    for run, state in enumerate(map(Outcome, row[first : first + room].tolist()), first + 1):
        cell = Content.styled(GLYPHS[state], COLOURS[state])
        if run == at.run:
            cell = Content.assemble("[", cell, "]")
        elif state >= Outcome.ERROR:
            cell = cell.stylize(Style.from_meta({"run": (side, run)}))
        cells.append(cell)
    return Content.assemble(name, *cells)
