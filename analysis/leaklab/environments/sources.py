"""What a SPEC on the command line names, and the wheel of one that is source code."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from urllib.request import url2pathname

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from leaklab.environments import cache
from leaklab.environments.installers.process import STALL_S
from leaklab.environments.installers.uv import uv
from leaklab.errors import InputError, LeaklabError
from leaklab.files import hash_file, hash_value

_ARCHIVES = (".tar.gz", ".zip")
_PROJECT_FILES = ("pyproject.toml", "setup.py")
_NOT_SOURCE = re.compile(r"__pycache__|.*\.egg-info|\.(git|tox|nox|snakemake|\w+_cache)")
_KINDS = "Give a requirement such as name==1.2, a wheel, a project's folder or a git URL."


@dataclass(frozen=True)
class Repository:
    url: str
    ref: str
    subdirectory: str


Source = Requirement | Path | Repository
"""A path is a wheel, a source archive or a folder."""


def parse_source(spec: str) -> Source:
    text = re.sub(r"^[\w.-]+\s*@\s*(?=git\+|file:)", "", spec.strip())
    if re.match(r"git\+|git@|(git|ssh)://", text) or (
        re.match(r"https?://", text) and not urlsplit(text).path.endswith((".whl", *_ARCHIVES))
    ):
        return _repository(text.removeprefix("git+"))
    if re.match(r"https?://", text):
        text = f"{Path(urlsplit(text).path).name.partition('-')[0]} @ {text}"
    if text.startswith("file:"):
        text = url2pathname(urlsplit(text).path)
    path = Path(text).expanduser()
    is_path = text.startswith((".", "/", "~")) or (
        "://" not in text and ("/" in text or text.lower().endswith((".whl", *_ARCHIVES)))
    )
    if is_path or (text and _is_project(path)):
        return _checked(path)
    try:
        return Requirement(text)
    except InvalidRequirement:
        raise InputError(f"{spec!r} is not a package. {_KINDS}") from None


def _is_project(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in _PROJECT_FILES)  # noqa: PTH113 - never raises


def _checked(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path}: does not exist. {_KINDS}")
    if path.is_dir() and not _is_project(path):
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


def wheel_of(source: Path | Repository, python: Path, say: Callable[[str], None]) -> Path:
    """Source is built in a copy, so a checkout stays clean and no stale build is reused."""
    if isinstance(source, Path) and source.suffix == ".whl":
        return source
    state = _commit(source) if isinstance(source, Repository) else _state(source)

    def build(folder: Path) -> None:
        say(f"building {source.name if isinstance(source, Path) else source.url.split('/')[-1]}")
        with tempfile.TemporaryDirectory(dir=folder) as name:
            project = _fetch(source, state, Path(name, "source"))
            uv(python, "build", "--wheel", "--no-create-gitignore", "--out-dir", folder, project)

    key = hash_value([str(source), state, str(python.resolve())])[:16]
    return next(cache.cached("wheels", key, build).glob("*.whl"))


def _fetch(source: Path | Repository, state: str, to: Path) -> Path:
    if isinstance(source, Repository):
        git("clone", "--no-checkout", "--", source.url, to)
        # A pull request's head is no part of a clone.
        if source.ref.startswith("refs/"):
            git("-C", to, "fetch", "origin", source.ref)
        git("-C", to, "checkout", "--detach", state)
        git("-C", to, "submodule", "update", "--init", "--recursive")
        return to / source.subdirectory
    if source.is_file():
        return source
    for path in _source_files(source):
        copy = to / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink():
            copy.symlink_to(path.resolve())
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


def _commit(repository: Repository) -> str:
    ref = repository.ref or "HEAD"
    if re.fullmatch(r"[0-9a-f]{40}", ref):
        return ref
    listing = git("ls-remote", "--", repository.url, ref)
    commits = {name: commit for commit, name in map(str.split, listing.splitlines())}
    for name in (ref, f"refs/tags/{ref}", f"refs/heads/{ref}"):
        if name in commits:
            return commits[name]
    if re.fullmatch(r"[0-9a-f]{4,}", ref):
        return ref
    raise LeaklabError(f"The repository has no branch or tag {ref!r}. Check the name.")


def git(*arguments: str | Path) -> str:
    if not shutil.which("git"):
        raise LeaklabError("A git URL needs git. Install it, or name a folder or a wheel.")
    patience = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": str(STALL_S)}
    done = subprocess.run(
        ["git", *arguments],
        env=patience | dict(os.environ) | {"GIT_TERMINAL_PROMPT": "0"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise LeaklabError(f"git failed:\n{done.stderr.strip()[-2000:]}")
    return done.stdout
