"""One trial's fixtures: being recorded, or being played back."""

import re
from contextlib import suppress
from hashlib import blake2b
from itertools import chain

import msgspec

from flipwatch.core.model.trace import Fixture, Replay
from flipwatch.core.parsing.transcript import content_text
from flipwatch.core.providers.wire import is_model_call, is_stream, sent_messages
from flipwatch.core.secrets import Secrets

_CALENDAR = (
    rb"(?:(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?|[AP]M"
    rb"|Jan|Feb|Mar|March|Apr|April|May|June?|July?|Aug|Sept?|Oct|Nov|Dec)\b"
)
# What is surely a time or an id; then whatever else could be one: a number, a long word, a short hex group.
_SURELY_VOLATILE = re.compile(rb"(?<![\w-])(?:(?=[A-Za-z_-]*+\d)[\w-][\w:.+-]{3,}+|" + _CALENDAR + rb")")
_MAYBE_VOLATILE = re.compile(rb"(?<![\w-])(?:[\w-]{6,}+|[A-Za-z_-]{0,4}+\d[\w-]*+|[a-f]{4,5}\b)")
_VOLATILE_RUN = re.compile(rb"#[#.:+/=]*+")
_PREVIEW_CHARACTERS = 200
ABANDONED = 499  # the status of a fixture whose caller hung up before the answer


def _digest(data: bytes) -> str:
    return blake2b(data, digest_size=8).hexdigest()


def _digests(path: str, body: bytes) -> tuple[str, list[str]]:
    """Of the request as it is, without its times and ids, and of its shape: its short words and marks."""
    request = path.encode() + b" " + body
    masked = _SURELY_VOLATILE.sub(b"#", request)
    # Only a model's path is sure to be the same in the control: a service's may come from the environment.
    kept = masked if is_model_call(path) else masked.partition(b" ")[2]
    shape = _VOLATILE_RUN.sub(b"#", _MAYBE_VOLATILE.sub(b"#", kept)).replace(b"  ", b" ")
    return _digest(request), [_digest(masked), _digest(shape)]


class TrialFixtures:
    def __init__(self, secrets: Secrets, replay: Replay | None) -> None:
        self.replaying = replay is not None
        self.replay = replay
        self.arm_is_live = replay is None
        self.latencies = bool(replay and replay.latencies)
        self.recorded: list[Fixture] = []
        self.missing: list[str] = []
        self.abandoned = 0
        self._secrets = secrets
        self._unused = list(replay.fixtures if replay else ())
        self._played: dict[str, Fixture] = {}

    def record(
        self,
        path: str,
        request: bytes,
        body: bytes,
        content_type: str,
        seconds: float,
        meaning: object,
        status: int = 200,
    ) -> None:
        """`meaning` is the reply as it was understood."""
        if self.replaying:
            return
        # A stream spells a key out in pieces, which cannot be found and removed one by one.
        if is_stream(content_type) and self._secrets.found_in(meaning):
            return
        text = body.decode(errors="replace")
        asked = self._secrets.clean_text(_last_words(path, request))[:_PREVIEW_CHARACTERS]
        fixture = Fixture(
            path, *_digests(path, request), text, content_type, round(seconds, 4), asked, status
        )
        self.recorded.append(self._secrets.clean(fixture, Fixture))

    def play(self, path: str, request: bytes) -> Fixture | None:
        """The first unused fixture for this request, else for one of its shape. A retry gets the same."""
        exact, loose = _digests(path, request)
        matches = chain(
            (fixture for fixture in self._unused if fixture.exact == exact),
            (fixture for digest in loose for fixture in self._unused if digest in fixture.loose),
        )
        found = next(matches, None)
        if found:
            self._unused.remove(found)
            self._played[exact] = found
        elif exact not in self._played:
            self.missing.append(f"{path}: {_last_words(path, request)}")
        return self._played.get(exact)

    def dropped(self) -> int:
        return self.abandoned + sum(
            is_model_call(each.path) and each.status != ABANDONED for each in self._unused
        )


def _last_words(path: str, request: bytes) -> str:
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return content_text(sent_messages(path, msgspec.json.decode(request))[-1].get("content"))
    return request.decode(errors="replace")
