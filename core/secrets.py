"""Finding keys and passwords, and removing them from everything that is stored or shown."""

import io
import json
import logging
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar
from urllib.parse import quote, unquote

import msgspec

T = TypeVar("T")
ByteRange = tuple[int, int]

REDACTED = "[redacted]"
SHORTEST = 7  # anything shorter would turn up by chance in ordinary text
MOST_FOLDERS = 1000  # searched for .env files under one folder, nearest first
MOST_DOTENV_BYTES = 1 << 20


class Secrets:
    """The secrets of one run. It starts with the environment's, and learns others as they pass by."""

    def __init__(self) -> None:
        self._indexes = _Index("Q"), _Index("I")
        self._searched: set[tuple[Path, int]] = set()
        self.add_named(os.environ)

    def add(self, value: str) -> None:
        """Learn a value that is known to be a key. A placeholder or an ordinary word is ignored."""
        self._learn(_whole(value))

    def add_named(self, values: Mapping[str, str]) -> None:
        """Learn from variables or headers, by their names and by the look of their values."""
        for name, value in values.items():
            self._learn(_in_variable(name, value))

    def add_from_url(self, url: str) -> None:
        """Learn the password and the keys in a URL, or in a path with a query."""
        self._learn(_inside(url))

    def add_from_command(self, command: Iterable[str]) -> None:
        words = list(command)
        self._learn(_inside(" ".join(words)))
        for word, following in zip(words, [*words[1:], ""], strict=False):  # values with spaces in them
            name, equals, value = word.partition("=")
            if re.fullmatch(r"[\w-]+" if equals else r"--[\w-]+", name):
                self._learn(_by_name(name, value if equals else following))

    def add_from_suite(self, tables: dict[str, Any]) -> None:
        """Learn what its arms and checks spell out, or name as the variable that holds a key."""
        own_checks = (case["checks"] for case in tables.get("cases", ()) if "checks" in case)
        for part in chain(tables.get("arms", {}).values(), tables.get("checks", ()), *own_checks):
            self.add(os.environ.get(str(part.get("api_key_env")), ""))
            for key in ("command", "setup", "teardown"):
                self.add_from_command(map(str, part.get(key, ())))
            for key in ("headers", "env"):
                self.add_named(dict(_texts(part.get(key))))
            for key in ("url", "base_url", "upstream", "body", "params"):
                for name, text in _texts(part.get(key)):
                    self._learn(_by_name(name, text))
                    self._learn(_inside(text) if "://" in text else ())

    def add_from_dotenv(self, folder: Path) -> None:
        """Learn from the .env files in a folder, above it and below it. An agent may load any of them."""
        places = {(folder, MOST_FOLDERS), *((parent, 1) for parent in folder.absolute().parents)}
        for place in places - self._searched:
            self._read_dotenv_files(*place)
        self._searched |= places

    def add_from_workspace(self, folder: Path) -> None:
        """Learn from the .env files that a trial's folder holds now."""
        self._read_dotenv_files(folder, MOST_FOLDERS)

    def clean_text(self, text: str) -> str:
        data = _bytes(text)
        pieces, done = [], 0
        for start, end in sorted(self._find(data)):
            if start >= done:
                pieces += [data[done:start], REDACTED.encode()]
            done = max(done, end)
        return b"".join([*pieces, data[done:]]).decode()

    def clean(self, record: T, shape: type[T]) -> T:
        """Return the record itself when it is fit to store, which is nearly always; else a copy that is."""
        with suppress(UnicodeEncodeError):  # half a surrogate pair, which `clean_text` replaces
            if not any(self._find(msgspec.json.encode(record))):
                return record
        return msgspec.convert(self._clean_tree(msgspec.to_builtins(record)), shape)

    def found_in(self, record: object) -> bool:
        """Whether any text in the record holds a secret."""
        with suppress(UnicodeEncodeError):
            if not any(self._find(msgspec.json.encode(record))):
                return False
        return any(
            any(self._find(_bytes(text))) for pair in _texts(msgspec.to_builtins(record)) for text in pair
        )

    def _clean_tree(self, node: Any) -> Any:
        if isinstance(node, str):
            return self.clean_text(node)
        if isinstance(node, list | tuple):
            return [self._clean_tree(item) for item in node]
        if isinstance(node, dict):
            return {self._clean_tree(key): self._clean_tree(value) for key, value in node.items()}
        return node

    def _find(self, data: bytes) -> Iterator[ByteRange]:
        long, short = (index.find(data) for index in self._indexes)
        return chain(long, (span for span in short if not _part_of_words(data, *span)), _known_shapes(data))

    def _learn(self, secrets: Iterable["_Secret"]) -> None:
        long, short = self._indexes
        for secret in secrets:
            for before, value, after in _spellings(secret):
                text = before + value + after
                if len(text) >= short.shortest:
                    (long if len(text) >= long.shortest else short).add(text, len(before), len(after))

    def _read_dotenv_files(self, folder: Path, most_folders: int) -> None:
        for file in _dotenv_files(folder, most_folders):
            with suppress(OSError), open(file, encoding="utf-8-sig", errors="replace") as stream:
                self.add_named(_parse_dotenv(stream.read(MOST_DOTENV_BYTES)))


