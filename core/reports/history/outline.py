"""What is said of a history, in blocks that the reports and the screen share."""

import shlex
from collections import Counter
from datetime import datetime
from pathlib import Path

from flipwatch.core import wording
from flipwatch.core.history.model import Change, ChangeKind, Experiment, History
from flipwatch.core.reports.outline.blocks import Block, Paragraph, Section, Tone, Toned, name, names, table
from flipwatch.core.wording import Scale, counted

VERBS: dict[ChangeKind, str] = {
    "failing": "began to fail",
    "flipping": "began to flip",
    "worse": "got worse",
    "better": "got better",
}
_COMMIT_LENGTH = 7


def labels(history: History) -> list[str]:
    """Each experiment's local date, with the time if that tells them apart; or else its file's name."""
    started = (each.started and datetime.fromisoformat(each.started) for each in history.experiments)
    times = [f"{time.astimezone():%Y-%m-%d %H:%M:%S}" if time else "" for time in started]
    lengths = (len("2027-01-09"), len("2027-01-09 03:00"), len("2027-01-09 03:00:00"))
    length = min(lengths, key=lambda length: -len({time[:length] for time in times}))
    same = Counter(times)
    return [
        time[:length] if time and same[time] == 1 else name(Path(each.path).stem)
        for time, each in zip(times, history.experiments, strict=True)
    ]


def tone_of(change: Change) -> Tone:
    return "pass" if change.kind == "better" else "blocked"


def movement(history: History, change: Change) -> str:
    """As in "92% → 78%"."""
    return " → ".join(map(Scale.of(history.metric).value, (change.before, change.after)))


def opening(history: History) -> list[str]:
    """Three lines: the suite's latest change, the cases that changed, and what to run next."""
    empty = sum(each.mean is None for each in history.experiments)
    which = ", the latest among them" if history.experiments[-1].mean is None else ""
    unknown = f" No result came from {counted(empty, 'experiment')}{which}." if empty else ""
    return [_suite_sentence(history) + unknown, _cases_sentence(history), _next_step(history)]


def _suite_sentence(history: History) -> str:
    noun, count = wording.METRIC_NOUNS[history.metric], len(history.experiments)
    if count == 1:
        return f"{name(history.name)} has one experiment, so there is nothing to compare yet."
    if all(len(case.means) - case.means.count(None) < 2 for case in history.cases):
        return f"No case has results in two of the {count:,} experiments, so there is nothing to compare."
    if not (changes := history.suite_changes):
        edited = any(each.edited_cases for each in history.experiments)
        beyond = "beyond noise and edited cases" if edited else "beyond noise"
        return f"No change in the {noun} of {name(history.name)} {beyond}, over {count:,} experiments."
    change = changes[-1]
    after, before = history.experiments[change.first], history.experiments[change.first - 1]
    commit = f" (commit {short_commit(after)})" if after.commit and after.commit != before.commit else ""
    said = f"{name(history.name)} {VERBS[change.kind]} at {labels(history)[change.first]}{commit}: "
    said += f"{noun} {movement(history, change)}."
    if before.models and after.models and before.models != after.models:
        said += f" The reported model changed there, from {names(before.models)} to {names(after.models)}."
    return said + (f" It is the latest of {len(changes):,} changes." if len(changes) > 1 else "")


def _cases_sentence(history: History) -> str:
    """Each case is named once, under its latest change."""
    latest = {change.case: change.kind for change in history.case_changes}
    groups = {
        verb: [case.id for case in history.cases if latest.get(case.id) == kind]
        for kind, verb in VERBS.items()
    }
    said = [
        f"{counted(len(cases), 'case')} {verb}: {wording.listed(list(map(name, cases)), 4)}."
        for verb, cases in groups.items()
        if cases
    ] or ["No single case changed beyond noise."]
    if edited := {case for each in history.experiments for case in each.edited_cases}:
        said.append(f"Edits to {counted(len(edited), 'case')} are not counted as changes.")
    return " ".join(said)


