"""Grades an experiment's stored trials with the suite's present checks, into a new experiment."""

import re
from collections.abc import Coroutine, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from msgspec import structs

from flipwatch.core.arms.workspace import WorkspaceArm
from flipwatch.core.checks.base import Check
from flipwatch.core.errors import InputError
from flipwatch.core.explain.steps import count_calls
from flipwatch.core.harness.executor import Executor, Regrade, TrialRequest, TrialResult
from flipwatch.core.model.records import ErrorKind, Outcome, Stage, TrialKey
from flipwatch.core.model.results import CaseInfo, Design, Regrading
from flipwatch.core.model.trace import Fixture, Trace
from flipwatch.core.parsing.documents import as_text
from flipwatch.core.providers.wire import is_model_call
from flipwatch.core.runner import run_configs
from flipwatch.core.runner.session import Session
from flipwatch.core.store.case_digests import borrowed_settings
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.store.run_config import CODE, RunConfig
from flipwatch.core.suite.identity import arm_code, changes, identity, set_case_digests
from flipwatch.core.suite.load import build_suite
from flipwatch.core.suite.model import Suite
from flipwatch.core.wording import listed, one_line

_STAGES = (Stage.LIVE, Stage.HUNT, Stage.CONFIRM)


def suite_to_regrade(original: ExperimentFile, config: RunConfig) -> Suite:
    """Return the arms as they ran, with the cases and checks as they are now."""
    design = original.results.design
    if design.from_command:
        raise InputError(original.path, "repeats a command, so it has no checks to grade with")
    if original.results.progress.activity:
        raise InputError(original.path, "is still running; wait for it, or stop it")
    stored = original.config()
    suite = run_configs.suite_on_disk(original, config)
    if any(change.startswith(("arms.", "the list")) for change in changes(stored.identity, identity(suite))):
        tables = _with_judges_settings(suite.tables) | {"arms": stored.suite["arms"]}
        suite = run_configs.apply_overrides(
            build_suite(tables, suite.file, suite.folder, aa=config.aa), config
        )
    scope = structs.replace(config.scope, cases=[case.id for case in design.cases])
    suite.narrow(scope)
    if gone := sorted(set(scope.cases) - {case.id for case in suite.cases}):
        raise InputError(suite.file, f"no longer has {listed(gone)}, which {original.path.name} ran")
    baseline = design.arms[0]
    reads_files = any(isinstance(each, Check) and each.reads_files for _, each in suite.components())
    leaves_state = any(isinstance(arm, WorkspaceArm) and arm.leaves_state for arm in suite.arms.values())
    if baseline.stored and leaves_state and reads_files:
        cause = "its stored baseline cannot be replayed for a check that reads the workspace"
        raise InputError(original.path, f"{cause}. Regrade {baseline.stored}, and run --against that.")
    if asked_otherwise := _changed_questions(stored.suite, suite):
        cause = f"what the arms are asked has changed in {listed(asked_otherwise)}, so run those cases again"
        raise InputError(suite.file, cause)
    return suite


def _with_judges_settings(tables: dict[str, Any]) -> dict[str, Any]:
    """Write out the model and parameters that judges borrow, so that they do not change with the arms."""

    def written_out(check: dict[str, Any]) -> dict[str, Any]:
        return borrowed_settings(check, tables) | check

    cases = [
        case | {"checks": list(map(written_out, case["checks"]))} if "checks" in case else case
        for case in tables["cases"]
    ]
    return tables | {"cases": cases, "checks": list(map(written_out, tables.get("checks", [])))}


def _changed_questions(stored: dict[str, Any], suite: Suite) -> list[str]:
    """Return the cases in which `input`, or a field that an arm's template uses, has changed."""
    templates = " ".join(re.findall(r"\{[{%].*?[}%]\}", repr(stored["arms"])))
    seen = {"input", *re.findall(r"\w+", templates)}
    before = {fields["id"]: fields for fields in stored["cases"]}
    now = run_configs.without_secrets(RunConfig(str(suite.folder), suite=suite.tables)).suite["cases"]
    ran = {case.id for case in suite.cases}
    return [
        fields["id"]
        for fields in now
        if fields["id"] in ran
        and any(as_text(fields.get(name)) != as_text(before[fields["id"]].get(name)) for name in seen)
    ]


def regraded_design(original: ExperimentFile, suite: Suite) -> Design:
    """Return the original's design with the present cases and checks. Its rule and dates stay."""
    present = suite.design(0, 0)
    set_case_digests(present.cases, suite)
    return structs.replace(
        original.results.design,
        cases=present.cases,
        scoring=present.scoring,
        judged=present.judged,
        spending_cap=present.spending_cap,
        regraded=Regrading(str(original.path.resolve())),
    )


def regraded_config(config: RunConfig, suite: Suite) -> RunConfig:
    """Keep the digests of the agents' code as it ran, so that adding runs notices a change."""
    described, agents = run_configs.describe(config, suite), {CODE + file for file in arm_code(suite)}
    described.identity |= {name: digest for name, digest in config.identity.items() if name in agents}
    return described


