"""Each state's theme colour and name, and the marks that only the screen uses."""

from flipwatch.core.model.records import Outcome

Styled = tuple[str, str]  # text and its style

_STATES = {
    Outcome.PASS: ("$pass", "pass"),
    Outcome.SEV3: ("$fail", "fail"),
    Outcome.SEV2: ("$fail", "sev-2"),
    Outcome.SEV1: ("$sev1", "sev-1"),
    Outcome.UNCLEAR: ("$unclear", "unclear"),
    Outcome.ERROR: ("$fault", "error"),
    Outcome.SCORED: ("$primary", "scored"),
    Outcome.RUNNING: ("$accent", "running"),
    Outcome.PENDING: ("$pending", "pending"),
    Outcome.SKIPPED: ("$pending", "skipped"),
}
COLOURS = {outcome: colour for outcome, (colour, _) in _STATES.items()}
NAMES = {outcome: name for outcome, (_, name) in _STATES.items()}

FLIPPING = "~"
CRITICAL = "◆"
