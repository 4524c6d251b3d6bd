"""Reading a file with a reader that an installed package has added."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import isfinite
from pathlib import Path

import msgspec

from flipwatch.core.errors import InputError
from flipwatch.core.model.records import ErrorKind, Outcome
from flipwatch.core.model.trace import CheckResult, Trace
from flipwatch.core.plugins import PluginError, load_plugin, plugin_names
from flipwatch.core.readers.interface import ImportedTrial, Reader
from flipwatch.core.readers.options import ReadOptions
from flipwatch.core.readers.result_table import (
    ResultTable,
    TrialRow,
    build_table,
    content_digest,
    digest,
    errored,
    fault_kind,
    known,
    scored,
)


class InstalledReaders:
    """The reader plugins that work, and what is wrong with the others."""

    def __init__(self) -> None:
        self.problems: dict[str, str] = {}  # by plugin
        self._readers: dict[str, Reader] = {}
        for name in plugin_names("readers"):
            with self._noting(name):
                reader = load_plugin("readers", name)()
                if not isinstance(reader, Reader):
                    raise TypeError("it is not a subclass of flipwatch.Reader")
                if not isinstance(reader.suffixes, tuple) or not reader.suffixes:
                    raise TypeError('its `suffixes` must be a tuple, such as (".tap",)')
                self._readers[name] = reader
        self.suffixes = tuple(str(suffix) for reader in self._readers.values() for suffix in reader.suffixes)

    def read(self, path: Path, options: ReadOptions) -> ResultTable | None:
        """Return None if no plugin recognises the file."""
        for name, reader in self._readers.items():
            recognised = False
            with self._noting(name):
                recognised = path.name.lower().endswith(reader.suffixes) and reader.recognises(path)
            if recognised:
                return _read(name, reader, path, options)
        return None

    @contextmanager
    def _noting(self, name: str) -> Iterator[None]:
        try:
            yield
        except PluginError as error:
            self.problems[name] = str(error)
        except (Exception, SystemExit) as error:  # another package's code can raise anything
            self.problems[name] = str(PluginError("readers", name, f"{type(error).__name__}: {error}"))


def _read(name: str, reader: Reader, path: Path, options: ReadOptions) -> ResultTable:
    try:
        # A struct does not check the types that it is made with.
        found = msgspec.convert(msgspec.to_builtins(list(reader.read(path))), list[ImportedTrial])
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            path, str(PluginError("readers", name, f"{type(error).__name__}: {error}"))
        ) from error
    return build_table(path, name, list(map(_row, found)), options)


def _row(found: ImportedTrial) -> TrialRow:
    trial = errored(fault_kind(found.error)) if found.error else scored(found.score)
    if found.verdict and not found.error:
        trial.outcome, trial.error = Outcome.of(found.verdict), ErrorKind.NONE
    trial.seconds, trial.cost, trial.digest = known(found.seconds), known(found.cost), digest(found.output)
    content = "" if found.input is None else content_digest(found.input)
    trace = partial(_trace, found, Outcome(trial.outcome))
    return TrialRow(found.case, trial, trace, found.run, found.arm, found.family, case_digest=content)


def _trace(found: ImportedTrial, outcome: Outcome) -> Trace:
    trace = Trace(found.input, output=found.output)
    if outcome == Outcome.ERROR:
        trace.error = found.error or "the file gives neither a verdict nor a score"
    elif found.verdict:
        trace.checks = [CheckResult("verdict", found.verdict)]
    if found.score is not None and isfinite(found.score):
        trace.scores = {"score": found.score}
    return trace
