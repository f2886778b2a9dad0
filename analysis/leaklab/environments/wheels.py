"""Build the wheel of a folder, an archive or a commit, and say where it came from."""

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from leaklab.environments import cache
from leaklab.environments.git import Clone, Commit, git, log
from leaklab.environments.installers.uv import uv
from leaklab.environments.sources import Project, Repository, Source, is_exact
from leaklab.errors import InputError, LeaklabError
from leaklab.files import hash_file, hash_value

Say = Callable[[str], None]
_NOT_SOURCE = re.compile(r"__pycache__|.*\.egg-info|\.(git|tox|nox|snakemake|\w+_cache)")
_COMMIT_FILE = "commit.txt"


@dataclass(frozen=True)
class LocalWheel:
    path: Path
    extras: frozenset[str] = frozenset()
    marker: str = ""
    origin: str = ""
    """A ref, or the name of a file or a folder."""
    commit: Commit | None = None
    edited: bool = False

    @property
    def name(self) -> str:
        return parse_wheel_filename(self.path.name)[0]

    def __str__(self) -> str:
        marker = self.marker and f" ; {self.marker}"
        return f"{with_extras(self)} @ {self.path.absolute().as_uri()}{marker}"

    def described(self, *, whole: bool = False) -> str:
        """Name the package, its version and its origin for the user."""
        words = [with_extras(self), str(parse_wheel_filename(self.path.name)[1])]
        words += ["from", self.origin] if self.origin else []
        words += ["at", self.commit.named(whole=whole)] if self.commit else []
        return " ".join(words) + " with uncommitted edits" * self.edited


Installable = Requirement | LocalWheel


def with_extras(package: Installable) -> str:
    """Return a package's name with its extras, such as name[a,b]."""
    return package.name + (f"[{','.join(sorted(package.extras))}]" if package.extras else "")


def packages_of(
    shared: Sequence[Source], own: Sequence[Source], python: Path, say: Say
) -> list[Installable]:
    """Build an arm's packages. Its exact version replaces a shared one, and takes its extras."""
    both, packages = (
        [s if isinstance(s, Requirement) else wheel_of(s, python, say) for s in sources]
        for sources in (shared, own)
    )
    for index, package in enumerate(packages):
        if isinstance(package, LocalWheel) or is_exact(package):
            name = canonicalize_name(package.name)
            same = [other for other in both if canonicalize_name(other.name) == name]
            both = [other for other in both if other not in same]
            extras = {extra for one in (package, *same) for extra in one.extras}
            if isinstance(package, LocalWheel):
                packages[index] = replace(package, extras=frozenset(extras))
            else:
                packages[index] = copy = Requirement(str(package))
                copy.extras = extras
    return [*both, *packages]


def wheel_of(project: Project, python: Path, say: Say) -> LocalWheel:
    """Return a project's wheel. It is built in a copy, so that a checkout stays clean."""
    place = project.place
    if isinstance(place, Repository):
        wheel = _of_a_repository(place, python, say)
    elif place.suffix == ".whl":
        wheel = LocalWheel(place, origin=f"a wheel with the SHA-256 {hash_file(place)[:10]}")
    else:
        wheel = _of_a_path(place, python, say)
    if project.extras:
        _require_extras(wheel, project.extras)
    return replace(wheel, extras=project.extras, marker=project.marker)


def _require_extras(wheel: LocalWheel, extras: frozenset[str]) -> None:
    """uv would go on without one that is mistyped, and other code would be measured."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(wheel.path) as archive:
        for info in (p for p in zipfile.Path(archive).iterdir() if p.name.endswith(".dist-info")):
            known = PathDistribution(info).metadata.get_all("Provides-Extra") or []
            if unknown := {*map(canonicalize_name, extras)} - {*map(canonicalize_name, known)}:
                raise InputError(
                    f"{wheel.name} has no extra {min(unknown)!r}. "
                    f"It has {', '.join(known) or 'none'}."
                )


def _built(key: object, python: Path, fetch: Callable[[Path], Path]) -> Path:
    """`fetch` is given a folder within the entry's, and returns what is to be built."""

    def build(folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=folder) as name:
            project = fetch(Path(name))
            uv(python, "build", "--wheel", "--no-create-gitignore", "--out-dir", folder, project)

    folder = cache.cached("wheels", hash_value([key, str(python.resolve())])[:16], build)
    return next(folder.glob("*.whl"))


def _of_a_repository(repository: Repository, python: Path, say: Say) -> LocalWheel:
    state, ref = _commit(repository), repository.typed or repository.ref

    def fetch(scratch: Path) -> Path:
        to = scratch / "source"
        git("clone", "--no-checkout", "--", repository.url, to)
        try:
            git("-C", to, "checkout", "--detach", state)
        except LeaklabError:  # a pull request's head is no part of a clone
            git("-C", to, "fetch", "origin", repository.ref)
            git("-C", to, "checkout", "--detach", state)
        git("-C", to, "submodule", "update", "--init", "--recursive")
        (commit,) = log(to, "-1")
        say(f"building {commit.named()}")
        (scratch.parent / _COMMIT_FILE).write_bytes(f"{commit.hash} {commit.subject}".encode())
        return to / repository.subdirectory

    path = _built([repository.url, repository.subdirectory, state], python, fetch)
    commit = Commit.parse(path.with_name(_COMMIT_FILE).read_bytes().decode())
    return LocalWheel(path, origin="" if commit.hash.startswith(ref) else ref, commit=commit)


def _commit(repository: Repository) -> str:
    ref = repository.ref or "HEAD"
    if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", ref):
        return ref
    listing = git("ls-remote", "--", repository.url, ref)
    commits = {name: commit for commit, name in map(str.split, listing.splitlines())}
    for name in (ref, f"refs/tags/{ref}", f"refs/heads/{ref}"):
        if name in commits:
            return commits[name]
    if re.fullmatch(r"[0-9a-f]{4,}", ref):
        return ref
    raise LeaklabError(f"The repository has no branch or tag {ref!r}. Check the name.")


def _of_a_path(source: Path, python: Path, say: Say) -> LocalWheel:
    def fetch(scratch: Path) -> Path:
        say(f"building {source.name}")
        return source if source.is_file() else _copy(source, scratch / "source")

    wheel = LocalWheel(_built([str(source), _state(source)], python, fetch), origin=source.name)
    with suppress(LeaklabError):
        if (clone := Clone.at(source)).is_tracked:
            commit = clone.find("HEAD")
            return replace(wheel, origin="the working tree", commit=commit, edited=clone.has_edits)
    return wheel


def _copy(source: Path, to: Path) -> Path:
    for path in _source_files(source):
        copy = to / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink():
            copy.symlink_to(os.path.realpath(path))
        else:
            shutil.copy2(path, copy)
    if (source / ".git").exists():  # many projects take their version from it
        (to / ".git").symlink_to(source / ".git")
    return to


def _source_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if _NOT_SOURCE.fullmatch(path.name) or path == cache.cache_root():
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir() and not (any(path.glob("bdist.*")) or (path / "pyvenv.cfg").exists()):
            yield from _source_files(path)


def _state(path: Path) -> str:
    """Changes with any file. The change time also shows an edit that kept size and date."""
    if path.is_file():
        return hash_file(path)
    files = ((str(file), file.lstat()) for file in _source_files(path))
    return hash_value([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in files])
