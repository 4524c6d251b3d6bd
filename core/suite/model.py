"""A suite, once read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from flipwatch.core.arms.base import Arm
from flipwatch.core.checks.base import Check
from flipwatch.core.errors import ConfigError, InputError
from flipwatch.core.limits import MAX_CONCURRENCY
from flipwatch.core.model.case import Case
from flipwatch.core.model.results import SIMULATED, ArmInfo, CaseInfo, Design
from flipwatch.core.model.rule import Price, Rule, Scoring
from flipwatch.core.runtime.component import Component, Positive
from flipwatch.core.runtime.services import TrialSettings
from flipwatch.core.store.run_config import Scope

DEFAULT_RUNS = 5


class Settings(Struct, forbid_unknown_fields=True, kw_only=True):
    """The top level of a suite file."""

    name: str = ""
    repeat: Annotated[int, Meta(ge=1)] = DEFAULT_RUNS
    concurrency: Annotated[int, Meta(ge=1, le=MAX_CONCURRENCY)] = 8
    timeout: Positive = 300.0
    retries: Annotated[int, Meta(ge=0, le=100)] = 4
    max_error_streak: Annotated[int, Meta(ge=1)] = 20
    spending_cap: Positive | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**62)] | None = None
    fixtures: str | None = None
    simulated: bool = False
    share: bool = False
    volatile: list[str] = []
    columns: dict[str, str] = {}
    cases: str | list[dict[str, Any]]
    arms: Annotated[dict[str, Any], Meta(min_length=1)]
    checks: list[Any] = []
    rule: Rule = Rule()
    score: Scoring | None = None
    prices: dict[str, Price] = {}


class StoredArm(Arm, tag="stored"):
    """Holds the place of a baseline whose trials were copied from another experiment. It never runs."""

    @property
    def replayable(self) -> bool:
        return False


@dataclass
class Suite:
    """A suite that has been read and checked."""

    file: str  # as it is named in messages
    folder: Path
    tables: dict[str, Any]  # what it was built from, with the cases written out
    settings: Settings
    arms: dict[str, Arm]
    checks: list[Check]
    cases: list[Case]
    own_checks: dict[str, list[Check]]  # by case id, for the cases that have any

    def checks_for(self, case: Case) -> list[Check]:
        return self.checks + self.own_checks.get(case.id, [])

    def components(self) -> Iterator[tuple[str, Component]]:
        """Every arm and check, with its place."""
        yield from ((f"arms.{name}", arm) for name, arm in self.arms.items())
        yield from ((f"checks[{number}]", check) for number, check in enumerate(self.checks, 1))
        for case, checks in self.own_checks.items():
            for number, check in enumerate(checks, 1):
                yield f"case {case!r}: checks[{number}]", check

    @contextmanager
    def blaming(self, place: str) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            raise InputError(self.file, error.cause, f"{place}.{error.key}") from None

    def narrow(self, scope: Scope) -> None:
        """Keep only the scope's arms and cases, in its order. `tables` still holds the whole suite."""
        if scope.arms:
            self.arms = {name: self.arms[name] for name in scope.arms if name in self.arms}
        if scope.stored_arm:
            self.arms = {scope.stored_arm: StoredArm()} | self.arms
        if scope.cases:
            by_id = {case.id: case for case in self.cases}
            self.cases = [by_id[case] for case in scope.cases if case in by_id]
            self.own_checks = {case: self.own_checks[case] for case in scope.cases if case in self.own_checks}

    def trial_settings(self) -> TrialSettings:
        settings = self.settings
        return TrialSettings(
            self.folder,
            settings.timeout,
            settings.retries,
            settings.prices,
            settings.score is not None,
            settings.volatile,
            self.cases[0],
        )

    def code(self) -> list[str]:
        return list(dict.fromkeys(line for _, part in self.components() for line in part.code()))

    def design(self, seed: int, created: float) -> Design:
        settings = self.settings
        return Design(
            settings.name,
            [ArmInfo(name, arm.kind, arm.factors) for name, arm in self.arms.items()],
            [CaseInfo(case.id, case.family, case.critical, case.owner) for case in self.cases],
            runs=settings.repeat,
            seed=seed,
            rule=settings.rule,
            scoring=settings.score,
            simulated=settings.simulated or any(SIMULATED in line for line in self.code()),
            judged=any(part.kind == "judge" for _, part in self.components()),
            spending_cap=settings.spending_cap,
            created=created,
            share=settings.share,
        )