# Finding known values in a text.


class _Index:
    """Finds any of many byte strings in a time that does not grow with their number.

    Wherever a string lies in a text, its last `shortest` bytes cover one whole machine word of that text.
    So the text is read word by word, and looked at closely only where a word is one from such an ending.
    """

    _FEW = 8  # up to this many strings, searching for each in turn is quicker

    def __init__(self, word: Literal["I", "Q"]) -> None:
        self._word, self._width = word, {"I": 4, "Q": 8}[word]
        self.shortest = 2 * self._width - 1
        self._margins: dict[bytes, ByteRange] = {}  # the bytes at either end of a string that are not secret
        self._words: set[int] = set()
        self._lengths: set[int] = set()

    def add(self, text: bytes, before: int, after: int) -> None:
        if text not in self._margins:
            self._margins[text] = before, after
            self._lengths.add(len(text))
            for start in range(len(text) - self.shortest, len(text) - self._width + 1):
                self._words.update(memoryview(text[start : start + self._width]).cast(self._word))

    def find(self, data: bytes) -> Iterator[ByteRange]:
        for start, end in self._each(data) if len(self._margins) <= self._FEW else self._by_words(data):
            before, after = self._margins[data[start:end]]
            yield start + before, end - after

    def _each(self, data: bytes) -> Iterator[ByteRange]:
        for text in tuple(self._margins):  # a copy, as another thread may be adding one
            start = -1
            while (start := data.find(text, start + 1)) >= 0:
                yield start, start + len(text)

    def _by_words(self, data: bytes) -> Iterator[ByteRange]:
        width = self._width
        words = memoryview(data)[: len(data) - len(data) % width].cast(self._word)
        if self._words.isdisjoint(words):
            return
        lengths = tuple(self._lengths)
        for after in (width * place for place, word in enumerate(words, 1) if word in self._words):
            for end in range(after, min(after + width, len(data) + 1)):
                yield from (
                    (end - n, end) for n in lengths if n <= end and data[end - n : end] in self._margins
                )


class _Secret(NamedTuple):
    """A value to remove. One that could be ordinary text is removed only between `before` and `after`."""

    value: str
    before: str = ""
    after: str = ""


@lru_cache(maxsize=256)
def _spellings(secret: _Secret) -> set[tuple[bytes, bytes, bytes]]:
    """The secret as it is, in a URL, and inside JSON, which may itself be inside JSON twice over."""
    forms = level = {(secret.before, secret.value, secret.after)}
    if not re.fullmatch(r"[\w.-]*", "".join(secret), re.ASCII):
        forms = level = forms | {(secret.before, value, secret.after) for value in _url_forms(secret.value)}
        for _ in range(3):
            level = {
                (_in_json(a, ascii), _in_json(b, ascii), _in_json(c, ascii))
                for ascii in (True, False)
                for a, b, c in level
            }
            forms = forms | level
    return {(_bytes(before), _bytes(value), _bytes(after)) for before, value, after in forms}


