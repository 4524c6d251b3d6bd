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
    # How the trials were allotted is a fact about them, which no later rule can alter.
    rule = structs.replace(rule, adaptive=design.rule.adaptive, hunt=design.rule.hunt, warm=design.rule.warm)
    if not design.imported:  # a test chosen after a look would be a second chance
        rule = structs.replace(rule, stop_early=design.rule.stop_early)
    design.rule, design.rule_applied_later = rule, True


def load_prices(path: Path) -> dict[str, Price]:
    tables = read_toml(path)
    if not isinstance(prices := tables.get("prices"), dict):
        raise InputError(path, 'expected tables such as [prices."some-model"]')
    return {model: convert(price, Price, path, f"prices.{model}") for model, price in prices.items()}


def check_rule(rule: Rule, design: Design, file: object, place: str) -> None:
    """A floor that names nothing, or that nothing could meet, would mislead silently."""

    def refuse(key: str, cause: str) -> InputError:
        return InputError(file, cause, f"{place}.{key}".lstrip("."))

    if not design.scoring and "score" in (rule.metric, *rule.secondary):
        raise refuse("metric", "there is no score; name one under [score], or with --score")
    of_rates = rule.metric == "pass" or (rule.metric is None and not design.scoring)
    if of_rates and rule.rate_margin >= 1:
        raise refuse("margin", "a difference of pass rates is a fraction: 0.05 is five points")
    known = {
        "floor": set[str](),
        "family_floor": {case.family for case in design.cases},
        "case_floor": {case.id for case in design.cases},
    }
    for key, names in known.items():
        floors = getattr(rule, key)
        for name in floors if isinstance(floors, dict) else ():
            if name not in names:
                hint = suggest(name, sorted(names)[:2000])[:200]
                raise refuse(key, f"there is no {key.removesuffix('_floor')} {name!r}; {hint}")
        values = floors.values() if isinstance(floors, dict) else [floors or 0]
        if of_rates and not all(0 <= value <= 1 for value in values):
            raise refuse(key, "a pass rate is a fraction from 0 to 1")
