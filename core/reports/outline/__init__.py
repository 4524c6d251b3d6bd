"""The sections of a readable report, described once for text, Markdown, HTML and the screen."""

from typing import NamedTuple

from msgspec.structs import replace

from flipwatch.core import wording
from flipwatch.core.model.results import Source
from flipwatch.core.model.summary import ArmSummary, Summary
from flipwatch.core.reports.outline import comparisons, decision, intervals, reliability, scores, spending
from flipwatch.core.reports.outline.blocks import MOST_ARMS, Block, Paragraph, Section, name
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.wording.conclusion import NextStep, Standing, conclude


class Opening(NamedTuple):
    """A report's first lines."""

    standing: Standing
    decision: str  # as in "Blocked. pr broke 3 cases that main passes: c25, c26, c27."
    evidence: str
    step: str
    command: str  # that takes the step, or ""
    status: str  # the experiment's name, state, size and cost

    @property
    def lines(self) -> list[str]:
        """What was decided and why, on what evidence, and what to do next."""
        return [self.decision, self.evidence, f"{self.step} {self.command}".rstrip()]


def opening(source: Source, summary: Summary) -> Opening:
    found = conclude(summary)
    return Opening(
        found.standing,
        f"{found.standing.capitalize()}. {found.reason}",
        " ".join([*found.caveats, found.evidence]),
        *_next_step(source, found.step),
        _status(source, summary),
    )


def sections(source: Source, summary: Summary) -> list[Section]:
    """The most important first. A section with nothing to say is left out."""
    arms, design = shown_arms(summary), source.results.design
    unnamed = unnamed_if_alone(arms)
    found = [
        Section("Result", decision.result(summary, arms)),
        Section("Gate", decision.gate(summary, arms)),
        Section("Sev-1", decision.sev1(unnamed)),
        Section("Notes", decision.notes(summary)),
        Section("Regraded", decision.regraded(summary)),
        Section("Ranking", comparisons.ranking(summary)),
        Section("Scores", scores.spread(summary, arms)),
        *comparisons.sections(summary, arms),
        Section("Families", comparisons.families(summary, arms), detail=len(arms) == 2),
        Section("How sure", intervals.certainty(summary, unnamed), detail=True),
        Section("Can these arms be ranked?", scores.ranking(summary), detail=True),
        Section("Best of k attempts", scores.best_of(summary), detail=True),
        Section("Flips", reliability.flips(summary, unnamed), detail=True),
        Section("Causes that flipping cases share", _shared_causes(source, summary), detail=True),
        Section("Control and judge", reliability.causes(unnamed, design.from_suite), detail=True),
        Section("Trials", reliability.trials(unnamed), detail=True),
        Section("Cost and time", spending.spending(summary, unnamed), detail=True),
        Section("Rule", decision.rule(summary, design), detail=True),
    ]
    return [section for section in found if section.blocks]


def shown_arms(summary: Summary) -> list[ArmSummary]:
    return [summary.arms[at] for at in shown_positions(summary)]


def shown_positions(summary: Summary) -> list[int]:
    """The arms to show, in order. Where there are too many: the baseline, then those that did not pass."""
    urgency = {"blocked": 0, "undecided": 1, "pass": 2}
    arms = summary.arms
    ranked = sorted(range(len(arms)), key=lambda at: (at > 0, urgency[arms[at].gate.decision]))
    return sorted(ranked[:MOST_ARMS])


def _shared_causes(source: Source, summary: Summary) -> list[Block]:
    if not (arms := [arm for arm in shown_positions(summary) if summary.arms[arm].flipping > 1]):
        return []
    from flipwatch.core.explain.shared_causes import shared_causes  # not needed for the screen's first paint

    return [Paragraph(f"{cause.sentence}.") for cause in shared_causes(source, arms)]


def unnamed_if_alone(arms: list[ArmSummary]) -> list[ArmSummary]:
    """A lone arm is named once, in the result."""
    return arms if len(arms) > 1 else [replace(arm, name="") for arm in arms]


def file_argument(source: Source) -> str:
    """The experiment's path as a shell word, relative if it can be; "" for imported results."""
    return wording.shell_path(source.path) if isinstance(source, ExperimentFile) else ""


def _next_step(source: Source, step: NextStep) -> tuple[str, str]:
    """The step's sentence, and the command that takes it. Imported results have no runner."""
    file = file_argument(source)
    if not file and step.action in ("open", "reasons"):
        return f"Next: {step.text}. `flipwatch watch` opens the same paths.", ""
    commands = {
        **dict.fromkeys(("open", "reasons", "review"), f"flipwatch watch {file}"),
        "resume": f"flipwatch resume {file}",
        "errors": f"flipwatch resume {file} --errors",
        "cap": f"flipwatch resume {file} --spending-cap DOLLARS",
        "runs": f"flipwatch resume {file} --repeat {step.runs}",
    }
    command = commands.get(step.action, "") if file else ""
    return f"Next: {step.text}{':' if command else '.'}", command


def _status(source: Source, summary: Summary) -> str:
    trials = wording.counted(summary.trials, "trial")
    if summary.planned not in (None, summary.trials):
        trials = f"{summary.trials:,} of {wording.counted(summary.planned or 0, 'planned trial')}"
    running = summary.status == "running" and summary.seconds_left is not None
    parts = [
        name(summary.name),
        "simulated" if summary.simulated else "",
        summary.status,
        trials,
        f"{wording.duration(summary.seconds_left)} left" if running else "",
        f"{wording.counted(summary.calls_saved, 'trial')} saved" if summary.calls_saved else "",
        wording.total_cost(summary),
        f"read from {summary.origin}" if source.results.design.imported else "",
    ]
    return " · ".join(filter(None, parts))
