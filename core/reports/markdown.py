"""The report for a pull request: the answer in view, the detail folded."""

import re
from html import escape

from flipwatch.core.model.results import Source
from flipwatch.core.model.summary import Summary
from flipwatch.core.reports import outline
from flipwatch.core.reports.outline.blocks import (
    Block,
    CaseList,
    Facts,
    Paragraph,
    Plot,
    Section,
    Table,
    flat,
)

MOST_CHARACTERS = 60_000  # GitHub refuses a comment past 65,536
_MARKS = {"pass": "✅", "blocked": "❌", "undecided": "⚠️", "measured": "📏"}
# Only what would act as markup where it stands, so that the source stays readable.
_MARKUP = re.compile(r"[\\`*<>|~&$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(:]|(?<=!)\[|^[-+=#\[]|#$")
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
# GitHub finds mentions, issue numbers, emoji and links after it has undone the escapes.
_AUTOLINKED = re.compile(r"(?<![^\W_])@(?=\w)|#(?=\d)|(?<=\w):(?=//)|(?<=www)\.|:(?=[\w+-]+:)")
_WORD_JOINER = "&#8288;"


def render(source: Source, summary: Summary) -> str:
    opening = outline.opening(source, summary)
    lines = [
        f"## {_MARKS[opening.standing]} {_text(opening.decision)}",
        f"- {_text(opening.evidence)}",
        f"- {_text(opening.step)} {_code(opening.command)}".rstrip(),
    ]
    parts = ["\n".join(lines), _text(opening.status)]
    left_out = []
    for section in outline.sections(source, summary):
        written = _section(section)
        if sum(map(len, parts)) + len(written) > MOST_CHARACTERS:
            left_out.append(_text(section.title))
        else:
            parts.append(written)
    if left_out:
        parts.append(f"Too long for a comment, and left to the other formats: {', '.join(left_out)}.")
    return "\n\n".join(parts) + "\n"


def _text(text: str) -> str:
    escaped = _NUMBERED.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", flat(text)))
    return _AUTOLINKED.sub(rf"\g<0>{_WORD_JOINER}", escaped)


def _code(command: str) -> str:
    """A code span, fenced by more backticks than the command holds."""
    fence = "`" * (command.count("`") + 1)
    return f"{fence}{flat(command)}{fence}" if command else ""


def _section(section: Section) -> str:
    body = "\n\n".join(map(_block, section.blocks))
    if section.detail:
        return f"<details><summary>{escape(flat(section.title))}</summary>\n\n{body}\n\n</details>"
    return f"### {_text(section.title)}\n\n{body}"


def _block(block: Block) -> str:
    match block:
        case Paragraph() | CaseList():
            return _text(block.text)
        case Facts():
            return "\n".join(_fact(fact.label, fact.lines) for fact in block.facts)
        case Table():
            return _table(block)
        case Plot():
            rows = [[f"{bar.group}, {bar.label}" if bar.group else bar.label, bar.text] for bar in block.bars]
            return _table(Table(["interval for", "difference" if block.zero else "mean"], rows))


def _fact(label: str, lines: list[str]) -> str:
    if not label:
        return "\n".join(f"- {_text(line)}" for line in lines)
    first, *others = map(_text, lines)
    return "\n".join([f"- <b>{_text(label)}</b>: {first}", *(f"  - {line}" for line in others)])


def _table(table: Table) -> str:
    rule = [":--" if column < table.labels else "--:" for column in range(len(table.header))]
    header, *rows = ([_text(cell) for cell in row] for row in (table.header, *table.rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))
