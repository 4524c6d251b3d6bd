"""Where each row of a table belongs: its arm, its case and its run."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flipwatch.core.model.results import ArmInfo, CaseInfo, check_size
from flipwatch.core.parsing.columns import Values, cell_text
from flipwatch.core.parsing.documents import loose_spelling
from flipwatch.core.parsing.files import natural_order
from flipwatch.core.readers.result_table import reused_ids_note
from flipwatch.core.readers.runs import first_duplicate
from flipwatch.core.readers.table.grades import yes_or_no
from flipwatch.core.readers.table.names import RUN_WORDS, names_arm, plain, role_of
from flipwatch.core.readers.table.roles import Roles
from flipwatch.core.readers.words import is_blank, listing, outcome_of

ONE_CASE = "task"
_CASES_SEEN, _ROWS_SEEN = 8, 60  # in the search for a column that tells a case's rows apart
_RUN_LABEL = re.compile(rf"[\d\W_tz]*|({'|'.join(RUN_WORDS)}|r|#).?\d+", re.IGNORECASE)  # also a date


def _filled(roles: Roles, name: str, role: str) -> tuple[NDArray[np.int32], list[str]]:
    codes, texts = roles.labels(name)
    if "" in texts:
        row = int((codes == texts.index("")).argmax())
        advice = "" if role == "case" else f"; --{role} none leaves the column out"
        raise roles.refuse(f"the column {name!r} is empty, so this row has no {role}{advice}", row)
    return codes, texts


def _respelt(codes: NDArray[Any], texts: list[str]) -> tuple[NDArray[Any], list[str]]:
    """Texts that differ only in letter case, spacing or a closing period take their commonest spelling."""
    forms = list(map(loose_spelling, texts))
    if len(set(forms)) == len(texts):
        return codes, texts
    position = {form: at for at, form in enumerate(dict.fromkeys(forms))}
    commonest_last = np.argsort(-np.bincount(codes), kind="stable")[::-1].tolist()
    spelling = {forms[at]: texts[at] for at in commonest_last}
    return np.array([position[form] for form in forms])[codes], [spelling[form] for form in position]


def arms_of(roles: Roles, names: list[str]) -> tuple[NDArray[Any], list[ArmInfo]]:
    if not names or (len(names) == 1 and roles.labels(names[0])[1] == [""]):
        return np.zeros(roles.table.size, np.int32), [ArmInfo("")]
    columns = {name: _respelt(*_filled(roles, name, "arm")) for name in names}
    codes, texts = columns[names[0]]
    check_size(roles.table.path, len(texts), 1, 1)
    if len(names) == 1:
        return codes, [ArmInfo(text) for text in texts]
    for more, levels in list(columns.values())[1:]:
        pairs = codes.astype(np.int64) * len(levels) + more
        _, firsts, positions = np.unique(pairs, return_index=True, return_inverse=True)
        check_size(roles.table.path, len(firsts), 1, 1)
        codes = firsts.argsort().argsort()[positions]  # in order of first appearance
    factors = [{name: levels[at[row]] for name, (at, levels) in columns.items()} for row in np.sort(firsts)]
    return codes, [ArmInfo("/".join(levels.values()), factors=levels) for levels in factors]


def case_ids(
    roles: Roles, name: str | None, arm: NDArray[Any], run: NDArray[Any] | None, notes: list[str]
) -> tuple[NDArray[Any], list[str]]:
    if name is None:
        return np.zeros(roles.table.size, np.int32), [ONE_CASE]
    as_written = _filled(roles, name, "case")
    codes, ids = _respelt(*as_written)
    # Ids such as "a" and "A" are one case only if their runs fit together.
    if len(ids) < len(as_written[1]) and (run is None or first_duplicate(arm, codes, run)):
        alike = listing(sorted(set(as_written[1]) - set(ids)), 3)
        notes.append(
            f"Ids that differ from another only in letter case or spacing are cases of their own: {alike}."
        )
        codes, ids = as_written
    return codes, ids


def cases_of(
    roles: Roles, name: str | None, arm: NDArray[Any], codes: NDArray[Any], ids: list[str], notes: list[str]
) -> tuple[NDArray[Any], list[CaseInfo]]:
    if name is None:
        return codes, [CaseInfo(ONE_CASE)]
    digests = [""] * len(ids)
    if column := next((other for other in roles.candidates("input", lambda other: other != name)), None):
        checksums = roles.checksums(column)
        codes, ids = _split_by_input(arm, codes, ids, checksums, notes)
        first = _first_checksums(codes, len(ids), checksums).tolist()
        digests = [f"{checksum:08x}" if checksum else "" for checksum in first]
    critical = np.zeros(len(ids), bool)
    if column := roles.first("critical"):
        critical[codes[yes_or_no(roles, column, True)]] = True
    families, owners = (_by_case(roles, role, codes, len(ids)) for role in ("family", "owner"))
    return codes, list(map(CaseInfo, ids, families, critical.tolist(), owners, digests))


def _first_checksums(groups: NDArray[Any], count: int, checksums: NDArray[Any]) -> NDArray[np.uint32]:
    """Return each group's first checksum that is not that of an empty cell."""
    first, rows = np.zeros(count, np.uint32), np.flatnonzero(checksums)[::-1]
    first[groups[rows]] = checksums[rows]
    return first


