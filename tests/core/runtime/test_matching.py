"""Storing requests as deltas, and telling a real change from a time or a random id."""

import json
import random
import string
import uuid
from datetime import UTC, datetime
from math import inf

import pytest

from flipwatch.core.model.trace import Fixture, Replay
from flipwatch.core.providers.wire import read_request
from flipwatch.core.runtime.delta import apply_delta, delta
from flipwatch.core.runtime.differences import RequestComparer, excerpt, json_changes
from flipwatch.core.runtime.fixtures import TrialFixtures
from flipwatch.core.runtime.response_source import ResponseSource
from flipwatch.core.runtime.sent_request import sent_request
from flipwatch.core.runtime.stored_requests import RequestReader, RequestWriter
from flipwatch.core.secrets import Secrets


def words(luck, count):
    return " ".join("".join(luck.choices("abcdé語\n", k=luck.randint(1, 9))) for _ in range(count))


def test_a_delta_gives_back_the_text():
    luck = random.Random(1)
    for _ in range(300):
        old = new = luck.choice([words(luck, luck.randrange(1500)), "ab" * luck.randrange(3000)])
        for _ in range(luck.randrange(5)):
            start = luck.randint(0, len(new))
            new = new[:start] + words(luck, luck.randrange(50)) + new[start + luck.randrange(900) :]
        assert apply_delta(old, delta(old, new)) == new


@pytest.mark.parametrize("shape", ["appended", "timestamp", "window", "one message", "interleaved"])
def test_each_message_is_stored_about_once(shape):
    luck, writer, fixtures, texts = random.Random(2), RequestWriter(), [], []
    threads = [[] for _ in range(4 if shape == "interleaved" else 1)]
    for turn in range(120):
        history = luck.choice(threads)
        history.append(words(luck, 200))
        said = {"window": history[-20:], "one message": ["\n".join(history)]}.get(shape, history)
        system = f"It is {turn * 7919}." if shape == "timestamp" else "Be brief."
        messages = [{"role": "user", "content": text} for text in [system, *said]]
        texts.append(json.dumps({"messages": messages, "tools": ["search"] * 50}, ensure_ascii=False))
        fixtures.append(Fixture("/", ""))
        writer.write(fixtures[-1], texts[-1])
    stored = sum(len(piece) for each in fixtures for piece in each.request if isinstance(piece, str))
    assert stored < 1.3 * sum(len(json.dumps(history, ensure_ascii=False)) for history in threads)
    reader = RequestReader(fixtures + fixtures)  # as when two arms' recordings are joined
    assert all(reader.text(place) == texts[place % 120] for place in luck.sample(range(240), 60))


def distance(old, new, volatile=()):
    def request(text):
        return json.dumps({"messages": [{"role": "user", "content": f"Now {text}. Is it so?"}]})

    return RequestComparer(None, volatile).distance(json_changes(request(old), request(new).encode()), inf)