def _next_step(history: History) -> str:
    change = history.latest_change
    paths = [each.path for each in history.experiments]
    if len(paths) == 1:
        return "If a table holds several dates, name their column, as in --arm date."
    earlier = earlier_experiment(history, change.first, change.case) if change else None
    if change and earlier is not None and paths[earlier] != paths[change.first]:
        return f"To compare either side: {_report_command(paths[earlier], paths[change.first])}"
    return f"The latest: {_report_command(paths[-1])}"


def _report_command(*paths: str) -> str:
    return wording.printable(shlex.join(["flipwatch", "report", *paths])).replace("\n", " ")


def earlier_experiment(history: History, position: int, case: str | None = None) -> int | None:
    """The nearest experiment before this one that has results: of the case, if one is named."""
    means = next((row.means for row in history.cases if row.id == case), None)
    means = means or [each.mean for each in history.experiments]
    return next((earlier for earlier in reversed(range(position)) if means[earlier] is not None), None)


def grid_title(history: History, experiments: int, cases: int) -> str:
    def shown(part: int, whole: int, noun: str, which: str) -> str:
        return f"{which} {part:,} of {counted(whole, noun)}" if part < whole else counted(whole, noun)

    sides = (
        shown(cases, len(history.cases), "case", "the first"),
        shown(experiments, len(history.experiments), "experiment", "the last"),
    )
    return f"{wording.METRIC_NOUNS[history.metric].capitalize()}: {' × '.join(sides)}"


def sections(history: History, most_rows: int) -> list[Section]:
    found = [
        Section("Changes", _changes(history, most_rows)),
        Section("Experiments, the latest first", _experiments(history, most_rows)),
        Section("Notes", [Paragraph(note) for note in notes(history)]),
    ]
    return [section for section in found if section.blocks]


def notes(history: History) -> list[str]:
    simulated = [wording.SIMULATED] if any(each.simulated for each in history.experiments) else []
    return [*history.notes, *simulated]


def _changes(history: History, most: int) -> list[Block]:
    when = labels(history)

    def row(change: Change) -> list[str]:
        what = "the whole suite" if change.case is None else change.case
        return [
            when[change.first],
            what,
            Toned(VERBS[change.kind], tone_of(change)),
            movement(history, change),
        ]

    order = {case.id: place for place, case in enumerate(history.cases)}
    of_cases = sorted(history.case_changes, key=lambda change: (-change.first, order[change.case or ""]))
    header = ["from", "what", "change", wording.METRIC_NOUNS[history.metric]]
    return table(header, [*reversed(history.suite_changes), *of_cases], row, "changes", labels=3, most=most)


def _experiments(history: History, most: int) -> list[Block]:
    when, scale = labels(history), Scale.of(history.metric)
    columns: dict[str, list[str]] = {
        "started": when,
        "commit": [short_commit(each) for each in history.experiments],
        "reported model": [names(each.models) for each in history.experiments],
        "decision": [decision(each) for each in history.experiments],
        "note": [remarks(each) for each in history.experiments],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}

    def row(position: int) -> list[str]:
        each = history.experiments[position]
        return [*(cells[position] for cells in columns.values()), f"{each.trials:,}", scale.value(each.mean)]

    header = [*columns, "trials", wording.METRIC_NOUNS[history.metric]]
    return table(header, range(len(when))[::-1], row, "experiments", labels=len(columns), most=most)


def short_commit(experiment: Experiment) -> str:
    """Whatever follows the hash, such as a mark for uncommitted changes, is kept."""
    rest = experiment.commit.lstrip("0123456789abcdef")
    return experiment.commit.removesuffix(rest)[:_COMMIT_LENGTH] + rest


def decision(experiment: Experiment) -> Toned:
    """Blank where there was nothing to pass."""
    if experiment.decision is None or (experiment.decision == "pass" and not experiment.gated):
        return Toned("", "")
    return Toned(experiment.decision, experiment.decision)


def remarks(experiment: Experiment) -> str:
    found = ["partial"] if experiment.partial else []
    found += [counted(experiment.errors, "error")] if experiment.errors else []
    found += [f"{counted(len(experiment.edited_cases), 'case')} edited"] if experiment.edited_cases else []
    return ", ".join(found)
