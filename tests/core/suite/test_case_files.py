import datetime
import subprocess
import sys

import openpyxl
import pyarrow.parquet
import pytest

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_SUITE_BYTES
from flipwatch.core.parsing.templates import render
from flipwatch.core.suite.case_files import find_cases
from flipwatch.core.suite.cases import build_cases
from tests.core.readers.figures import written

CASES = [
    {"id": "007", "input": "Late, or not?", "expected": "no", "family": ""},
    {"id": "8", "input": "é", "expected": "1.10", "family": ""},
]
FIRST = '{"ID": "007", "Input": "Late, or not?", "expected": "no", "family": null}'
SECOND = '{"id": 8, "input": "é", "expected": 1.10, "family": NaN}'
YAML = """- id: 007
  Input: Late, or not?
  expected: no
  family: ~
- {id: 8, input: é, expected: 1.10, family: }
"""


def read_case_file(path, **columns):
    return find_cases(path.name, columns, path.parent, "suite.toml")


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("c.jsonl", f"\ufeff{FIRST}\r\n\r\n{SECOND}", "line 3"),
        ("c.jsonl", f"[\n{FIRST},\n{SECOND}]", "case 2"),
        ("c.json", f'{{"cases": [{FIRST}, {SECOND}]}}', "case 2"),
        ("c.yaml", YAML, "line 5"),
        ("c.csv", 'id,input,expected,family\n007,"Late, or not?",no,\n8,é,1.10,\n', "line 3"),
        (
            "c.CSV",
            "\ufeffOur cases;;\r\n\r\nID;Input;EXPECTED;family\r\n007;Late, or not?;no\r\n;;\r\n8;é;1.10; ",
            "line 6",
        ),
        ("c.tsv", "id\tinput\texpected\tfamily\n007\tLate, or not?\tno\n8\té\t1.10\n", "line 3"),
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


def test_yaml_may_share_checks_through_an_anchor_and_speak_of_checks(tmp_path):
    text = (
        "checks: &c [{kind: regex}]\ncases:\n- {input: {checks: [12, 13]}, checks: *c}\n- {id: b, checks: }"
    )
    first, second = (fields for _, fields in read_case_file(written(tmp_path / "c.yaml", text)))
    assert (first["checks"], second["checks"]) == ([{"kind": "regex"}], "")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", "Maths, week 3\nNr,The Question,Answer,Criticality,input\n7,Half of 2.2?,1.10,yes,x\n"),
        ("c.jsonl", '{"Nr": 7, "The Question": "Half of 2.2?", "Answer": 1.10, "Criticality": "yes"}'),
    ],
)
def test_columns_give_other_names_to_the_fields(tmp_path, name, text):
    columns = {"id": "nr", "input": "the question", "expected": "Answer", "critical": "Criticality"}
    ((_, fields),) = read_case_file(written(tmp_path / name, text), **columns)
    assert [fields[name] for name in columns] == ["7", "Half of 2.2?", "1.10", "yes"]
    assert fields["Answer"] == "1.10" and "Criticality" not in fields


