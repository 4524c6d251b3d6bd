"""Rules and prices in files of their own, and checking a rule against what it will judge."""

from pathlib import Path

from msgspec import structs

from flipwatch.core.errors import InputError, suggest
from flipwatch.core.model.results import Design
from flipwatch.core.model.rule import Price, Rule
from flipwatch.core.parsing.settings import convert, read_toml


def apply_rule(path: Path, design: Design) -> None:
    """Judge by the rule in a suite, in a file with a `[rule]` table, or in a file of its keys alone."""
    tables = read_toml(path)
    place = "rule" if "rule" in tables else ""
    rule = convert(tables.get("rule", tables), Rule, path, place)
    check_rule(rule, design, path, place)
    # A suite may list a case that it has dropped, but results hold every name that could matter.
    names = {*design.removed_cases, *(name for case in design.cases for name in (case.id, case.family))}
    if not design.selection and (stray := [name for name in rule.known if name not in names]):
        cause = f"there is no case or family {stray[0]!r}; {_nearest(stray[0], names)}"
        raise InputError(path, cause, f"{place}.known".lstrip("."))
    # How the trials were allotted is a fact about them, and a test chosen after a look is a second chance.
    kept = {key: getattr(design.rule, key) for key in ("stop_early", "adaptive", "warm", "hunt")}
    rule = structs.replace(rule, **kept)
    design.rule, design.rule_applied_later = rule, True


def load_prices(path: Path) -> dict[str, Price]:
    tables = read_toml(path)
    if not isinstance(prices := tables.get("prices"), dict):
        raise InputError(path, 'expected tables such as [prices."some-model"]')
    return {model: convert(price, Price, path, f"prices.{model}") for model, price in prices.items()}


def check_rule(rule: Rule, design: Design, file: object, place: str) -> None:
    """Refuse a name that matches nothing, and a number that nothing could meet."""

    def refuse(key: str, cause: str) -> InputError:
        return InputError(file, cause, f"{place}.{key}".lstrip("."))

    if not design.scoring and "score" in (rule.metric, *rule.secondary):
        raise refuse("metric", "there is no score; name one under [score], or with --score")
    if (rule.metric or ("score" if design.scoring else "pass")) == "pass" and rule.rate_margin >= 1:
        raise refuse("margin", "a difference of pass rates is a fraction: 0.05 is five points")
    for key in ("floor", "family_floor", "case_floor"):
        floors = getattr(rule, key)
        values = floors.values() if isinstance(floors, dict) else [floors or 0]
        if rule.floor_metric(design.scoring) == "pass" and not all(0 <= value <= 1 for value in values):
            raise refuse(key, "a floor is on the pass rate, whatever the metric: a fraction from 0 to 1")
    if design.selection:
        return
    families, ids = {case.family for case in design.cases}, {case.id for case in design.cases}
    for key, kind, names in (("family_floor", "family", families), ("case_floor", "case", ids)):
        floors = getattr(rule, key)
        for name in floors if isinstance(floors, dict) else ():
            if name not in names:
                raise refuse(key, f"there is no {kind} {name!r}; {_nearest(name, names)}")


def _nearest(name: str, names: set[str]) -> str:
    return suggest(name, sorted(names - {""})[:2000])[:200]