def test_times_and_random_ids_are_free():
    luck = random.Random(1)

    def moment():
        return datetime.fromtimestamp(luck.randrange(1_600_000_000, 2**31) + luck.choice([0, 0.25]), UTC)

    def letters(alphabet, count):
        return "".join(luck.choices(alphabet, k=count))

    makers = [
        lambda: moment().isoformat(),
        lambda: str(moment()),
        lambda: repr(moment()),
        lambda: moment().ctime(),
        lambda: moment().strftime("%A, %B %d, %Y at %I:%M %p"),
        lambda: moment().strftime("%a, %d %b %Y %H:%M:%S GMT"),
        lambda: moment().strftime("run_%Y%m%d_%H%M%S.log"),
        lambda: str(moment().timestamp()),
        lambda: str(int(moment().timestamp() * 1000)),
        lambda: f"3 passed in {luck.random() * 20:.2f}s",
        lambda: str(uuid.UUID(int=luck.getrandbits(128))),
        lambda: f"req_{luck.getrandbits(32):08x}",
        lambda: f"<Tool at 0x7f{luck.getrandbits(40):010x}>",
        lambda: f"/tmp/tmp{letters(string.ascii_lowercase + string.digits + '_', 8)}/a.py",
        lambda: "call_" + letters(string.ascii_letters + string.digits, 24),
        lambda: letters(string.ascii_letters + string.digits + "-_", 16),
    ]
    for make in makers * 60:
        old, new = make(), make()
        assert not distance(old, new).characters, (old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("approved", "rejected"),
        ("balance 500", "balance 0"),
        ("balance 12345678", "balance 87654321"),
        ("19.99", "24.50"),
        ("ORD-100234", "ORD-987651"),
        ("SKU_A17B22", "SKU_A17B23"),
        ("in_progress", "not_started"),
        ("getUserName", "setItemCode"),
        ("gpt-4o-mini", "gpt-5-turbo"),
        ("ENABLED", "BLOCKED"),
        ("已批准退款申请", "被拒绝没有余额"),
        ("at 10:00, 3 seats", "at 10:05, 0 seats"),
        ("2027-01-02", "unknown"),
        ("a b", "b a"),
        ("a b", "a  b"),
    ],
)
def test_any_other_change_counts(old, new):
    assert distance(old, new).characters


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ('{"a": {"x": 1, "y": 2}}', '{"a": {"y": 2, "x": 1}}', "the keys of a"),
        ('{"a": [1]}', '{"a": [1, ""]}', "a[1]"),
        ('{"a": "1"}', '{"a": 1}', "a"),
        ('{"a": 1}', '{"a": 1, "seed": null}', "seed"),
        ("plain", "other", "the body"),
        ('{"a": "\\ud83d"}', '{"a": "\\ud83e"}', "the body"),
        ("[" * 3000, "[" * 3001, "the body"),
    ],
)
def test_a_change_of_structure_is_placed(old, new, place):
    found = RequestComparer(None, ()).distance(json_changes(old, new.encode()), inf)
    assert found.characters and found.first.place == place


def test_a_volatile_pattern_hides_its_own_text_and_no_other_value():
    assert not distance("nonce 17", "nonce 4", [r"nonce \d+"]).characters
    changes = json_changes('{"a": "Now: 1", "b": 1}', b'{"a": "Now: 2", "b": 2}')
    assert [change.place for change in RequestComparer(None, ["Now: .*"]).relevant(changes)] == ["b"]


def test_an_excerpt_shows_the_change_and_not_the_time_before_it():
    filler = "Nothing to see here. " * 50
    shown = excerpt(1, distance(f"9:59 {filler} approved {filler}", f"10:00 {filler} denied {filler}").first)
    assert "approved" in shown.recorded and "denied" in shown.sent and len(shown.sent) < 300


def test_a_long_line_is_free_only_if_all_of_it_is():
    def log(second, word):
        return " ".join(f"10:{minute:02}:{second} checked" for minute in range(60) for _ in range(9)) + word

    assert not distance(log(11, ""), log(42, "")).characters
    assert distance(log(11, " approved"), log(42, " rejected")).characters
    assert distance("approved " + log(11, ""), "rejected " + log(42, "")).characters


def test_long_parallel_requests_of_one_length_find_their_own_fixtures():
    luck, secrets = random.Random(3), Secrets()
    documents = ["".join(luck.choices("abcdefg ", k=40_000)) for _ in range(12)]

    def request(second, document):
        body = json.dumps({"messages": [{"content": f"10:00:{second}"}, {"content": document}]}).encode()
        return sent_request(read_request("POST", "/v1/chat/completions", body), body, "", {}, secrets)

    live = TrialFixtures(secrets, None)
    for document in documents:
        fixture, _ = live.open(request(11, document), ())
        fixture.status = 200
    source = ResponseSource(Replay("control", live.finish()), secrets)
    assert [source.choose(request(42, each), ()).call for each in documents[::-1]] == list(range(12, 0, -1))
    assert not source.differences
