"""What stands above a trace: the summary of the case, and each side's name and runs."""

from collections.abc import Sequence

from textual.content import Content
from textual.style import Style

from flipwatch.core.explain.case import Explanation
from flipwatch.core.explain.runs import TrialAt, outcomes
from flipwatch.core.model.records import Outcome, Stage
from flipwatch.core.model.results import Results
from flipwatch.core.wording import one_line
from flipwatch.core.wording.glyphs import GLYPHS
from flipwatch.tui.glyphs import COLOURS, CRITICAL
from flipwatch.tui.widgets.text_pane import paragraph
from flipwatch.tui.widgets.trace_lines import STAR

MOST_CALLS = 3
_STAGE_WORDS = {Stage.LIVE: "run", Stage.CONTROL: "control of run", Stage.HUNT: "rerun"}


def case_title(results: Results, case: int) -> Content:
    info = results.design.cases[case]
    facts = [info.family, f"{CRITICAL} critical" * info.critical, info.owner and f"owner {info.owner}"]
    facts.append("simulated" * results.design.simulated)
    rest = "".join(f" · {one_line(fact, 40)}" for fact in facts if fact)
    return Content.assemble((f"Case {one_line(info.id)}", "bold"), (rest, "not bold $text-muted"))


def case_summary(explanations: Sequence[tuple[str, Explanation]], width: int) -> Content:
    """Each arm's conclusion, and the details of the last."""
    lines = [
        Content.assemble(f"{one_line(arm, 30)}, " * (len(explanations) > 1), (one.conclusion, "bold"))
        for arm, one in explanations
    ]
    last = explanations[-1][1]
    for found in last.separators[:MOST_CALLS]:
        call = found.call(max(20, width - len(found.counts) - 4))
        lines.append(Content.assemble((f"{STAR} {call}", "bold $fault"), f": {found.counts}"))
    facts = [(("  failed   ", "$muted"), "; ".join(last.checks[:MOST_CALLS]), "")] * bool(last.checks)
    for cause, points, sentence in sorted(last.evidence, key=lambda one: not one.points):
        label = (f"→ {cause:9}", "bold $accent") if points else (f"  {cause:9}", "$muted")
        facts.append((label, sentence, "" if points else "$muted"))
    lines += [part.content for label, text, style in facts for part in paragraph(text, width, style, label)]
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
