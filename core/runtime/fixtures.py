"""One trial's recording as it is made, and the recording that the trial may be replaying."""

import re
from base64 import b64encode
from collections.abc import Sequence

from msgspec import structs

from flipwatch.core.model.trace import ABANDONED, Fixture, Replay, Step
from flipwatch.core.parsing.transcript import content_text
from flipwatch.core.providers.wire import is_stream
from flipwatch.core.runtime.response_source import ResponseSource
from flipwatch.core.runtime.sent_request import SentRequest
from flipwatch.core.runtime.stored_requests import RequestReader, RequestWriter
from flipwatch.core.secrets import Secrets

_PREVIEW_CHARACTERS = 200
_LONGEST_SECRET = 4096
_STREAMED_TEXT = re.compile(
    r'"(?:content|text|delta|thinking|arguments|partial_json)": ?"((?:[^"\\]++|\\.)*+)"'
)


class TrialFixtures:
    """Numbers a trial's calls, asks its `ResponseSource` about each, and records them."""

    def __init__(self, secrets: Secrets, replay: Replay | None) -> None:
        self.replay = replay
        self.source = ResponseSource(replay, secrets) if replay else None
        self.arm_is_live = not replay or replay.mode in ("fork", "shared")  # it may make live calls
        self.abandoned = 0  # replayed calls whose caller hung up
        self._secrets = secrets
        self._fixtures: list[Fixture] = []
        self._requests = RequestWriter()
        self._last_call = replay.calls if replay and replay.mode == "fork" else 0

    @property
    def strayed(self) -> str:
        """How the requests so far departed from the recording, or "" if they did not."""
        if not (source := self.source):
            return ""
        if source.missing:
            request = source.missing[0]
            preview = self._secrets.clean_text(_preview(request))[:_PREVIEW_CHARACTERS]
            return f"No fixture for a request to {request.path}: {preview}"
        if dropped := self.abandoned + len(source.dropped()):
            calls = "call" if dropped == 1 else "calls"
            return f"{dropped} recorded {calls} never arrived, or lost the caller before the response"
        if source.differences:
            return f"A request differed from its recording, at {source.differences[0].place}"
        return ""

    def allows_live(self, *, check: bool) -> bool:
        """Return whether the arm's calls, or the checks', may be live. Only then are they recorded."""
        return self.arm_is_live or (check and self.replay is not None and self.replay.mode == "regrade")

    def open(self, request: SentRequest, volatile: Sequence[str]) -> tuple[Fixture, Fixture | None]:
        """Return the call's own fixture, as yet unanswered, and the recorded one that answers it, if any."""
        recorded = self.source.choose(request, volatile) if self.source else None
        fixture = Fixture(
            request.path, request.exact, status=ABANDONED, role=request.role, check=request.check
        )
        if request.numbered and recorded and recorded.call and self.replay and self.replay.mode != "shared":
            fixture.call = recorded.call
        elif request.numbered:
            fixture.call = self._last_call = self._last_call + 1
        if self.allows_live(check=request.check):
            fixture.asked, fixture.route = _preview(request), request.route
            self._requests.write(fixture, request.body.decode(errors="replace"))
            self._fixtures.append(fixture)
        return fixture, recorded

    def set_response(
        self, fixture: Fixture, status: int, body: bytes, content_type: str, steps: list[Step] | None
    ) -> None:
        """`steps` are what the response was understood to hold."""
        fixture.status, fixture.content_type = status, content_type
        if fixture.request is None:  # a replay, which is not recorded again
            return
        try:
            text = fixture.body = body.decode()
        except UnicodeDecodeError:
            text = body.decode(errors="replace")
            fixture.body, fixture.binary = b64encode(body).decode(), True
        # A secret cannot be cut out of bytes, or out of a stream that spells it in pieces.
        whole: list[object] = [text] if fixture.binary else []
        if is_stream(content_type):
            whole.append(steps or "".join(_STREAMED_TEXT.findall(text)))
        if whole and self._secrets.found_in(whole):
            fixture.body, fixture.redacted = "", True

    def finish(self) -> list[Fixture]:
        """Return the recording, without secrets."""
        fixtures, secrets = self._fixtures, self._secrets
        texts = [*self._requests.seams]
        for fixture in fixtures:
            texts += [piece for piece in fixture.request or () if isinstance(piece, str)]
            texts += ["" if fixture.binary else fixture.body, fixture.path, fixture.asked]
        if secrets.found_in("\n".join(texts)):
            fixtures = self._without_secrets()
        for fixture in fixtures:
            fixture.asked = fixture.asked[:_PREVIEW_CHARACTERS]
            fixture.draw = "" if fixture.redacted else fixture.draw
        if self.replay and self.replay.mode == "regrade":
            return [fixture for fixture in self.replay.fixtures if not fixture.check] + fixtures
        return fixtures

    def _without_secrets(self) -> list[Fixture]:
        """Removing one moves the text after it, so the requests are written afresh."""
        reader, writer, clean = RequestReader(self._fixtures), RequestWriter(), self._secrets.clean_text
        cleaned = []
        for place, old in enumerate(self._fixtures):
            new = structs.replace(old, path=clean(old.path), asked=clean(old.asked))
            writer.write(new, clean(reader.text(place)))
            new.body = old.body if old.binary else clean(old.body)
            new.redacted = old.redacted or new.body != old.body
            cleaned.append(new)
        return cleaned


def _preview(request: SentRequest) -> str:
    """It is cut to length only after cleaning: a key cut in two would no longer be recognised."""
    length, messages = _PREVIEW_CHARACTERS + _LONGEST_SECRET, request.parsed.messages
    if messages and isinstance(messages[-1], dict):
        return content_text(messages[-1].get("content"))[:length]
    return request.body[:length].decode(errors="replace")
