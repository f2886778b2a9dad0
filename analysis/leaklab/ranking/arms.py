"""Name the arms of a comparison of many, from the words of --arm and --releases."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from leaklab.errors import InputError
from leaklab.masking import mask, remember
from leaklab.scripts.arms import flag_of

MAX_ARMS = 50
UNCHANGED = "default"
# What a word starts with if it can stand second in one argument, as in 'A=1 B=2' or 'a==1 b==2'.
_OF_ITS_OWN = re.compile(r"[A-Z_][A-Z\d_]*=|[\w.\[\],-]+==\w|conda-forge::|\S+\.(patch|diff)$")


def named_arms(arms: Sequence[Sequence[str]]) -> dict[str, list[str]]:
    """Return the words of each arm by its name, which a first word such as `small:` can give."""
    if not 2 <= len(arms) <= MAX_ARMS:
        raise InputError(
            f"compare takes 2 to {MAX_ARMS} arms, and has {len(arms)}. "
            "Name each with --arm, or a range of releases with --releases name:1.2..1.6"
        )
    named: dict[str, list[str]] = {}
    for typed in arms:
        words = [word for argument in typed for word in _words_in(argument)]
        remember({}, words)
        label = words.pop(0)[:-1] if words and words[0].endswith(":") else ""
        words = [word for word in words if word.lower() != UNCHANGED]
        name = label or " ".join(map(_shown, words)) or UNCHANGED
        if (
            not label and name in named and words not in named.values()
        ):  # as two paths may end alike
            name += f" ({len(named) + 1})"
        if name in named or name == "check" or flag_of(name) != "arm":
            raise InputError(f"--arm {name}: that name is taken. Put another first, as in `old:`.")
        named[name] = words
    return named


def _words_in(argument: str) -> list[str]:
    with suppress(ValueError):
        first, *rest = shlex.split(argument)
        if first.endswith(":") or (rest and all(map(_OF_ITS_OWN.match, rest))):
            return [first, *rest]
    return [argument] if argument.strip() else []


def _shown(word: str) -> str:
    name, equals, value = word.partition("=")
    if equals and name.isupper():
        return f"{name}={mask(Path(value).name if value.startswith('/') else value, name)}"
    return mask(Path(word).name if word.startswith(("/", "~")) else word)


def parse_releases(text: str) -> tuple[str, str, str | None]:
    """Return the package and the ends of name:FIRST..LAST. With no last, it is the latest."""
    found = re.fullmatch(r"\s*([\w.-]+)\s*:\s*(\S+?)\s*\.{2,3}\s*(\S*)\s*", text)
    if not found:
        raise InputError(f"--releases {text}: write a package and a range, as in numpy:2.0..2.2")
    return found[1], found[2], found[3] or None
