"""Which installed Python runs each arm of a bundle, and with which carried packages."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from leaklab.bundle.pieces import Pieces
from leaklab.errors import InputError, set_once
from leaklab.files import find_program


@dataclass(frozen=True)
class Interpreter:
    python: Path
    pieces: Pieces = field(default_factory=dict)
    named: bool = False
    """By the user, with --python."""


def named_pythons(flags: Sequence[str], entries: Sequence[Any]) -> dict[str, Path]:
    arms = dict.fromkeys(arm for entry in entries for arm in entry["environments"])
    named: dict[str, Path] = {}
    for flag in flags:
        arm, _, name = flag.partition("=")
        if arm.lower() not in arms or not name:
            raise InputError(f"--python {flag}: write ARM=PATH, with one of {', '.join(arms)}.")
        if not (found := find_program(name)):
            raise InputError(f"--python {flag}: is not a program. Give the path of a Python.")
        set_once(named, "--python", arm.lower(), found)
    return named


def interpreters_of(entry: Any, named: Mapping[str, Path]) -> dict[str, Interpreter]:
    """Environments differ for a reason, so one Python stands for two only if the case says so."""
    environments, carried = entry["environments"], entry["carried"]
    found = {}
    for arm, environment in environments.items():
        if arm in named:
            found[arm] = Interpreter(named[arm], named=True)
        elif environment in carried or len(set(environments.values())) == 1:
            found[arm] = Interpreter(Path(sys.executable), carried.get(environment, {}))
    if not found:
        listing = ", ".join(f"{arm} ({name})" for arm, name in environments.items())
        raise InputError(
            f"{entry['cell']['case']}: its arms have different environments: {listing}. "
            "Give --python ARM=PATH for each arm that is to run."
        )
    wanted, ours = entry["python_version"], "{}.{}".format(*sys.version_info)
    if wanted != ours and any(interpreter.pieces for interpreter in found.values()):
        raise InputError(
            f"The bundle's packages are for Python {wanted}, and this is {ours}. "
            f"Start it with that one, or bundle again with --python-version {ours}."
        )
    return found