def test_a_column_may_have_the_name_of_another_field(tmp_path):
    path = written(tmp_path / "c.csv", "input,severity\nThe site is down,high\n")
    assert read_case_file(path, expected="severity")[0][1] == {
        "input": "The site is down",
        "expected": "high",
    }
    assert find_cases([{"q": 1}], {"input": "q"}, tmp_path, "s")[0][1] == {"input": 1, "q": 1}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (
            {"input": "qestion"},
            r"columns\.input: the cases have no column 'qestion'; did you mean 'question'",
        ),
        ({"expectd": "answer"}, r"columns\.expectd: unknown key; did you mean 'expected'"),
    ],
)
def test_wrong_columns_are_refused(tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        read_case_file(written(tmp_path / "c.csv", "question,answer\na,b\n"), **columns)


def test_a_blank_cell_is_empty_text(tmp_path):
    found = read_case_file(written(tmp_path / "c.csv", "id,input,context,severity,checks\n,a,,,\n,b,c,1,\n"))
    cases, own_checks = build_cases(found, None)
    template = "{% if context %}[{{ context }}] {% endif %}{{ input }}"
    assert [render("prompt", template, case.variables) for case in cases] == ["a", "[c] b"]
    assert ([(case.id, case.severity) for case in cases], own_checks) == ([("1", 3), ("2", 1)], {})


def test_an_id_may_be_any_text_on_one_line():
    ids = ["a\xa0b", "東京\u3000駅", "می\u200cخواهم", "👩\u200d💻", "שלום\u200f", "\U0001fae9"]
    assert [case.id for case in build_cases([(one, {"id": one}) for one in ids], None)[0]] == ids
    for bad in ("a\nb", "a\x1b[31m", "a\u2028b", "a\u202eb"):
        with pytest.raises(InputError, match="without control characters"):
            build_cases([("here", {"id": bad})], None)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "old" else "visible"
        for row in rows:
            sheet.append(row)
    if "cases" in sheets:
        book["cases"].merge_cells("D4:D6")
    book.save(path)
    return path


def test_a_workbook_as_people_keep_it(tmp_path):
    rows = [
        ["Our cases"],
        [],
        ["ID", "Question", "Expected", "Family", "critical"],
        ["007", "two\nlines", 0.1 + 0.2, "billing", True],
        [8, "=", 7],
        [9, "when?", datetime.date(2026, 1, 2)],
    ]
    path = workbook(tmp_path / "c.xlsx", about=[["Read me first"]], cases=rows, old=rows)
    found = read_case_file(path, input="question")
    assert [
        [fields[name] for name in ("id", "input", "expected", "family", "critical")] for _, fields in found
    ] == [
        ["007", "two\nlines", "0.3", "billing", "TRUE"],
        ["8", "=", "7", "billing", ""],
        ["9", "when?", "2026-01-02", "billing", ""],
    ]
    assert found[1][0] == f"{path}: row 5"
    with pytest.raises(InputError, match=r"several sheets with a table \('one', 'two'\)"):
        read_case_file(workbook(path, one=rows, two=rows))
    with pytest.raises(InputError, match="row 2: the formula in the column 'expected' gives #N/A"):
        read_case_file(workbook(path, one=[["input", "expected"], ["a", "#N/A"]]))


def test_parquet_keeps_nested_values(tmp_path, monkeypatch):
    rows = [
        {"id": 7, "input": [{"role": "user"}], "answer": 0.5, "on": datetime.date(2026, 1, 2)},
        {"id": 8, "input": None, "answer": float("nan"), "on": None},
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path := tmp_path / "c.parquet")
    assert [fields for _, fields in read_case_file(path, expected="answer")] == [
        {"id": "7", "input": [{"role": "user"}], "expected": "0.5", "answer": 0.5, "on": "2026-01-02"},
        {"id": "8", "input": "", "expected": "", "answer": "", "on": ""},
    ]
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"install flipwatch\[parquet\]"):
        read_case_file(path)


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
        ("c.doc", "x", "ends in one of"),
        ("c.xlsx", "x", "cannot be read as an xlsx workbook"),
        ("c.parquet", "PAR1", "cannot be read as Parquet"),
        ("c.yaml", "cases:\n- id: a\nchecks:\n- kind: regex", "checks: stands beside `cases`"),
        ("c.json", {"cases": [{"id": "a"}], "critical": True}, "critical: stands beside `cases`"),
        ("c.yaml", "- id: a\n  checks:\n  kind: regex", "line 1: `checks` is empty"),
        ("c.yaml", "- input: a\n  checks:\n- kind: regex", "line 1: `checks` is empty"),
        ("c.yaml", "- input: a\n- checks:\n  - kind: regex", "line 2: `checks` is a case by itself"),
        ("c.yaml", "- input:\n    q: a\n    checks:\n    - value: x\n      kind: regex", "part of `input`"),
        ("c.yaml", "- input:\n  - role: user\n    checks: [{kind: regex}]", "part of `input`"),
        ("c.yaml", "- input: |\n    Hello\n    checks:\n      - kind: regex", "part of `input`"),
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


def test_a_pasted_markdown_table_has_no_case_for_its_rule(project):
    project.write("cases.csv", "| id | input |\n|---|:--|\n| a | yes |\n")
    assert [fields["id"] for _, fields in find_cases("cases.csv", {}, project.folder, "suite")] == ["a"]


def test_decimals_in_a_list_of_answers_stay_as_typed(project):
    project.write("cases.jsonl", '{"id": "a", "expected": [1.10, 2.50]}')
    assert find_cases("cases.jsonl", {}, project.folder, "suite")[0][1]["expected"] == ["1.10", "2.50"]
