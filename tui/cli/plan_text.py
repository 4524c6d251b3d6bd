"""A plan, in words."""

from math import sqrt

from flipwatch.core import wording
from flipwatch.core.model.results import Results
from flipwatch.core.model.summary import Layers
from flipwatch.core.planning.plan import FEWEST_CASES, Assumptions, Plan, Size, Width
from flipwatch.core.reports.outline.blocks import Block, Facts, Paragraph, Section, Table, facts
from flipwatch.core.reports.outline.scores import ranking
from flipwatch.core.summary import summarise
from flipwatch.core.wording import amount


def plan_sections(plan: Plan, results: Results | None) -> list[Section]:
    basis = plan.assumptions
    return [
        Section("For the gate to decide", _gate(plan)),
        Section(f"To show a gap of {amount(basis.metric, basis.gap)} across cases", _comparison(plan)),
        Section("More runs, or more cases?", _widths(plan)),
        Section("Runs for each gap", ranking(summarise(results)) if results and plan.gaps else []),
        Section("Based on", _basis(basis, results)),
    ]


def _cells(size: Size) -> list[str]:
    cost = [] if size.cost is None else [wording.money(size.cost)]
    return [f"{size.cases:,}", f"{size.runs:,}", f"{size.trials:,}", *cost]


def _titles(plan: Plan) -> list[str]:
    return ["cases", "runs", "trials", *([] if plan.assumptions.price is None else ["cost"])]


def _gate(plan: Plan) -> list[Block]:
    basis = plan.assumptions
    sizes = {
        "to pass a harmless change": plan.to_pass,
        f"to find a gap of {amount(basis.metric, basis.gap)}": plan.to_find,
    }
    rows = [[label, *_cells(size)] for label, size in sizes.items() if size]
    margin = amount(basis.metric, basis.margin)
    note = (
        f"With a margin of {margin}, each does so about four times in five. Runs added later count for less."
    )
    return [Table(["both arms", *_titles(plan)], rows), Paragraph(note)]


def _comparison(plan: Plan) -> list[Block]:
    cases, same = plan.assumptions.cases, plan.same_cases
    if cases == 1:
        return []
    rows = [["with the cases you have", *_cells(same)]] if same else []
    rows += [[f"with {wording.counted(size.runs, 'run')}", *_cells(size)] for size in plan.other_sizes]
    note = 'That shows it about four times in five, at α 0.05, as `require = "better"` asks.'
    if not same:
        why = (
            f"the test needs {FEWEST_CASES}" if cases < FEWEST_CASES else "a gap falls too unevenly on so few"
        )
        note += f" No number of runs is enough with {cases:,} cases: {why}."
    return [Table(["both arms", *_titles(plan)], rows), Paragraph(note)]


def _widths(plan: Plan) -> list[Block]:
    basis, many = plan.assumptions, plan.assumptions.cases > 1

    def row(label: str, width: Width) -> list[str]:
        halves = [half for half in (width.similar_cases, width.this_suite) if half is not None]
        shown = (
            wording.points(half, 1, False) if basis.metric == "pass" else wording.score(half)
            for half in halves
        )
        return [label, *_cells(width.size), *(f"±{half}" for half in shown)]

    sizes = {"now": plan.now, "twice the runs": plan.double_runs, "twice the cases": plan.double_cases}
    intervals = (wording.SIMILAR_CASES, wording.THIS_SUITE) if many else (wording.THIS_CASE,)
    header = ["one arm", *_titles(plan), *(words.label for words in intervals)]
    size = plan.for_half_width
    advice = (
        wording.advice(Layers(basis.run_variance, basis.case_variance, plan.advice)) + " " if many else ""
    )
    scope = " on similar cases" if many else ""
    price = "" if size.cost is None else f", at {wording.money(size.cost)}"
    return [
        Table(header, [row(label, width) for label, width in sizes.items() if width]),
        Paragraph(
            f"{advice}To know one arm within ±{amount(basis.metric, basis.gap)}{scope} "
            f"takes {wording.sample(size.cases, size.runs)}{price}."
        ),
    ]


def _basis(basis: Assumptions, results: Results | None) -> list[Block]:
    if basis.metric == "pass":
        disagreement = wording.percent(2 * basis.run_variance)
        spread = (
            f"pass rate {wording.percent(basis.mean)}; two runs of a case disagree {disagreement} of the time"
        )
    else:
        spread = f"sd {wording.score(sqrt(basis.run_variance))} between runs"
        if basis.cases > 1:
            spread += f", {wording.score(sqrt(basis.case_variance))} between cases"
    simulated = wording.SIMULATED if results and results.design.simulated else ""
    price = "unknown; give --trial-cost" if basis.price is None else f"{wording.money(basis.price)} a trial"
    lines = [
        *facts("Results", results.design.name if results else "", simulated),
        *facts("Spread", spread),
        *facts("Cost", price),
        *facts("Assumed", *basis.assumed),
    ]
    return [Facts(lines)]
