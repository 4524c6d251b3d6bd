"""The framing of streamed responses: server-sent events, and Ollama's lines of JSON."""

import re

import msgspec

# Clients skip a line that starts with a colon, so this hides an event from them but not from the recording.
_HIDDEN = b": flipwatch "
_USAGE_EVENT = re.compile(rb'^data:(?=[^\n]*"choices": ?\[\])[^\n]*', re.M)


def is_stream(content_type: str) -> bool:
    return "event-stream" in content_type or "ndjson" in content_type


def stream_events(body: bytes, content_type: str) -> list[bytes]:
    """Return the JSON text of each event."""
    lines = body.removeprefix(b"\xef\xbb\xbf").splitlines()
    if "ndjson" in content_type:
        return [line for line in lines if line.strip()]
    events: list[list[bytes]] = [[]]
    for line in lines:
        if (data := line.removeprefix(_HIDDEN)).startswith(b"data:"):
            events[-1].append(data[5:])
        elif not line and events[-1]:
            events.append([])
    texts = (b"\n".join(event).strip() for event in events)
    return [text for text in texts if text and text != b"[DONE]"]


def hide_usage_event(lines: bytes) -> bytes:
    """Turn the chunk that holds only a chat completion's usage into a comment."""

    def hide(event: re.Match[bytes]) -> bytes:
        try:
            return _HIDDEN + event[0] if msgspec.json.decode(event[0][5:]).get("usage") else event[0]
        except (ValueError, AttributeError, RecursionError):
            return event[0]

    return _USAGE_EVENT.sub(hide, lines)
