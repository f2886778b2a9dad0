"""Find secrets in what a user gives leaklab, and mask them in all that leaklab says or stores.

A secret is known by its name, as in DB_PWD=x or --token x, by its place, as in a URL's password, or
by its shape. Once it is remembered, it is also masked where a program prints it with no name.
"""

import base64
import dataclasses
import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, quote_plus, unquote

MASK = "<secret>"
Value = TypeVar("Value")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_SECRET_WORD = re.compile(
    r".*(passw|passphrase|secret|credential).*|.*(token|pwd|(api|access|auth|private)key)"
    r"|(db|pg)pass|pw|pat|creds|auth|authorization|bearer|cookie|dsn|webhook|sig|signature"
)
# A name that ends in one of these says something about a secret, and holds none.
_ABOUT_A_SECRET = re.compile(
    r"file|path|dir|sock(et)?|name|type|limit|count|size|length|mode|error"
)
_KEYS_OF_DATA = re.compile(r"sort|cache|primary|foreign|partition|group|row|index|dict|public")
_HARMLESS = re.compile(
    r"(?i)|\d{1,3}|true|false|yes|no|on|off|none|null|<secret>.*|\$[{A-Z_].*|\*+"
    r"|=\d+(\.[\w*]+)*"  # the rest of secretstorage==3.3
)

_QUOTED = r"""(?:"(?P<value>[^"\n]*)"|'(?P<value1>[^'\n]*)')"""
_BARE = r"""(?P<value2>[^\s"'&;,]+)"""
_NAME = r"(?P<name>(?:[?&]|(?<![\w.-])-{0,2})[A-Za-z_][\w.-]{0,63})"
_CERTAIN = (
    rf"""{_NAME}["']?\]?[ \t]*[=:][ \t]*{_QUOTED}""",
    r"://[^\s/:@]{0,99}:(?P<value>[^\s/]{1,999}|(?!\d+/)[^\s@]{1,999})@",
    r"://(?P<value>[^\s/:@]{16,999})@",
    r"\b\w{1,99}:(?P<value>[^\s:/]{1,999})@(?:tcp|unix)\(",
    r"(?i)\b(?:bearer|authorization\W{1,4}(?:basic|token)) +(?P<value>[\w.~+/=-]{6,})",
    r"\b(?P<value>(?:sk|xox[abprs]|glpat|pypi)-[\w-]{16,}|(?:gh[opsru]|github_pat|hf|sk_live)_\w{20,}"
    r"|A[KS]IA[0-9A-Z]{16}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)",
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----\s*(?P<value>[^-]+)",
)
# In source code these would mask the names of variables, as in `token=token`.
_LIKELY = (
    rf"{_NAME}={_BARE}",
    r"""(?i)(?<![\w.-])(?P<name>[\w-]{1,63}): +(?!bearer |basic |token )(?P<value>[^\s"',]+)""",
    rf"(?<!\S)(?P<name>--?[A-Za-z][\w.-]{{2,63}}) +(?!-)(?:{_QUOTED}|{_BARE})",
    r"""(?<!\S)(?:-u|--user|--proxy-user)[ =]*["']?[^\s:]{1,99}:(?P<value>[^\s"']+)""",
    r"(?i)\b(?:password|pwd)=(?P<value>\{[^}]+\})",
    rf"\b(?:mysql\w*|mariadb|sshpass|mongo\w*)\b.{{0,200}}? -p ?(?:{_QUOTED}|{_BARE})",
    rf"\bredis-\w+\b.{{0,200}}? -a (?:{_QUOTED}|{_BARE})",
)
_PATTERNS = {True: [*map(re.compile, _CERTAIN)], False: [*map(re.compile, _CERTAIN + _LIKELY)]}
# A shorter secret is masked only beside its name. A long one may be cut off after its start.
_SHORTEST_ANYWHERE, _SHORTEST_START = 4, 12

_remembered: set[str] = set()


class Secret(NamedTuple):
    name: str
    """What it was given as, or nothing."""
    start: int
    end: int


def is_secret_name(name: str) -> bool:
    """Tell whether a variable or a flag of this name is likely to hold a secret."""
    parts = [word.lower() for word in _WORD.findall(name)]
    if not parts or name in ("PWD", "OLDPWD") or _ABOUT_A_SECRET.fullmatch(parts[-1]):
        return False
    if name.lstrip("_") in ("key", "pass"):  # in lower case and alone, these are Python's
        return False
    *kinds, last = parts[:-1] if parts[-2:] in (["key", "id"], ["key", "base"]) else parts
    is_key = last == "key" and not (kinds and _KEYS_OF_DATA.fullmatch(kinds[-1]))
    return is_key or last == "pass" or any(map(_SECRET_WORD.fullmatch, parts))


