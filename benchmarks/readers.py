"""Each reader on small and large simulated files, against a plain parse of the same bytes.

Run with `python -m benchmarks.readers [NAME…]`. Times are CPU time, the best of three.
The name `report` times `flipwatch report` on a million rows, from start to exit.
"""

import csv
import json
import random
import sys
import tempfile
import time
from collections import defaultdict, deque
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import pyarrow.parquet
from python_calamine import CalamineWorkbook

from benchmarks.commands import FLIPWATCH, timed
from flipwatch.core.readers import open_results
from flipwatch.core.readers.archive import Archive
from flipwatch.core.reports.csv import HEADER
from flipwatch.core.suite.case_files import find_cases
from tests.core.readers import logs
from tests.core.readers.figures import lines, written

RUNS = 10


def trials(count):
    chance = random.Random(count).random
    return [(f"case-{at // RUNS}", at % RUNS + 1, chance() < 0.7) for at in range(count)]


def table(folder, header, rows):
    return written(folder / "t.csv", "\n".join([header, *rows, ""]))


def verdicts_csv(folder, count):
    rows = (f"old,{case},{run},{'pass' if passed else 'fail'}" for case, run, passed in trials(count))
    return table(folder, "arm,case,run,verdict", rows)


def scores_csv(folder, count, mark=".", separator=","):
    chance = random.Random(1).random
    rows = ((case, str(run), f"{chance():.6f}".replace(".", mark)) for case, run, _ in trials(count))
    return table(folder, separator.join(("case", "run", "score")), map(separator.join, rows))


def report_csv(folder, count):
    chance = random.Random(1).random
    rows = (
        f"old,{case},{run},billing,{'pass,' if passed else 'fail,3'},,,true,,,"
        f"{chance():.6f},0.0,{chance():.6f},{chance():.6f},{chance():.6f},{1.8e9 + chance():.6f},"
        f"1,{run * 90},0,0,12,0,false,false,false,false,m,"
        for case, run, passed in trials(count)
    )
    return table(folder, ",".join(HEADER), rows)


def wide_csv(folder, count):
    cells = ["PASS" if passed else "FAIL" for _, _, passed in trials(count)]
    rows = (",".join([f"case-{at}", *cells[at : at + RUNS]]) for at in range(0, count, RUNS))
    return table(folder, ",".join(["case", *(f"run{run + 1}" for run in range(RUNS))]), rows)


def jsonl(folder, count):
    records = ({"case": case, "run": run, "passed": passed} for case, run, passed in trials(count))
    return written(folder / "t.jsonl", lines(*records))


def document(make):
    return lambda folder, count: written(folder / "t.json", make(trials(count)))


def cases_jsonl(folder, count):
    return written(folder / "c.jsonl", lines(*({"id": at, "input": "Ask. " * 20} for at in range(count))))


def cases_yaml(folder, count):
    return written(
        folder / "c.yaml", "".join(f"- id: {at}\n  input: {'Ask. ' * 20}\n" for at in range(count))
    )


def case_rows(count):
    return [{"id": f"c{at}", "input": f"Ask {at}. " * 12, "expected": str(at % 97)} for at in range(count)]


def cases_csv(folder, count):
    return table(folder, "id,input,expected", (",".join(row.values()) for row in case_rows(count)))


def cases_xlsx(folder, count):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [["id", "input", "expected"], *(list(row.values()) for row in case_rows(count))]:
        sheet.append(row)
    book.save(folder / "c.xlsx")
    return folder / "c.xlsx"


def cases_parquet(folder, count):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(case_rows(count)), folder / "c.parquet")
    return folder / "c.parquet"


def read_cases(path):
    return find_cases(path.name, {}, path.parent, "suite.toml")