class RegradeWork:
    """Fills a new experiment with the original's trials. One that gave no output is copied as it is."""

    def __init__(self, session: Session, original: ExperimentFile, suite: Suite, executor: Executor) -> None:
        self._session, self._original, self._executor = session, original, executor
        cases = [CaseInfo(case.id) for case in suite.cases]
        set_case_digests(cases, suite)
        if [case.digest for case in cases] != [case.digest for case in session.design.cases]:
            raise InputError(suite.file, "its checks changed while it was regraded; regrade into a new file")
        own, earlier = session.experiment.results, original.results
        self.concurrency = suite.settings.concurrency
        self.done = sum(len(own.stage(stage)) for stage in _STAGES)
        self.total = sum(len(earlier.stage(stage)) for stage in _STAGES)
        self._left = self._missing()
        for run, chances in earlier.chances.items():
            session.writer.set_chances(run, chances)
        session.progress.runs, session.progress.case_runs = earlier.progress.runs, earlier.progress.case_runs
        session.budget.check()

    def backoff_seconds(self) -> float:
        return self._executor.backoff_seconds()

    def next(self) -> Coroutine[Any, Any, None] | None:
        found = next(self._left, None)
        return self._regrade(*found) if found else None

    async def conclude(self) -> None:
        """Take over the original's status and reviews, and list the verdicts that changed."""
        session, earlier = self._session, self._original.results
        if self.done < self.total:
            return
        for review in earlier.reviews.values():  # each holds only where its trial is still unclear
            session.writer.add_review(review)
        await session.committed()
        session.experiment.refresh()
        before, now = earlier.trials, session.experiment.results.trials
        arms, cases, runs = (before[name].astype(np.intp) for name in ("arm", "case", "run"))
        rows = np.flatnonzero(now.grid[arms, cases, runs - 1] != before["outcome"])
        changed = zip(
            *(column[rows].tolist() for column in (arms, cases, runs, before["outcome"])), strict=True
        )
        session.update_design(regraded=Regrading(str(self._original.path.resolve()), True, sorted(changed)))
        progress = session.progress
        progress.status, progress.reason = earlier.progress.status, earlier.progress.reason
        progress.ended_early = earlier.progress.ended_early
        if len(rows) and progress.ended_early:
            progress.status, progress.ended_early = "stopped", False
            progress.reason = "The original ended early, on verdicts that have now changed."

    def _missing(self) -> Iterator[tuple[Stage, list[TrialKey]]]:
        """Yield the trials still to grade. Arms that share calls come together, by case and run."""
        for stage in _STAGES:
            trials, done = self._original.results.stage(stage), self._session.experiment.results.stage(stage)
            order = np.lexsort((trials["case"], trials["run"]))
            keys = zip(*(trials[name][order].tolist() for name in ("arm", "case", "run")), strict=True)
            shared = stage is Stage.LIVE and self._session.design.share
            for _, group in groupby(
                (key for key in keys if not done.find(*key)), itemgetter(slice(1 if shared else 0, None))
            ):
                yield stage, list(group)

    async def _regrade(self, stage: Stage, keys: list[TrialKey]) -> None:
        judged: list[Fixture] = []
        for key in keys:
            if result := await self._result(stage, key, judged):
                judged += [fixture for fixture in result.fixtures if fixture.check]
                self._session.save(stage, result)
                self.done += 1

    async def _result(self, stage: Stage, key: TrialKey, judged: list[Fixture]) -> TrialResult | None:
        """Return a trial graded again, or None if it must wait for `resume`. `judged` may be reused."""
        original, session = self._original, self._session
        trial = original.results.stage(stage).find(*key)
        assert trial
        trace, fixtures = original.trace(*key, stage) or Trace(), original.fixtures(*key, stage)
        _mark_judges_calls(trace, fixtures)
        if trial.outcome == Outcome.ERROR and not trial.digest:
            result = TrialResult(trial, trace, fixtures)
        else:
            if trial.error == ErrorKind.GRADER:  # the same reply would break the check again
                fixtures = [fixture for fixture in fixtures if not fixture.check]
            result = await self._executor.run(
                TrialRequest(*key, regrade=Regrade(trial, trace, fixtures + judged))
            )
            if result.remedy and not result.capped:  # a judge's key or model is wrong
                session.stop(f"{result.remedy}, then resume. The last error: {one_line(result.trace.error)}")
            if result.capped or result.remedy:
                return None
            if session.budget.meter.spend.unpriced:  # only the judges' cost matters to the cap
                session.budget.watch(structs.replace(result, trial=structs.replace(result.trial, cost=0.0)))
        result.model, result.worker = (original.results.labels[each] for each in (trial.model, trial.worker))
        return result


def _mark_judges_calls(trace: Trace, fixtures: list[Fixture]) -> None:
    """Version 1 did not mark them. They come after the arm's."""
    left = count_calls(trace)
    for fixture in fixtures:
        if fixture.request is None and is_model_call(fixture.path):
            fixture.check, left = left <= 0, left - (fixture.status < 400)
