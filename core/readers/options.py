"""What a user can say about result files, where the files alone leave it open."""

from dataclasses import dataclass, field, fields
from math import isfinite
from typing import Any, Literal

from flipwatch.core.errors import InputError


def _flag(text: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a flag of the commands that open results."""

    case: str | None = _flag("The column that names the case.")
    input: str | None = _flag("The column that holds a case's input; 'none' tells cases apart by id alone.")
    run: str | None = _flag("The column that numbers the runs; 'none' takes rows in order.")
    arm: tuple[str, ...] = _flag("A column that names the arm; several become factors; 'none': one arm.", ())
    verdict: str | None = _flag("The column that holds pass or fail.")
    score: str | None = _flag("The column that holds a numeric score.")
    compliant: str | None = _flag("The column that says whether a run kept the rules.")
    family: str | None = _flag("The column, or metadata key, that groups cases.")
    severity: str | None = _flag("The column that holds a fail's severity, 1 to 3.")
    error: str | None = _flag("The column whose text marks a trial as an error; 'none' ignores it.")
    cost: str | None = _flag("The column that holds a trial's cost in dollars.")
    selection: str | None = _flag("The score by which the best attempt is chosen.")
    later: str | None = _flag("The score on later data.")
    start: float | None = _flag("The score before the agent's work.")
    later_start: float | None = _flag("The later-data score before the agent's work.")
    direction: Literal["higher", "lower"] = _flag("Which way a score is better.", "higher")
    threshold: float | None = _flag("The score that counts as a pass.")
    scorer: str | None = _flag("The scorer or reward to read, where a log has several.")
    passing: tuple[str, ...] = _flag("A label that counts as a pass; other labels then fail.", ())

    @classmethod
    def from_arguments(cls, **given: object) -> "ReadOptions":
        """Check options that were given in Python. Where a flag can be repeated, one text is one value."""
        import msgspec  # these are slow for `--help`

        from flipwatch.core.parsing.settings import convert

        shape = [(each.name, each.type, each.default) for each in fields(cls)]
        values = {name: value for name, value in given.items() if value is not None}
        for name, value in values.items():
            if isinstance(value, float):
                values[name] = float(value)  # numpy's floats are a subclass
            elif isinstance(value, str) and getattr(cls, name, None) == ():
                values[name] = [value]
        checked = convert(values, msgspec.defstruct("Options", shape, forbid_unknown_fields=True), "options")
        return cls(**msgspec.structs.asdict(checked))

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, float) and not isfinite(value):
                raise InputError("options", "expected a finite number", name)