def _in_json(text: str, ascii: bool) -> str:
    return json.dumps(text, ensure_ascii=ascii)[1:-1]


def _url_forms(value: str) -> tuple[str, ...]:
    return quote(_bytes(value), safe=""), quote(_bytes(value)), value.replace("/", r"\/")


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


# Finding keys that were never learnt, by their shape.

# Each starts with a literal, which `re` searches for quickly. Group 1, where there is one, is the secret.
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        rb"sk(?:-[\w-]{30,300}+|_(?:live|test)_\w{20,300}+)(?![\w-])",  # OpenAI, Anthropic, Stripe and others
        rb"g(?:h[pousr]_\w{36,}+|ithub_pat_\w{40,}+|lpat-[\w-]{20,}+|sk_\w{40,}+)",  # GitHub, GitLab, Groq
        rb"A(?:[KS]IA[0-9A-Z]{16}\b|Iza[\w-]{35,}+)",  # AWS, Google
        rb"x(?:ox[abeprs]-[\w-]{20,}+|ai-[A-Za-z0-9]{40,}+)",  # Slack, xAI
        rb"hf_[A-Za-z0-9]{34,60}+(?![\w-])",  # Hugging Face
        rb"eyJ[\w-]{8,2000}+\.eyJ[\w-]{8,}+\.[\w-]{16,}+",  # a JSON web token
        rb"PRIVATE KEY-----(?:\s|\\+[nr])*+((?:[A-Za-z0-9+/=]{16,}+(?:\s|\\+[nr])*+)++[A-Za-z0-9+/=]*+)",
        rb"Bearer ([\w.~+/=-]{20,}+)",
        rb"://[\w.%+-]{0,100}+:([\w.%~+=!*-]{8,200}+)@",
        rb"=(?:(?<=[?&]key=)|(?<=api[_-]key=)|(?<=api[kK]ey=)|(?<=[?&]token=)|(?<=access_token=)|(?<=secret=))"
        rb"([\w.%~+/-]{16,}+)",
    )
]
# After a letter or digit, unless that ends an escape of JSON, of a URL or of a terminal's colours.
_INSIDE_WORD = re.compile(rb"(?<=[A-Za-z0-9])(?<!\\[bfnrt])(?<!\\u[0-9a-f]{4})(?<!%[0-9A-F]{2})(?<!\dm)")


def _part_of_words(data: bytes, start: int, end: int) -> bool:
    """As a key `test-key` is part of "latest-keyboard"."""
    joined = _INSIDE_WORD.match(data, start) or data[end : end + 1].isalpha()
    return bool(joined) and _is_plain(data[start:end].decode(errors="replace"))


def _known_shapes(data: bytes) -> Iterator[ByteRange]:
    for shape in _SHAPES:
        found = shape.search(data)
        while found:
            start, end = found.span(shape.groups)
            inside_word = not shape.groups and _INSIDE_WORD.match(data, start)  # as the "sk-" of "task-"
            if not inside_word and not _is_plain(data[start:end].decode()):
                yield start, end
            found = shape.search(data, end)


