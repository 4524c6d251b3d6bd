import subprocess
import sys

import pytest

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_SUITE_BYTES
from flipwatch.core.suite.case_files import read_case_file
from tests.core.readers.figures import written

CASES = [
    {"id": "007", "input": "Late, or not?", "expected": "no"},
    {"id": "8", "input": "é", "expected": "1.10"},
]
FIRST = '{"ID": "007", "Input": "Late, or not?", "expected": "no", "family": null}'
SECOND = '{"id": 8, "input": "é", "expected": 1.10}'
YAML = "- id: 007\n  Input: Late, or not?\n  expected: no\n- {id: 8, input: é, expected: 1.10, family: }\n"


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("c.jsonl", f"\ufeff{FIRST}\r\n\r\n{SECOND}", "line 3"),
        ("c.jsonl", f"[\n{FIRST},\n{SECOND}]", "case 2"),
        ("c.json", f'{{"cases": [{FIRST}, {SECOND}]}}', "case 2"),
        ("c.yaml", YAML, "line 4"),
        ("c.csv", 'id,input,expected,family\n007,"Late, or not?",no,\n8,é,1.10,\n', "line 3"),
        (
            "c.CSV",
            "\ufeffOur cases;;\r\n\r\nID;Input;EXPECTED\r\n007;Late, or not?;no\r\n;;\r\n8;é;1.10",
            "line 6",
        ),
        ("c.tsv", "id\tinput\texpected\n007\tLate, or not?\tno\n8\té\t1.10\n", "line 3"),
    ],
)
def test_every_format_gives_the_same_cases(tmp_path, name, text, place):
    found = read_case_file(written(tmp_path / name, text))
    assert [fields for _, fields in found] == CASES
    assert found[1][0] == f"{tmp_path / name}: {place}"


def test_a_folder_of_texts_and_files(tmp_path):
    for name, text in {"q10.txt": "ten\n", "q2.md": "two", "README.md": "About", ".old.txt": "x"}.items():
        written(tmp_path / name, text)
    written(tmp_path / "sub/one.yaml", "input: one\nCustomer: Acme")
    assert [fields for _, fields in read_case_file(tmp_path)] == [
        {"id": "q2", "input": "two"},
        {"id": "q10", "input": "ten"},
        {"id": "sub/one", "input": "one", "Customer": "Acme"},
    ]


def test_yaml_keeps_structure_and_merges(tmp_path):
    text = (
        "base: &b {critical: true, input: x}\ncases:\n- <<: *b\n  input: {n: 3, at: 12:30, on: 2026-01-02}\n"
    )
    ((_, fields),) = read_case_file(written(tmp_path / "c.yaml", text))
    assert fields == {"critical": True, "input": {"n": 3, "at": "12:30", "on": "2026-01-02"}}


def growing_aliases():
    return "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.jsonl", "", "holds no cases"),
        ("c.jsonl", '{"id": 1}\n{"id": ', "line 2, column 8: is not valid JSON"),
        ("c.jsonl", '{"id": 1}\n"text"', "line 2: a case must have named fields"),
        ("c.jsonl", '{"id": 1, "ID": 2}', "'id' appears twice"),
        ("c.json", '{"input": ' + "[" * 150 + "]" * 150 + "}", "nested more than 100"),
        ("c.json", "[" * 100_000, "nested more than 100"),
        ("c.yaml", "[" * 150 + "]" * 150, "nested more than 100"),
        ("c.yaml", growing_aliases(), "aliases expand to more than"),
        ("c.yaml", "- &a {input: *a}", "no finished anchor"),
        ("c.yaml", "- input: !!python/name:len", "tag .* is not supported"),
        ("c.yaml", "- id: a\n  id: b", "line 2: the key 'id' appears twice"),
        ("c.csv", "id,input\na,one, two\n", "line 2: has 3 cells and the header has 2"),
        ("c.csv", 'id,input\na,"one\nb,two\n', "line 2: a quotation mark"),
        ("c.csv", "id,input\na,é\n".encode("cp1252"), "not UTF-8"),
        ("c.xlsx", "x", "ends in one of"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_files_are_refused_with_place_and_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_case_file(written(tmp_path / name, content))


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "c.jsonl").open("wb") as file:
        file.truncate(MAX_SUITE_BYTES + 1)
    with pytest.raises(InputError, match="more than the limit of 256 MiB"):
        read_case_file(tmp_path / "c.jsonl")


def test_the_light_modules_stay_light():
    modules = (
        "flipwatch.core.suite.case_files, flipwatch.core.parsing.transcript, flipwatch.core.readers.options"
    )
    code = f"import sys, {modules}; print({{'numpy', 'yaml'}} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
