"""Decides which values are secret, by their names and by their look."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

SHORTEST = 7  # anything shorter would turn up by chance in ordinary text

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


class Secret(NamedTuple):
    """A value to remove. One that could be ordinary text is removed only between `before` and `after`."""

    value: str
    before: str = ""
    after: str = ""


@lru_cache(maxsize=1024)  # most headers are the same in every call
def in_variable(name: str, value: str) -> tuple[Secret, ...]:
    found = [*by_name(name, value), *inside(value)]
    if _looks_generated(value) and not _HARMLESS_NAME.search(_name_words(name)):
        found += whole(value)
    return tuple(found)


def by_name(name: str, value: str) -> Iterator[Secret]:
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
        yield from whole(value)


def inside(text: str) -> Iterator[Secret]:
    """The secrets in a URL, a connection string, a command line or a JSON object."""
    for user, password in _URL_LOGIN.findall(text) if "@" in text else ():
        if password and password != user:
            for form in {password, unquote(password)}:
                yield from _password(form, [(f"{user}:", "@")])
        elif _looks_generated(user):  # as in a Sentry DSN
            yield from whole(user)
    for name, *values in _ASSIGNMENT.findall(text):
        value = "".join(values)
        for form in {value, unquote(value)}:
            key = name.strip("=:\"' ")
            is_odbc_password = key.lower() == "pwd" and not _is_path(form)  # else it is the shell's folder
            yield from _password(form, [(name, "")]) if is_odbc_password else by_name(key, form)


def _password(value: str, places: list[tuple[str, str]]) -> list[Secret]:
    """A short password, or one that is a word, is removed only in these places."""
    if not value or _PLACEHOLDER.fullmatch(value):
        return []
    return whole(value) or [Secret(value, *place) for place in places]


def whole(value: str) -> list[Secret]:
    """The value, unless it could be ordinary text; and its long lines, which may be echoed one by one."""
    value = _SCHEME.sub("", value.strip())
    if len(value) < SHORTEST or _is_word(value) or _PLACEHOLDER.fullmatch(value):
        return []
    lines = [line for line in map(str.strip, value.splitlines()) if line != value and not is_plain(line)]
    return [Secret(text) for text in (value, *lines) if len(text) >= SHORTEST]


def _name_words(name: str) -> str:
    """`x-apiKey2` as `X_API_KEY`."""
    return "_".join(_NAME_WORD.findall(name)).upper()


def _is_word(text: str) -> bool:
    """Whether it could be a word of ordinary text. There is no dictionary, so this goes by its shape."""
    one_case = text.islower() or text.isupper() or text.istitle()
    unlike_words = r"[b-df-hj-np-tv-xz]{6}|.{4}(secret|password)|(secret|password).{4}"
    return text.isalpha() and one_case and len(text) <= 15 and not re.search(unlike_words, text.lower())


def is_plain(text: str) -> bool:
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
    return not is_plain(value) or (len(value) > 15 and "-" in value) or len(value) > 19


def _looks_generated(value: str) -> bool:
    """Whether it is one token with a long run of mixed letters and digits."""
    if not re.fullmatch(r"\w[\w.:+/=-]{19,}", value, re.ASCII) or "://" in value:
        return False
    runs = re.findall(r"[A-Za-z0-9]{16,}", value.replace("+", "").replace("/", "") if "+" in value else value)
    return any(len(re.findall(r"\d[A-Za-z]", run)) > 1 for run in runs)
