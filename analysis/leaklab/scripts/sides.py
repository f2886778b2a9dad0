"""What was typed for --with, --before or --after: packages, patches, variables and the like."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from leaklab.environments.sources import Source, parse_source
from leaklab.errors import InputError
from leaklab.measure.inside.sources import MARKDOWN, NOTEBOOKS

SCRIPTS, NODE_SCRIPTS = (".py", *NOTEBOOKS, *MARKDOWN), (".js", ".mjs", ".cjs")
_VARIABLE = re.compile(r"([A-Z_][A-Z\d_]*)=(?!=)(.*)", re.DOTALL)
_PYTHON = re.compile(r"(?:conda-forge::|conda:)?python ?(?:==?|@)? ?(\d[\d.]*)", re.IGNORECASE)
_CONDA = re.compile(r"(?:conda-forge::?|conda:)(.+)", re.IGNORECASE)


@dataclass
class Side:
    sources: list[Source] = field(default_factory=list)
    conda: list[str] = field(default_factory=list)
    patches: list[Path] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    program: Path | None = None
    """In place of the script, or of the command's first word."""
    python: str | None = None

    @property
    def has_packages(self) -> bool:
        return bool(self.sources or self.conda)


def parse_side(flag: str, typed: Sequence[str]) -> Side:
    side = Side()
    for text in map(str.strip, typed):
        path = Path(text).expanduser()
        suffix = "" if "://" in text else path.suffix.lower()
        if variable := _VARIABLE.fullmatch(text):
            side.variables[variable[1]] = variable[2]
        elif (version := _PYTHON.fullmatch(text)) or ("/" in text and _is_python(path)):
            _only_one(side.python, flag, "Python")
            side.python = version[1] if version else text
        elif conda := _CONDA.fullmatch(text):
            side.conda.append(conda[1])
        elif "::" in text and "/" not in text:
            raise InputError(f"--{flag} {text}: the only channel is conda-forge. Write that.")
        elif re.search(r"://.*\.(patch|diff)$", text):
            raise InputError(f"--{flag} {text}: download the patch, and name the file.")
        elif suffix in (".patch", ".diff"):
            side.patches.append(_existing(path, flag))
        elif flag != "with" and _is_a_program(text, path, suffix):
            _only_one(side.program, flag, "script")
            side.program = _existing(path, flag)
        else:
            side.sources.append(parse_source(text))
    return side


def _is_python(path: Path) -> bool:
    is_environment = os.path.exists(path / "bin/python")  # noqa: PTH110 - never raises
    return is_environment or bool(re.fullmatch(r"python[\d.]*", path.name) and path.is_file())


def _is_a_program(text: str, path: Path, suffix: str) -> bool:
    """A package's name may end in .py too."""
    is_file = os.path.isfile(path)  # noqa: PTH113 - never raises
    if suffix in (*SCRIPTS, *NODE_SCRIPTS):
        return is_file or (not path.is_dir() and ("/" in text or suffix != ".py"))
    is_archive = suffix in (".whl", ".gz", ".zip")
    return "/" in text and is_file and not is_archive and os.access(path, os.X_OK)


def _existing(path: Path, flag: str) -> Path:
    if not path.is_file():
        raise InputError(f"--{flag} {path}: there is no such file. Check the path.")
    return path.absolute()


def _only_one(earlier: object, flag: str, what: str) -> None:
    if earlier:
        raise InputError(f"--{flag} names more than one {what}. Keep one.")
