"""Parse what a requirement names, as pip and uv spell it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from urllib.request import url2pathname

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from leaklab.environments.git import Clone, Commit
from leaklab.environments.installers.settings import IndexSettings
from leaklab.errors import InputError

_ARCHIVES = (".tar.gz", ".zip")
_PROJECT_FILES = ("pyproject.toml", "setup.py")
_KINDS = "Give a requirement such as name==1.2, a wheel, a project's folder or a git URL."
_EXTRAS = r"\[([\w.,\s-]*)\]"
_NAME_AT = re.compile(rf"[\w.-]+\s*(?:{_EXTRAS})?\s*@\s*(?=git\+|file:|[./~])")


@dataclass(frozen=True)
class Repository:
    url: str
    ref: str
    subdirectory: str
    typed: str = ""
    """The ref as the user has named it, where that has been looked up."""


@dataclass(frozen=True)
class Project:
    place: Path | Repository
    """A path is a wheel, a source archive or a folder."""
    extras: frozenset[str] = frozenset()
    marker: str = ""


Source = Requirement | Project


@dataclass(frozen=True)
class InstallOptions:
    """What a requirements file says beside its requirements."""

    indexes: IndexSettings = field(default_factory=IndexSettings)
    lines: tuple[str, ...] = ()
    """Those that uv reads itself, such as constraints."""
    hashes: Mapping[str, str] = field(default_factory=dict)
    """The --hash flags of each `name==version`."""

    def __or__(self, other: "InstallOptions") -> "InstallOptions":
        hashes = {**self.hashes, **other.hashes}
        return InstallOptions(self.indexes | other.indexes, self.lines + other.lines, hashes)

    @property
    def affects_resolution(self) -> bool:
        return bool(self.lines) or self.indexes != IndexSettings()


def parse_source(spec: str) -> Source:
    """Parse a requirement, a path or a git URL, or raise InputError."""
    whole = re.sub(r"^([\w.-]+(?:\[[^]]*\])?)@(?=\d)", r"\1==", spec.strip())  # uv's name@1.2
    text, marker = (*re.split(r"\s;|;\s", whole, maxsplit=1), "")[:2]
    extras = ""
    if named := _NAME_AT.match(text):
        text, extras = text[named.end() :], named[1] or ""
    if (ending := re.search(rf"{_EXTRAS}(?=$|&)", text)) and not os.path.exists(text):  # noqa: PTH110
        text, extras = text[: ending.start()] + text[ending.end() :], ending[1]
    wanted = _extras_in(extras)
    text, is_remote = text.strip(), re.match(r"https?://", text)
    if re.match(r"git\+|git@|(git|ssh)://", text) or (
        is_remote and not urlsplit(text).path.endswith((".whl", *_ARCHIVES))
    ):
        return Project(_repository(text.removeprefix("git+")), wanted, marker)
    if is_remote:
        name = Path(urlsplit(text).path).name.partition("-")[0]
        whole = f"{name}[{extras}] @ {text}{marker and f' ; {marker}'}"
    elif path := _local(text):
        return Project(_checked(path), wanted, marker)
    try:
        return Requirement(whole)
    except InvalidRequirement:
        raise InputError(f"{spec!r} is not a package. {_KINDS}") from None


def project_at(clone: Clone, commit: Commit, typed: str = "", extras: str = "") -> Project:
    """Return the project in a local repository at one commit."""
    return Project(
        Repository(clone.store, commit.hash, clone.subdirectory, typed), _extras_in(extras)
    )


def _extras_in(text: str) -> frozenset[str]:
    return frozenset(filter(None, map(str.strip, text.split(","))))


def _local(text: str) -> Path | None:
    if text.startswith("file:"):
        return Path(url2pathname(urlsplit(text).path))
    is_path = text.startswith((".", "/", "~")) or (
        "://" not in text and ("/" in text or text.lower().endswith((".whl", *_ARCHIVES)))
    )
    path = Path(os.path.expanduser(text))  # noqa: PTH111 - never raises
    return path if is_path or (text and is_project(path)) else None


def is_project(folder: Path) -> bool:
    """Tell whether a folder is the root of a Python project."""
    return any(os.path.isfile(folder / name) for name in _PROJECT_FILES)  # noqa: PTH113 - never raises


def _checked(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path}: does not exist. {_KINDS}")
    if path.is_dir() and not is_project(path):
        raise InputError(f"{path}: has no pyproject.toml or setup.py. Name the project's root.")
    if path.is_file() and not path.name.endswith(_ARCHIVES):
        try:
            parse_wheel_filename(path.name)
        except InvalidWheelFilename:
            raise InputError(f"{path}: is not named like a wheel. {_KINDS}") from None
    return path.resolve()


def _repository(text: str) -> Repository:
    address, _, fragment = text.partition("#")
    # An @ before the path belongs to the user's name.
    host = re.match(r"\w+://[^/]*|[^:]*:|", address)
    assert host is not None
    path, _, ref = address[host.end() :].partition("@")
    if ref.startswith("-"):
        raise InputError(f"{text}: {ref!r} is not a branch, tag or commit. Correct it.")
    return Repository(host[0] + path, ref, parse_qs(fragment).get("subdirectory", [""])[0])


def is_exact(requirement: Requirement) -> bool:
    """Tell whether a requirement admits only one version."""
    exact = (s.operator in ("==", "===") and "*" not in s.version for s in requirement.specifier)
    return bool(requirement.url) or any(exact)
