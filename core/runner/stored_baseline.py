"""Takes a new experiment's baseline from an earlier one, for `--against`."""

from collections.abc import Iterator

from msgspec import structs

from flipwatch.core.errors import InputError
from flipwatch.core.model.records import Flag
from flipwatch.core.model.results import Design, check_size
from flipwatch.core.stats.draws import is_adaptive
from flipwatch.core.store.experiment import ExperimentFile
from flipwatch.core.store.figures import CompressedTrial
from flipwatch.core.store.run_config import Scope
from flipwatch.core.suite.model import Suite
from flipwatch.core.wording import listed


class StoredBaseline:
    """The arm of an earlier experiment that has the name of the suite's first arm, or else its first."""

    def __init__(self, experiment: ExperimentFile, suite: Suite) -> None:
        self._experiment, self._suite_cases = experiment, {case.id for case in suite.cases}
        results = experiment.results
        design = self._design = results.design
        if design.from_command:
            raise InputError(experiment.path, "repeats a command, so it cannot be a suite's baseline")
        if results.progress.activity:
            raise InputError(experiment.path, "is still running; wait for it, or stop it")
        if is_adaptive(results.chances):
            cause = "was allocated adaptively, which skews its counts; run it without `adaptive`"
            raise InputError(experiment.path, cause)
        own = {arm.name: place for place, arm in enumerate(design.arms) if not arm.stored}
        self._arm = own.get(next(iter(suite.arms)), min(own.values()))
        self._places: dict[int, int] = {}  # of each comparable case: there, and in the new experiment
        self.labels = results.labels

    def add_to(self, scope: Scope, suite: Suite) -> None:
        """Put it in the place of the suite's first arm, unless that is the only arm or was asked for."""
        scope.arms = scope.arms or list(suite.arms)[1:] or list(suite.arms)
        name = self._design.arms[self._arm].name
        while name in scope.arms:
            name += " (stored)"
        scope.stored_arm = name

    def describe_in(self, design: Design) -> None:
        """Fill in the stored arm, and which cases are new, changed or gone since it ran."""
        earlier, path, trials = self._design, self._experiment.path, self._experiment.results.trials
        design.arms[0] = structs.replace(
            earlier.arms[self._arm],
            name=design.arms[0].name,
            started=earlier.created,
            commit=earlier.commit,
            stored=str(path),
        )
        ran = set(trials["case"][trials["arm"] == self._arm].tolist())
        stored = {case.id: (place, case) for place, case in enumerate(earlier.cases) if place in ran}
        its_suite = {fields["id"] for fields in self._experiment.config().suite.get("cases", ())}
        if unrun := [case.id for case in design.cases if case.id in its_suite and case.id not in stored]:
            raise InputError(path, f"did not run {listed(unrun)}, so it is no baseline for them")
        for place, case in enumerate(design.cases):
            if case.id not in stored:
                design.new_cases.append(case.id)
            elif stored[case.id][1].digest != case.digest:
                design.incomparable.append(case.id)
            else:
                self._places[stored[case.id][0]] = place
        design.removed_cases = [case for case in stored if case not in self._suite_cases]
        if design.incomparable and not self._places:
            cause = f"every case or its checks has changed since ({listed(design.incomparable)})."
            raise InputError(path, f"{cause} If only checks changed, `flipwatch regrade` it first.")
        if not self._places:
            raise InputError(path, "holds no trial of the cases to run")
        recorded = self._experiment.fixtures(self._arm, next(iter(self._places)), 1) if design.share else []
        if any(fixture.request is None for fixture in recorded):
            raise InputError(path, "is of format 1, whose calls cannot be shared; store a new baseline")
        check_size(path, len(design.arms), len(design.cases), trials.grid.shape[2])

    def trials(self) -> Iterator[CompressedTrial]:
        """Yield its trials of the comparable cases, as arm 0 of the new experiment."""
        runs = self._experiment.results.progress.runs
        for stored in self._experiment.compressed_trials(self._arm):
            trial = stored.trial
            if trial.case in self._places and trial.run <= runs:  # not those added to one case
                trial.arm, trial.case = 0, self._places[trial.case]
                trial.flags &= ~(Flag.UNTOUCHED | Flag.HALTING).value  # they spoke of that experiment
                yield stored
