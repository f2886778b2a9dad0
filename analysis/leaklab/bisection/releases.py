"""The published releases of a package, between two of them."""

import json
import logging
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version
from unearth import PackageFinder

from leaklab.bisection.model import Point, Range
from leaklab.environments import cache
from leaklab.environments.installers.index import package_finder
from leaklab.environments.on_demand import version_of
from leaklab.errors import InputError, LeaklabError
from leaklab.files import hash_value, write_atomically

NEAREST = 3


class _File(NamedTuple):
    key: str
    """A hash of its address, which may hold a password."""
    yanked: bool
    requires_python: str


def releases(
    name: str, first: str, last: str | None, python: Path, *, pre: bool, yanked: bool
) -> Range:
    """The ends are taken even if yanked or pre-releases. The last is by default the latest."""
    files = _files_by_version(name)
    ours = f"{version_of(python)}.99"

    def why_left_out(version: Version) -> str:
        if not yanked and all(file.yanked for file in files[version]):
            return "yanked"
        if version.is_prerelease and not pre:
            return "a pre-release"
        return "" if any(_admits(file, ours) for file in files[version]) else "for another Python"

    start = _known(name, "--from", first, files)
    usable = [version for version in files if not why_left_out(version)]
    end = _known(name, "--to", last, files) if last else max(usable, default=start)
    if start >= end:
        raise InputError(f"--from {first} is not before {end}. Give the earlier release first.")
    between = sorted(version for version in files if start < version < end)
    points = [
        Point(
            str(version),
            Requirement(f"{name}=={version}"),
            hash_value(sorted(file.key for file in files[version])),
        )
        for version in (start, *(v for v in between if not why_left_out(v)), end)
    ]
    left_out = {str(version): why_left_out(version) for version in between if why_left_out(version)}
    return Range(name, "release", tuple(points), left_out)


def _admits(file: _File, python: str) -> bool:
    with suppress(InvalidSpecifier):
        return SpecifierSet(file.requires_python).contains(python)
    return True


def _known(name: str, flag: str, typed: str, files: dict[Version, list[_File]]) -> Version:
    try:
        wanted = Version(typed)
    except InvalidVersion:
        raise InputError(
            f"{flag} {typed}: is not a version. Write one like {max(files)}."
        ) from None
    if wanted not in files:
        below = sorted(version for version in files if version < wanted)[-NEAREST:]
        near = [*below, *sorted(version for version in files if version > wanted)[:NEAREST]]
        raise InputError(
            f"{flag} {typed}: {name} has no such release. Near it are {', '.join(map(str, near))}."
        )
    return next(version for version in files if version == wanted)


class _Complaints(logging.Handler):
    """unearth logs an index that it cannot read, and goes on."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if not any(word in record.getMessage() for word in ("(404)", "No such file")):
            self.lines.append(record.getMessage())


def _files_by_version(name: str) -> dict[Version, list[_File]]:
    """As the index lists them, or else as it did when it last answered."""
    try:
        canonicalize_name(name, validate=True)
    except InvalidName:
        raise InputError(
            f"--package {name}: is not a package's name. Give versions with --from and --to, "
            "and a git repository with --repo."
        ) from None
    finder = package_finder()
    key = hash_value([canonicalize_name(name), finder.sources])[:16]
    path = cache.cache_root() / "requests" / f"{key}.json"
    try:
        files = _listed(name, finder)
    except LeaklabError as error:
        if isinstance(error, InputError) or not path.exists():
            raise
        earlier = json.loads(path.read_bytes())
        return {
            Version(version): [_File(*file) for file in earlier[version]] for version in earlier
        }
    with suppress(OSError):
        write_atomically(path, json.dumps({str(version): files[version] for version in files}))
    return files


def _listed(name: str, finder: PackageFinder) -> dict[Version, list[_File]]:
    files: dict[Version, list[_File]] = defaultdict(list)
    complaints, log = _Complaints(), logging.getLogger("unearth")
    log.addHandler(complaints)
    try:
        for package in finder.find_all_packages(name, allow_yanked=True):
            with suppress(InvalidVersion):
                link = package.link
                yanked, python = link.yank_reason is not None, link.requires_python or ""
                file = _File(hash_value(link.url), yanked, python)
                files[Version(package.version or "")].append(file)
    except Exception as error:  # those of an HTTP library that is unearth's own choice
        complaints.lines.append(str(error) or type(error).__name__)
    finally:
        log.removeHandler(complaints)
    if complaints.lines:
        raise LeaklabError(
            f"The releases of {name} cannot be listed: {complaints.lines[0]}\n"
            "Check the network and the package index."
        )
    if not files:
        raise InputError(
            f"--package {name}: the package index has no such package. Check the name."
        )
    return dict(files)
