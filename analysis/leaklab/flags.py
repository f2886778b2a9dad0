"""Declare the flags of a command line, and read their values."""

import argparse
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from leaklab.errors import InputError, set_once


def add_flags(group: argparse._ActionsContainer, helps: Mapping[str, str], **how: Any) -> None:
    """Add a flag for each usage, such as "--steps N" or "--json". `how` goes to argparse."""
    for usage, text in helps.items():
        name, _, value = usage.partition(" ")
        kind: dict[str, Any] = {"metavar": value} if value else {"action": "store_true"}
        group.add_argument(*name.split("/"), help=text, **(kind | how if value else kind))


class Once(argparse.Action):
    """argparse's own would drop all values but the last, and half a request would be measured."""

    def __call__(self, parser: Any, namespace: Any, values: object, flag: object = None) -> None:
        if getattr(namespace, self.dest) not in (None, values):
            parser.error(f"{flag} is given two values, and takes one. Keep one.")
        setattr(namespace, self.dest, values)


def parse_flag(flag: str, parse: Callable[[Any], Any], typed: object) -> Any:
    """Parse a flag's value, and raise an InputError that names the flag if that fails."""
    try:
        return parse(typed)
    except ValueError as error:
        raise InputError(f"{flag}: {error}.") from None


def parse_arm_paths(typed: Iterable[str]) -> dict[str, str]:
    """Return the path of each arm that a `--python ARM=PATH` names."""
    paths: dict[str, str] = {}
    for text in typed:
        arm, _, path = text.partition("=")
        if not path:
            raise InputError(f"--python {text}: name the arm too, as in --python after={text}")
        set_once(paths, "--python", arm.lower(), path)
    return paths
