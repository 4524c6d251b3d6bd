import pytest

from flipwatch.core.errors import InputError
from flipwatch.core.model.rule import Rule
from flipwatch.core.suite.rule_file import apply_rule
from flipwatch.core.summary import summarise
from tests.core.summary.made import from_text


@pytest.mark.parametrize(
    ("origin", "planned", "later", "sequential"),
    [
        ("flipwatch", False, "true", False),
        ("flipwatch", True, "false", True),
        ("table", False, "true", False),
    ],
)
def test_a_later_rule_cannot_choose_an_experiments_test(tmp_path, origin, planned, later, sequential):
    results = from_text("PFFFF " * 20, "PPPPP " * 20, origin=origin, rule=Rule(stop_early=planned))
    (path := tmp_path / "rule.toml").write_text(f"stop_early = {later}")
    apply_rule(path, results.design)
    assert (summarise(results).comparisons[0].test == "confidence sequence") == sequential


def test_a_known_name_must_name_something(tmp_path):
    (path := tmp_path / "rule.toml").write_text('known = ["c0", "c11"]')
    with pytest.raises(InputError, match="there is no case or family 'c11'"):
        apply_rule(path, from_text("P P").design)