def lm_eval(folder, count):
    marks = [passed for _, _, passed in trials(count // 50)]
    return logs.lm_eval_run(folder, {f"task_{at}": marks for at in range(50)}).parent


def evalplus(found):
    tasks = defaultdict(list)
    for case, _, passed in found:
        tasks[case].append(("pass", "pass" if passed else "fail"))
    return logs.evalplus(tasks)


def swe_bench_logs(folder, count):
    for at, (_, _, passed) in enumerate(trials(count)):
        written(folder / f"model/{at}/run_instance.log", "Grading")
        written(folder / f"model/{at}/report.json", {at: {"patch_exists": True, "resolved": passed}})
    return folder


def deepeval(found):
    return logs.deepeval_run([logs.deepeval_case(case, case, True, passed) for case, _, passed in found])


def plain_parse(path):
    if path.is_dir():
        deque(map(plain_parse, path.rglob("*.json*")), 0)
    elif path.suffix == ".xlsx":
        CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    elif path.suffix == ".parquet":
        pyarrow.parquet.read_table(path).to_pylist()
    elif path.suffix == ".eval":
        archive = Archive(path)
        deque(map(archive.load, archive.members), 0)
    elif path.suffix == ".xml":
        ElementTree.parse(path)
    else:
        with path.open() as file:
            if path.suffix == ".yaml":
                import yaml

                yaml.load(file, yaml.CSafeLoader)
            elif path.suffix == ".json":
                json.load(file)
            else:
                deque(csv.reader(file) if path.suffix == ".csv" else map(json.loads, file), 0)


FILES = {  # name: how to make it, and the large size
    "csv": (verdicts_csv, 1_000_000),
    "csv-scores": (scores_csv, 1_000_000),
    "csv-commas": (lambda folder, count: scores_csv(folder, count, ",", ";"), 1_000_000),
    "csv-report": (report_csv, 1_000_000),
    "csv-wide": (wide_csv, 1_000_000),
    "jsonl": (jsonl, 1_000_000),
    "inspect-json": (document(logs.inspect_log), 20_000),
    "inspect-eval": (
        lambda folder, n: logs.inspect_archive(folder / "t.eval", logs.inspect_log(trials(n))),
        20_000,
    ),
    "promptfoo": (document(logs.promptfoo), 20_000),
    "tau-bench": (document(logs.tau_bench), 20_000),
    "tau2-bench": (document(logs.tau2_bench), 20_000),
    "terminal-bench": (document(logs.terminal_bench), 20_000),
    "harbor": (lambda folder, count: logs.harbor_job(folder, trials(count)), 2_000),
    "junit": (lambda folder, count: written(folder / "t.xml", logs.junit(trials(count))), 100_000),
    "lm-eval": (lm_eval, 100_000),
    "evalplus": (document(evalplus), 100_000),
    "swe-bench-logs": (swe_bench_logs, 2_000),
    "deepeval": (document(deepeval), 20_000),
    "cases-csv": (cases_csv, 100_000),
    "cases-xlsx": (cases_xlsx, 100_000),
    "cases-parquet": (cases_parquet, 100_000),
    "cases-jsonl": (cases_jsonl, 100_000),
    "cases-yaml": (cases_yaml, 20_000),
}


def seconds(work, *arguments):
    def once():
        start = time.process_time()
        work(*arguments)
        return time.process_time() - start

    return min(once() for _ in range(3))


def following():
    """What a refresh of a large JSONL file costs, against opening it."""
    with tempfile.TemporaryDirectory() as folder:
        path = jsonl(Path(folder), 1_000_000)
        start = time.process_time()
        source = open_results([str(path)])
        opening = time.process_time() - start
        idle = seconds(source.refresh)
        with path.open("a") as file:
            file.write(lines({"case": "new", "run": 1, "passed": True}))
        start = time.process_time()
        source.refresh()
        grown = time.process_time() - start
    print(f"following 1,000,000 lines: idle {idle * 1e6:.0f} µs; a new line {grown / opening:.2f} × opening")


def end_to_end():
    """`flipwatch report` in a process of its own, start-up included."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as maker:
        for name in ("csv", "csv-scores", "csv-report"):
            # A child's peak memory starts from its parent's, so the file is made elsewhere.
            path = maker.submit(FILES[name][0], Path(folder), 1_000_000).result()
            wall, cpu, megabytes = timed([*FLIPWATCH, "report", path], Path(folder))
            print(f"report of 1,000,000 rows, {name}: {wall:.2f} s, {cpu:.2f} s of CPU, {megabytes:.0f} MB")


def main(names):
    if not names or "report" in names:
        end_to_end()
    print(f"{'reader':16}{'rows':>10}{'seconds':>10}{'× plain parse':>15}")
    for name, (make, large) in FILES.items():
        for count in (200, large) if not names or name in names else ():
            with tempfile.TemporaryDirectory() as folder:
                path = make(Path(folder), count)
                ours = seconds(read_cases, path) if "cases" in name else seconds(open_results, [str(path)])
                print(
                    f"{name:16}{count:10,}{ours:10.3f}{ours / seconds(plain_parse, path):15.1f}", flush=True
                )
    if not names or "following" in names:
        following()


if __name__ == "__main__":
    main(sys.argv[1:])