# Deciding which values are secret.

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PASSWORD_NAME = re.compile(
    r"(PASS(WORD|WD|PHRASE)|SECRET|(^|_|DB)(PASS|PW)|_PWD)(_(PROD|DEV|TEST|STAGING))?$"
)
_KEY_NAME = re.compile(
    r"(TOKEN|CREDENTIALS?|AUTHORIZATION|COOKIE|(^|_)(PAT|CREDS|SIG|SIGNATURE))$"
    r"|(API|ACCESS|SECRET|PRIVATE|ACCOUNT)_?KEY"
)
_DOUBTFUL_NAME = re.compile(r"SECRET|PASSWORD|(^|_)(TOKEN|AUTH|KEYS?)(_|$)|KEY$|WEBHOOK")
_HARMLESS_NAME = re.compile(
    r"(^|_)(ID|SHA|HASH|DIGEST|COMMIT|REVISION|REF|VERSION|MODEL|NAME|ENCODING|ENV|REGION|HOST|PATH|FILE"
    r"|DIR|(PAGE|NEXT|STOP|EOS|BOS|PAD)_TOKEN)$|IDEMPOTENCY|^(OLD)?PWD$"
    r"|^(?!.*(API_KEY|TOKEN|SECRET|PASSWORD|HEADERS)$).*(TRACE|PUBLIC)"
)
_PLACEHOLDER = re.compile(
    r"password|secret|changeme|not?[ _-](?:needed|required|used|key)|lm-studio|<.*>|(.)\1*"
    r"|.*(?:\{\{.*\}\}|\$\{\w+[^}]*\}).*|(?-i:\$[A-Z_][A-Z\d_]*|\$[a-z_]+)",  # a template, or a variable
    re.I,
)
_CAMEL_CASE = re.compile(r"[a-z]{2,}(?:[A-Z][a-z]+)+|(?:[A-Z][a-z]{2,}){2,}")
_AWS_SECRET = re.compile(r"(?=.*[A-Z])[A-Za-z0-9/]{40}")  # one in 64 starts with a slash
_NUMBER = re.compile(r"[\d.]{1,12}(e-?\d+)?")
_PATH = re.compile(r"(~|\.\.?)?/[\w .@/-]*")
_SCHEME = re.compile(r"^(Bearer|Basic|Token) +", re.I)
_URL_LOGIN = re.compile(r"(?:://|^(?=.*@(?:tcp|unix)\())([^/\s:@]*+)(?::(?!\d+/)(\S{1,500}))?@(?=[\w\[])")
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?=(--[\w-]++ |[\w-]++["']? ?[=:] ?)"""
    r"""(?:"([^"]{1,4096}+)"|'([^']{1,4096}+)'|((?:Bearer |Basic |Token )?[^\s"'&;,]{1,4096}+)))"""
)


@lru_cache(maxsize=1024)  # most headers are the same in every call
def _in_variable(name: str, value: str) -> tuple[_Secret, ...]:
    found = [*_by_name(name, value), *_inside(value)]
    if _looks_generated(value) and not _HARMLESS_NAME.search(_name_words(name)):
        found += _whole(value)
    return tuple(found)


def _by_name(name: str, value: str) -> Iterator[_Secret]:
    words, value = _name_words(name), value.strip()
    path = _is_path(value) and not ("SECRET" in words and _AWS_SECRET.fullmatch(value))
    if _HARMLESS_NAME.search(words) or path or value.lower() in name.lower():
        return
    if _PASSWORD_NAME.search(words):
        starts = (f"{name}=", f'{name}="', f"{name}='", f"{name} = ", f'{name}": "', f"{name}': '")
        yield from _password(value, [(start, "") for start in starts])
    elif _NUMBER.fullmatch(value):  # as in COST_PER_TOKEN
        return
    elif (
        _KEY_NAME.search(words)
        or value.startswith("Bearer ")
        or (value.startswith("Basic ") and "AUTH" in words)
        or (_DOUBTFUL_NAME.search(words) and _could_be_key(value))
    ):
        yield from _whole(value)


def _inside(text: str) -> Iterator[_Secret]:
    """The secrets in a URL, a connection string, a command line or a JSON object."""
    for user, password in _URL_LOGIN.findall(text) if "@" in text else ():
        if password and password != user:
            for form in {password, unquote(password)}:
                yield from _password(form, [(f"{user}:", "@")])
        elif _looks_generated(user):  # as in a Sentry DSN
            yield from _whole(user)
    for name, *values in _ASSIGNMENT.findall(text):
        value = "".join(values)
        for form in {value, unquote(value)}:
            key = name.strip("=:\"' ")
            is_odbc_password = key.lower() == "pwd" and not _is_path(form)  # else it is the shell's folder
            yield from _password(form, [(name, "")]) if is_odbc_password else _by_name(key, form)


def _password(value: str, places: list[tuple[str, str]]) -> list[_Secret]:
    """A short password, or one that is a word, is removed only in these places."""
    if not value or _PLACEHOLDER.fullmatch(value):
        return []
    return _whole(value) or [_Secret(value, *place) for place in places]


def _whole(value: str) -> list[_Secret]:
    """The value, unless it could be ordinary text; and its long lines, which may be echoed one by one."""
    value = _SCHEME.sub("", value.strip())
    if len(value) < SHORTEST or _is_word(value) or _PLACEHOLDER.fullmatch(value):
        return []
    lines = [line for line in map(str.strip, value.splitlines()) if line != value and not _is_plain(line)]
    return [_Secret(text) for text in (value, *lines) if len(text) >= SHORTEST]


def _name_words(name: str) -> str:
    """`x-apiKey2` as `X_API_KEY`."""
    return "_".join(_NAME_WORD.findall(name)).upper()


def _is_word(text: str) -> bool:
    """Whether it could be a word of ordinary text. There is no dictionary, so this goes by its shape."""
    one_case = text.islower() or text.isupper() or text.istitle()
    unlike_words = r"[b-df-hj-np-tv-xz]{6}|.{4}(secret|password)|(secret|password).{4}"
    return text.isalpha() and one_case and len(text) <= 15 and not re.search(unlike_words, text.lower())


def _is_plain(text: str) -> bool:
    """Whether it is made of words and short codes, as `us-east-1` and `YOUR_API_KEY` are."""
    parts = re.findall(r"[^\W_]+", text)
    codes = [part for part in parts if not _is_word(part)]
    return all(len(code) <= 4 for code in codes) and len(codes) <= 3


def _is_path(value: str) -> bool:
    return bool(_PATH.fullmatch(value)) and not _looks_generated(value.lstrip("/"))


def _could_be_key(value: str) -> bool:
    """For a name such as SORT_KEY or TOKEN_URL, under which most values open nothing."""
    if "://" in value:
        return any(map(_looks_generated, value.split("/")[3:]))  # a webhook's address is its key
    if _CAMEL_CASE.fullmatch(value):
        return False
    return not _is_plain(value) or (len(value) > 15 and "-" in value) or len(value) > 19


def _looks_generated(value: str) -> bool:
    """Whether it is one token with a long run of mixed letters and digits."""
    if not re.fullmatch(r"\w[\w.:+/=-]{19,}", value, re.ASCII) or "://" in value:
        return False
    runs = re.findall(r"[A-Za-z0-9]{16,}", value.replace("+", "").replace("/", "") if "+" in value else value)
    return any(len(re.findall(r"\d[A-Za-z]", run)) > 1 for run in runs)


def _texts(node: object, name: str = "") -> Iterator[tuple[str, str]]:
    """Every text in nested tables and lists, with the key that it is under."""
    if isinstance(node, str):
        yield name, node
    elif isinstance(node, list | tuple):
        for item in node:
            yield from _texts(item, name)
    elif isinstance(node, dict):
        for key, value in node.items():
            yield from _texts(value if isinstance(value, str | list | tuple | dict) else "", str(key))


# Reading .env files.

_DOTENV_NAME = re.compile(r"\.env(rc)?|\.flaskenv|\.env[._-](?!example|sample|template|dist).+|.+\.env")
_NO_DOTENV = ("node_modules", "site-packages", "__pycache__", "venv")


def _dotenv_files(folder: Path, most_folders: int) -> Iterator[str]:
    waiting = deque([str(folder)])
    for _ in range(most_folders):
        if not waiting:
            return
        with suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                if "env" in entry.name and _DOTENV_NAME.fullmatch(entry.name) and entry.is_file():
                    yield entry.path
                elif (
                    entry.is_dir(follow_symlinks=False)
                    and entry.name[0] != "."
                    and entry.name not in _NO_DOTENV
                ):
                    waiting.append(entry.path)


@lru_cache(maxsize=64)  # every workspace has a copy of the same file
def _parse_dotenv(text: str) -> dict[str, str]:
    from dotenv import dotenv_values

    logger = logging.getLogger("dotenv")
    if not logger.handlers:  # or it prints a warning, with no file name, for each line that it skips
        logger.addHandler(logging.NullHandler())
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value}