def _split_by_input(
    arm: NDArray[Any], codes: NDArray[Any], ids: list[str], checksums: NDArray[Any], notes: list[str]
) -> tuple[NDArray[Any], list[str]]:
    """One arm's rows with one id and different inputs are different cases. Arms may differ in prompt."""
    cells = arm.astype(np.int64) * len(ids) + codes
    first = _first_checksums(cells, int(cells.max()) + 1, checksums)[cells]
    checksums = np.where(checksums, checksums, first)
    if not len(reused := np.unique(codes[checksums != first])):
        return codes, ids
    note = reused_ids_note([ids[code] for code in reused.tolist()])
    notes.append(f"{note} Their inputs differ; --input none reads them as runs of one case.")
    marks = np.where(np.isin(codes, reused), checksums, 0)
    keys, codes = np.unique(codes.astype(np.int64) << 32 | marks, return_inverse=True)
    pairs = (divmod(key, 2**32) for key in keys.tolist())
    return codes, [f"{ids[code]} ({mark:08x})" if mark else ids[code] for code, mark in pairs]


def _by_case(roles: Roles, role: str, cases: NDArray[Any], count: int) -> list[str]:
    """The first text that each case has in a column."""
    if not (name := roles.first(role)):
        return [""] * count
    codes, texts = _respelt(*roles.labels(name))
    rows = np.flatnonzero(np.array(list(map(bool, texts)))[codes])
    first = np.full(count, len(codes))
    np.minimum.at(first, cases[rows], rows)
    texts = [*texts, ""]
    return [texts[code] for code in np.append(codes, -1)[first].tolist()]


def written_runs(roles: Roles, name: str) -> NDArray[np.float64]:
    """The runs' own numbers or, where they have names, the names' ranks."""
    codes, texts = _filled(roles, name, "run")
    if all(text.removesuffix(".0").isdecimal() and len(text) < 15 for text in texts):
        return np.array(texts, float)[codes]
    if blank := [at for at, text in enumerate(texts) if is_blank(text)]:
        raise roles.refuse(
            f"{texts[blank[0]]!r} in the column {name!r} is no run", int((codes == blank[0]).argmax())
        )
    ranks = {text: rank for rank, text in enumerate(sorted(texts, key=natural_order), 1)}
    return np.array([ranks[text] for text in texts], float)[codes]


def refuse_duplicates(
    roles: Roles, keys: list[str], arm: NDArray[Any], case: NDArray[Any], run: NDArray[Any]
) -> None:
    if not (twins := first_duplicate(arm, case, run)):
        return
    one, other = map(roles.table.row, twins)
    shared = ", ".join(f"{name} {cell_text(one.get(name))[:40]!r}" for name in keys)
    differing = [
        name
        for name in roles.table.names
        if one.get(name) != other.get(name) and not isinstance(roles.table.columns.get(name), Values)
    ]
    advice = "remove one"
    if differing:
        columns = listing(_likeliest(roles, differing))
        advice = f"they differ in {columns}: name the right column with --arm, --case or --run"
    if roles.first("run"):
        advice += ", or pass --run none to count each row as a further run"
    raise roles.refuse(f"repeats {roles.table.place(twins[0])} ({shared}); {advice}", twins[1])


def refuse_row_ids(roles: Roles, case: str, run: str) -> None:
    """An `id` that counts rows would make each run a case of its own, and hide every flip."""
    size = roles.table.size
    if plain(case) != "id" or len(roles.labels(case)[1]) < size or len(roles.labels(run)[1]) in (1, size):
        return
    others = roles.candidates("case", lambda name: len(roles.labels(name)[1]) < size)
    if others:
        cause = f"{case!r} differs in every row, so the case could be it or {listing(others)}"
        raise roles.refuse(f"{cause}; pick one with --case")


def refuse_hidden_arms(roles: Roles, arm: NDArray[Any], case: NDArray[Any], numbered: bool) -> None:
    """A case's rows are its runs, unless a column gives every case the same few labels.

    Where the rows are `numbered` as runs, or there is one case, only a column named like an arm is suspected.
    """
    repeated = np.flatnonzero(np.bincount(case[arm == 0]) > 1)[:_CASES_SEEN]
    if not len(repeated):
        return
    any_name = not numbered and len(repeated) > 1
    used = roles.arms()
    names = [
        name
        for name in roles.table.names
        if name not in used and (names_arm(name) or (any_name and role_of(name) in (None, "input")))
    ]
    seen: dict[str, set[str]] = {}
    for one in repeated:
        if not names:
            return
        rows = list(map(roles.table.row, np.flatnonzero((case == one) & (arm == 0))[:_ROWS_SEEN].tolist()))
        labels = {name: {cell_text(row.get(name)) for row in rows} for name in names}
        seen = seen or labels
        names = [name for name in names if labels[name] == seen[name] and _like_arms(name, labels[name])]
    if names:
        named = used[0] if used else "none"
        cause = (
            f"each case has rows for {listing(sorted(seen[names[0]]), 4)} in the column {names[0]!r}; "
            f"name it with --arm if those are arms, or pass --arm {named} if they are runs"
        )
        raise roles.refuse(cause)


def _like_arms(column: str, labels: set[str]) -> bool:
    if len(labels - {""}) < 2:
        return False
    return names_arm(column) or not any(_RUN_LABEL.fullmatch(text) or outcome_of(text) for text in labels)


def _likeliest(roles: Roles, names: list[str]) -> list[str]:
    """Columns with few distinct values first."""
    seen = defaultdict(set)
    for row in roles.table.sample():
        for name in names:
            seen[name].add(cell_text(row.get(name)))
    return sorted(names, key=lambda name: len(seen[name]))