def secrets_in(text: str, name: str = "", *, is_source: bool = False) -> list[Secret]:
    """Find a text's secrets, in order. `name` is the variable or flag whose value it is."""
    if is_secret_name(name) and not _HARMLESS.fullmatch(text):
        return [Secret(name, 0, len(text))]
    found = (secret for pattern in _PATTERNS[is_source] for secret in _matches(pattern, text))
    apart: list[Secret] = []
    for secret in sorted(found, key=lambda secret: (secret.start, -secret.end)):
        if not apart or secret.start >= apart[-1].end:
            apart.append(secret)
    return apart


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[Secret]:
    at = 0
    while match := pattern.search(text, at):
        name = match.groupdict().get("name")
        group = next(
            g for g, value in match.groupdict().items() if g != "name" and value is not None
        )
        if name and not is_secret_name(name):
            at = match.end("name")  # its value may hold one, as in DSN=password=x
            continue
        if not _HARMLESS.fullmatch(match[group]):
            yield Secret(name or "", *match.span(group))
        at = match.end()


def secrets_among(argv: Sequence[str]) -> list[list[Secret]]:
    """Find the secrets in each word of a command. A word may be the value of a flag."""
    line, found, start = " ".join(argv), [], 0
    in_line = secrets_in(line)
    for at, word in enumerate(argv):
        flag, equals, value = word.partition("=")
        before = argv[at - 1] if at else ""
        is_a_value = re.fullmatch(r"--?[\w.-]+", before) and not word.startswith("--")
        if equals and re.fullmatch(r"[\w.-]+", flag) and is_secret_name(flag):
            own = [Secret(flag, len(flag) + 1, len(word)) for _ in secrets_in(value, flag)]
        else:
            own = secrets_in(word, before if is_a_value else "")
        inside = (s for s in in_line if start <= s.start and s.end <= start + len(word))
        found.append(own or [Secret(s.name, s.start - start, s.end - start) for s in inside])
        start += len(word) + 1
    return found


def replaced(text: str, secrets: Sequence[Secret], new: Callable[[Secret], str]) -> str:
    """Return the text with `new(secret)` in place of each secret."""
    parts, at = [], 0
    for secret in secrets:
        parts += [text[at : secret.start], new(secret)]
        at = secret.end
    return "".join([*parts, text[at:]])


def remember(variables: Mapping[str, str], argv: Sequence[str] = ()) -> None:
    """Mask the secrets among these variables and arguments from now on, wherever they are."""
    named = ((value, secrets_in(value, name)) for name, value in variables.items())
    for text, secrets in (*named, *zip(argv, secrets_among(argv), strict=True)):
        for secret in secrets:
            remember_value(text[secret.start : secret.end])


def remember_value(value: str) -> None:
    """Mask this value from now on, also in its quoted and encoded spellings."""
    plain = unquote(value)
    spellings = {value, plain, *value.splitlines(), " ".join(value.split())}
    spellings |= {quote(os.fsencode(plain), safe=""), quote_plus(os.fsencode(plain))}
    spellings |= {json.dumps(plain)[1:-1], repr(plain)[1:-1], shlex.quote(plain).strip("'")}
    spellings.add(base64.b64encode(os.fsencode(plain)).decode().rstrip("="))
    if len(value) >= _SHORTEST_ANYWHERE:
        _remembered.update(one for one in spellings if len(one) >= _SHORTEST_ANYWHERE)


def mask(text: str, name: str = "", *, is_source: bool = False) -> str:
    """Return the text with every known or recognisable secret replaced."""
    _remember_the_environment()
    for secret in sorted(_remembered, key=len, reverse=True):
        if secret[:_SHORTEST_START] in text:
            text = _without(secret, text)
    return replaced(text, secrets_in(text, name, is_source=is_source), lambda _: MASK)


def masked_argv(argv: Sequence[str]) -> list[str]:
    """Return a command's words with their secrets masked."""
    found = zip(argv, secrets_among(argv), strict=True)
    return [mask(replaced(word, secrets, lambda _: MASK)) for word, secrets in found]


def masked(value: Value) -> Value:
    """Return a copy with every text in it masked, through dataclasses and tuples."""
    made: Any = value
    if isinstance(value, str):
        made = mask(value, is_source=True)
    elif isinstance(value, tuple):
        made = tuple(map(masked, value))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        made = dataclasses.replace(value, **{name: masked(part) for name, part in parts.items()})
    return made  # type: ignore[no-any-return]


def _without(secret: str, text: str) -> str:
    if len(secret) < 2 * _SHORTEST_ANYWHERE:  # it may well be a part of other words
        return re.sub(rf"(?<![A-Za-z0-9<]){re.escape(secret)}(?![A-Za-z0-9>])", MASK, text)
    first, *rest = text.split(secret[:_SHORTEST_START])
    tail = secret[_SHORTEST_START:]
    ends = (len(os.path.commonprefix([tail, part])) for part in rest)  # noqa: RUF071 - no paths
    return MASK.join([first, *(part[end:] for part, end in zip(rest, ends, strict=True))])


_seen_in_the_environment: set[tuple[str, str]] = set()


def _remember_the_environment() -> None:
    if new := set(os.environ.items()) - _seen_in_the_environment:
        remember(dict(new))
        _seen_in_the_environment.update(new)
