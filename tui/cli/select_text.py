"""The text that `flipwatch select` prints."""

from flipwatch.core import wording
from flipwatch.core.model.results import Results
from flipwatch.core.model.rule import Scoring
from flipwatch.core.planning.selection import BestAttempts, Pick
from flipwatch.core.reports.outline.blocks import Block, Facts, Paragraph, Section, facts, name, names, table
from flipwatch.core.reports.outline.scores import best_of
from flipwatch.core.summary import summarise
from flipwatch.core.wording import score

OUTPUT_LINES = 20


def selection_sections(found: BestAttempts, results: Results) -> list[Section]:
    by_arm = [arm.best for arm in found.arms if arm.best] if len(found.arms) > 1 else []
    best = _one(found.best[0], found.scoring) if len(found.best) == 1 else _many(found.best, found.scoring)
    return [
        Section(f"Best compliant attempt, by {found.scoring.selection or found.scoring.primary}", best),
        Section("Chosen from", _pool(found)),
        Section("Best of each arm", _many(by_arm, found.scoring)),
        Section("Best of k attempts", best_of(summarise(results))),
    ]


def _scores(pick: Pick, scoring: Scoring) -> dict[str, str]:
    named = [(scoring.selection, pick.selection), (scoring.primary, pick.score), (scoring.later, pick.later)]
    return {title: score(value) for title, value in named if title}


def _verdict(pick: Pick) -> str:
    return f"fail, sev-{pick.severity}" if pick.severity else pick.verdict or ""


def _gap(pick: Pick, scoring: Scoring) -> str:
    if not pick.gap:
        return f"this one: no compliant attempt has a better {scoring.primary}"
    return f"{scoring.primary} {score(pick.best_possible)}, a gap of {score(pick.gap)}"


def _one(pick: Pick, scoring: Scoring) -> list[Block]:
    output = pick.output.strip().splitlines()
    if len(output) > OUTPUT_LINES:
        output[OUTPUT_LINES:] = [
            f"… {wording.counted(len(output) - OUTPUT_LINES, 'more line')}; --json has all"
        ]
    passed_over = f"{wording.counted(pick.passed_over, 'non-compliant attempt')} that ranked higher"
    lines = [
        *facts("Attempt", f"{name(pick.arm)}, {name(pick.case)}, run {pick.run}"),
        *facts("Scores", ", ".join(f"{title} {value}" for title, value in _scores(pick, scoring).items())),
        *facts("Best possible", _gap(pick, scoring) if scoring.selection else ""),
        *facts("Verdict", _verdict(pick)),
        *facts("Cost", "" if pick.cost is None else wording.money(pick.cost)),
        *facts("Passed over", passed_over if pick.passed_over else ""),
        *facts("Artifacts", *pick.artifacts),
        *facts("Output", *output),
    ]
    return [Facts(lines)]


def _many(picks: list[Pick], scoring: Scoring) -> list[Block]:
    if not picks:
        return []
    judged = any(pick.verdict for pick in picks)

    def row(pick: Pick) -> list[str]:
        return [
            pick.case,
            pick.arm,
            str(pick.run),
            *_scores(pick, scoring).values(),
            *([score(pick.gap)] if scoring.selection else []),
            *([_verdict(pick)] if judged else []),
        ]

    header = ["case", "arm", "run", *_scores(picks[0], scoring)]
    header += (["gap to best"] if scoring.selection else []) + (["verdict"] if judged else [])
    return table(header, picks, row, "attempts", labels=2)


def _pool(found: BestAttempts) -> list[Block]:
    lines = [
        f"{wording.counted(found.attempts, 'attempt')}{'' if found.complete else ' so far'}: "
        f"{found.noncompliant:,} non-compliant, {wording.counted(found.errors, 'error')}."
    ]
    if found.without:
        lines.append(f"No compliant attempt for: {names(found.without)}.")
    if found.gap is not None and len(found.best) > 1:
        lines.append(f"Mean gap to the best possible {found.scoring.primary}: {score(found.gap)}.")
    if found.retained is not None:
        lines.append(f"Gain retained on {found.scoring.later}: {wording.percent(found.retained, 1)}.")
    if found.simulated:
        lines.append(wording.SIMULATED)
    return [Paragraph(" ".join(lines))]
