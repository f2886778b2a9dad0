"""List the points to search: a package's releases, or the commits of a local repository."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from leaklab.bisection.model import Point, Range
from leaklab.environments import cache
from leaklab.environments.git import SHORT, Clone, git, log
from leaklab.environments.installers.index import Indexes
from leaklab.environments.on_demand import version_of
from leaklab.environments.sources import project_at
from leaklab.errors import InputError, LeaklabError
from leaklab.files import hash_value, write_atomically

NEAREST = 3


class _File(NamedTuple):
    key: str
    """A hash of its address, which may hold a password."""
    yanked: bool
    requires_python: str


def releases(
    name: str,
    first: str,
    last: str | None,
    python: Path,
    indexes: Indexes,
    *,
    pre: bool = False,
    yanked: bool = False,
    flag: str = "",
) -> Range:
    """List the releases from `first` to `last`. The ends count even if they are yanked.

    Messages name `flag`, if that one flag has given the package and both ends.
    """
    files = _files_by_version(name, indexes, flag or "--package")
    ours = f"{version_of(python)}.99"

    def why_left_out(version: Version) -> str:
        if not yanked and all(file.yanked for file in files[version]):
            return "yanked"
        if version.is_prerelease and not pre:
            return "a pre-release"
        return "" if any(_admits(file, ours) for file in files[version]) else "for another Python"

    start = _known(name, flag or "--from", first, files)
    usable = [version for version in files if not why_left_out(version)]
    end = _known(name, flag or "--to", last, files) if last else max(usable, default=start)
    if start >= end:
        raise InputError(
            f"{flag or '--from'} {first} is not before {end}. Give the earlier release first."
        )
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


def _files_by_version(name: str, indexes: Indexes, flag: str) -> dict[Version, list[_File]]:
    """As the index lists them, or else as it did when it last answered."""
    try:
        canonicalize_name(name, validate=True)
    except InvalidName:
        raise InputError(
            f"--package {name}: is not a package's name. Give versions with --from and --to, "
            "and a git repository with --repo."
        ) from None
    key = hash_value([canonicalize_name(name), indexes.indexes, indexes.find_links])[:16]
    path = cache.cache_root() / "requests" / f"{key}.json"
    try:
        files = _listed(name, indexes, flag)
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


def _listed(name: str, indexes: Indexes, flag: str) -> dict[Version, list[_File]]:
    files: dict[Version, list[_File]] = defaultdict(list)
    for package in indexes.files_of(name):
        with suppress(InvalidVersion):
            link = package.link
            file = _File(hash_value(link.url), link.is_yanked, link.requires_python or "")
            files[Version(package.version or "")].append(file)
    if not files:
        raise InputError(f"{flag} {name}: the package index has no such package. Check the name.")
    return dict(files)


def commits(folder: Path, first: str, last: str | None) -> Range:
    """List the commits from `first` to `last` by first parents, so a merged branch is one step."""
    clone = Clone.at(folder)
    oldest, end = clone.commit("--from", first), clone.commit("--to", last or "HEAD").hash
    start = oldest.hash
    listing = git("-C", folder, "rev-list", "--ancestry-path", "--parents", f"{start}..{end}")
    parents = {commit: others for commit, *others in map(str.split, listing.splitlines())}
    if end not in parents:
        raise InputError(
            f"--from {first} is no ancestor of {last or 'HEAD'}. Give the earlier commit first."
        )
    line = [end]
    while line[-1] != start:
        line.append(next(p for p in parents[line[-1]] if p in parents or p == start))
    known = {c.hash: c for c in (oldest, *log(folder, "--ancestry-path", f"{start}..{end}"))}
    points = (
        Point(one.hash[:SHORT], project_at(clone, one), f"{one.hash} {clone.subdirectory}", one)
        for one in map(known.__getitem__, reversed(line))
    )
    return Range(folder.resolve().name, "commit", tuple(points), {})
