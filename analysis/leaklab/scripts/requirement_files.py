"""Read a requirements file.

uv is not handed it: it would build a folder in place, and could not let an arm's version replace
the file's.
"""

import os
import re
import shlex
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from leaklab.environments.installers.settings import IndexSettings, address
from leaklab.environments.sources import InstallOptions, Source, parse_source
from leaklab.errors import InputError
from leaklab.probe.text import decode_text

MAX_FILE_BYTES = 4 * 2**20
_OPTION = re.compile(r"(--[\w-]+|-\w)[ =]*(.*)", re.DOTALL)
_FILE = re.compile(r"[^=<>@]*(\.txt|\.in|\.toml|\.lock|\.pip)", re.IGNORECASE)
_LEFT_TO_UV = ("--no-binary", "--only-binary")
# uv prefers wheels as it is, and checks each hash that is given.
_WITHOUT_EFFECT = ("--prefer-binary", "--require-hashes")


@dataclass
class Requirements:
    sources: list[Source] = field(default_factory=list)
    options: InstallOptions = field(default_factory=InstallOptions)
    files: list[Path] = field(default_factory=list)

    def add(self, line: str, folder: Path = Path()) -> None:
        """Add a line as pip would take it. Other files are looked for from `folder`."""
        if option := _OPTION.fullmatch(line):
            self._add_option(option[1], " ".join(shlex.split(option[2])), folder)
            return
        text, *hashes = re.split(r"\s+(?=--hash[ =])", line)
        source = parse_source(text)
        self.sources.append(source)
        if hashes and isinstance(source, Requirement):
            pin = f"{canonicalize_name(source.name)}{source.specifier}"
            self.options |= InstallOptions(hashes={pin: " ".join(hashes)})

    def _add_option(self, flag: str, value: str, folder: Path) -> None:
        if flag in ("-r", "--requirement", "--requirements"):
            self.read(folder / Path(value).expanduser())
        elif flag in ("-e", "--editable"):
            self.sources.append(parse_source(value))
        elif flag in ("-c", "--constraint", "--constraints"):
            path = _existing(folder / Path(value).expanduser())
            self.files.append(path)
            self.options |= InstallOptions(lines=(f"-c {path.resolve().as_uri()}",))
        elif flag in _LEFT_TO_UV:
            self.options |= InstallOptions(lines=(f"{flag} {value}",))
        elif flag not in _WITHOUT_EFFECT:
            self.options |= InstallOptions(_index_option(flag, value, folder))

    def refuse_options(self, when: str) -> None:
        """Raise InputError if there are constraints or index options."""
        if self.options.affects_resolution:
            raise InputError(
                f"{self.files[0].name if self.files else '--with'}: constraints and index options "
                f"cannot be kept {when}. Pin the versions, and name the index in pip's or uv's "
                "settings."
            )

    def read(self, path: Path) -> None:
        """Add every line of a file, unless it was read before."""
        if path.resolve() in self.files:
            return
        self.files.append(_existing(path).resolve())
        for place, line in _lines(path):
            try:
                self.add(line, path.parent)
            except (InputError, ValueError) as error:
                raise InputError(f"{place}: {error}") from None


def is_a_file_of_requirements(text: str) -> bool:
    """Tell by its suffix whether a word names such a file."""
    return bool(_FILE.fullmatch(text))


def _index_option(flag: str, value: str, folder: Path) -> IndexSettings:
    here = Path.cwd()
    match flag:
        case "-i" | "--index-url":
            return IndexSettings(index=address(value, here))
        case "--extra-index-url":
            return IndexSettings(extra_indexes=[address(value, here)])
        case "-f" | "--find-links":
            start = folder if (folder / value).exists() else here
            return IndexSettings(find_links=[address(value, start)])
        case "--trusted-host":
            return IndexSettings(trusted_hosts=[value])
        case "--no-index":
            return IndexSettings(no_index=True)
        case "--pre":
            return IndexSettings(prereleases="allow")
    raise InputError(f"{flag} is not an option of requirements that leaklab takes. Remove it.")


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise InputError(
            f"{path}: there is no such file. Check the path; for a package, give its version too."
        )
    return path


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each with its place."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: is over {MAX_FILE_BYTES >> 20} MiB. Name a requirements file.")
    raw = path.read_bytes()
    text = decode_text(raw, errors="replace")
    if path.suffix.lower() in (".toml", ".lock"):
        yield from ((str(path), line) for line in _dependencies(path, text))
        return
    pending = ""
    for number, line in enumerate([*text.splitlines(), ""], 1):
        pending += re.sub(r"(^|\s)#.*", "", line).rstrip()
        if pending.endswith("\\"):
            pending = f"{pending[:-1]} "
        elif pending:
            whole = re.sub(r"\$\{(\w+)\}", lambda m: os.environ.get(m[1], m[0]), pending)
            yield f"{path}:{number}", whole.strip()
            pending = ""


def _dependencies(path: Path, text: str) -> list[str]:
    try:
        return [*map(str, tomllib.loads(text)["project"]["dependencies"])]
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{path}: lists no `project.dependencies`. Name the project's folder, or export its "
            "lock as requirements.txt."
        ) from None
