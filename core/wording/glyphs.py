"""Each state's mark, on the screen and in the HTML report."""

from flipwatch.core.model.records import Outcome

GLYPHS = {
    Outcome.PENDING: "·",
    Outcome.RUNNING: "◌",
    Outcome.SKIPPED: "-",
    Outcome.ERROR: "E",
    Outcome.SCORED: "■",
    Outcome.PASS: "●",
    Outcome.UNCLEAR: "?",
    Outcome.SEV3: "✗",
    Outcome.SEV2: "▲",
    Outcome.SEV1: "!",
}
SHADES = "▁▂▃▄▅▆▇"  # scores, lowest to highest; a full block would touch the row above
NONCOMPLIANT = "⊘"
UNTOUCHED = "○"  # a pass in which every call was shared between the arms; other such trials are dimmed
