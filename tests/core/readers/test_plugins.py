"""Readers that an installed package adds, and options given from Python."""

import sys

import numpy as np
import pytest

from flipwatch.core import plugins
from flipwatch.core.errors import InputError
from flipwatch.core.readers import ReadOptions
from tests.core.readers.figures import grid, notes, opened, written

READERS = """
from flipwatch.core.errors import InputError
from flipwatch.core.readers.interface import ImportedTrial, Reader

class Marks(Reader):
    suffixes = (".marks", ".json")

    def recognises(self, path):
        return path.read_text().startswith("marks")

    def read(self, path):
        for line in path.read_text().splitlines()[1:]:
            if "=" not in line:
                raise InputError(path, "a line needs a mark")
            case, mark = line.split("=")
            yield ImportedTrial(case, verdict=mark or None, error="" if mark else "timed out", output=line)

class Raises(Marks):
    def recognises(self, path):
        raise SystemExit(3)
"""


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    def install(**entry_points):
        site = tmp_path_factory.mktemp("site")
        written(site / "mark_readers.py", READERS)
        written(site / "marks-1.dist-info/METADATA", "Name: marks\nVersion: 1\n")
        listed = "".join(f"{name} = {target}\n" for name, target in entry_points.items())
        written(site / "marks-1.dist-info/entry_points.txt", f"[flipwatch.readers]\n{listed}")
        monkeypatch.syspath_prepend(site)
        plugins._entry_points.cache_clear()

    yield install
    plugins._entry_points.cache_clear()
    sys.modules.pop("mark_readers", None)


def test_a_plugin_reads_its_files_and_leaves_the_rest(tmp_path, install):
    install(marks="mark_readers:Marks")
    written(tmp_path / "1.marks", "marks\na=pass\nb=")
    written(tmp_path / "2.json", "marks\na=fail\nb=unclear")
    source = opened(tmp_path)
    assert (source.results.design.origin, grid(source)) == ("marks", {"a": "PF", "b": "E?"})
    assert (source.trace(0, 1, 1).error, source.trace(0, 0, 2).output) == ("timed out", "a=fail")
    assert grid(opened(written(tmp_path / "t.json", [{"case": "a", "pass": True}]))) == {"a": "P"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a", r"r\.marks: a line needs a mark$"),
        ("a=b=c", "the plugin 'marks' of the package marks is broken: ValueError"),
        ("a=maybe", "the plugin 'marks' .* Invalid enum value 'maybe'"),
    ],
)
def test_a_plugin_that_fails_on_its_file_is_named(tmp_path, install, text, message):
    install(marks="mark_readers:Marks")
    with pytest.raises(InputError, match=message):
        opened(written(tmp_path / "r.marks", f"marks\n{text}"))


@pytest.mark.parametrize("target", ["missing_module:Reader", "builtins:dict", "mark_readers:Raises"])
def test_a_broken_plugin_is_named_and_stops_nothing_else(tmp_path, install, target):
    install(bad=target)
    source = opened(written(tmp_path / "t.json", [{"case": "a", "pass": True}]))
    assert grid(source) == {"a": "P"} and "plugin 'bad' of the package marks is broken" in notes(source)
    with pytest.raises(InputError, match=r"r\.marks: .*; the plugin 'bad' of the package marks is broken"):
        opened(written(tmp_path / "r.marks", "marks\na=pass"))


def test_options_from_python_are_converted():
    options = ReadOptions.from_arguments(passing="good", arm=["a", "b"], threshold=1, start=np.float64(2))
    assert options == ReadOptions(passing=("good",), arm=("a", "b"), threshold=1.0, start=2.0)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"direction": "max"}, "direction: 'max' is not allowed; expected one of: higher, lower"),
        ({"threshold": "0.5"}, "threshold: expected a number, got text"),
        ({"threshold": float("nan")}, "threshold: expected a finite number"),
        ({"passing": [1]}, "passing: expected text"),
        ({"scores": "x"}, "scores: unknown key; did you mean 'score'"),
    ],
)
def test_wrong_options_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        ReadOptions.from_arguments(**given)
