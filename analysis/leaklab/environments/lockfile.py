"""Read and write locks, which hold names, versions, builds and hashes, and no address."""

import json
import shlex
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Literal

from packaging.utils import parse_wheel_filename
from pydantic import StringConstraints, ValidationError

from leaklab.errors import InputError
from leaklab.experiment.cases.fields import Record
from leaklab.experiment.cases.folder import SHARED_FOLDER, WHEELS_FOLDER, CaseFolder
from leaklab.experiment.cases.recipes import Environment
from leaklab.experiment.model import Package
from leaklab.files import hash_file, hash_value, write_atomically
from leaklab.probe.text import decode_text

Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
GoSum = Annotated[str, StringConstraints(pattern=r"^h1:[\w+/]{43}=$")]
Word = Annotated[str, StringConstraints(pattern=r"^\w[\w.+!-]*$")]


class CondaPackage(Record):
    name: Word
    version: Word
    build: Word
    subdir: Word
    archive: Literal["conda", "tar.bz2"]
    noarch: Literal["python", "generic"] | None = None
    site_packages: str | None = None
    sha256: Sha256


class PipPackage(Record):
    name: Word
    version: Word
    sha256: tuple[Sha256, ...]
    """One for each of the release's files that fits the platform."""


class GoModule(Record):
    """Its hashes are those of go.sum."""

    path: Annotated[str, StringConstraints(pattern=r"^\w[\w.~/-]*$")]
    version: Word
    sum: GoSum | None = None
    """None for a version that another replaces, of which Go reads only the requirements."""
    go_mod_sum: GoSum


class Wheel(Record):
    """A wheel in the case's own folder."""

    file: str
    sha256: Sha256


class Lock(Record):
    format: Literal[1] = 1
    platform: Word
    requested: tuple[str, ...]
    conda: tuple[CondaPackage, ...]
    pip: tuple[PipPackage, ...]
    wheels: tuple[Wheel, ...] = ()
    go: tuple[GoModule, ...] = ()
    newer: Word | None = None
    """For a case's newest arm: a later release of its library, which the solver could not take."""

    @cached_property
    def key(self) -> str:
        """Hash the files that the lock installs. Go modules go into a build's key instead."""
        wheels = {"wheels"} if self.wheels else set()
        return hash_value(self.model_dump(include={"platform", "conda", "pip", *wheels}))[:16]

    @cached_property
    def packages(self) -> tuple[Package, ...]:
        """Return the packages as a run's record lists them."""
        wheels = ((parse_wheel_filename(Path(w.file).name), w.sha256) for w in self.wheels)
        return (
            *(Package("conda", p.name, p.version, p.build, (p.sha256,)) for p in self.conda),
            *(Package("pip", p.name, p.version, "", p.sha256) for p in self.pip),
            *(Package("pip", name, str(version), "", (h,)) for (name, version, *_), h in wheels),
            *(Package("go", m.path, m.version, "", (m.sum,)) for m in self.go if m.sum),
        )


def requested_by(environment: Environment) -> tuple[str, ...]:
    """List what an environment asks for, by which an outdated lock is recognised."""
    return (
        *([f"python {environment.python}"] if environment.python else []),
        *([f"cuda {environment.cuda}"] if environment.cuda else []),
        *sorted(f"conda {spec}" for spec in environment.conda),
        *sorted(f"pip {spec}" for spec in environment.pip),
        *sorted(f"wheel {name}" for name in environment.wheels),
        *sorted(f"go {module}" for module in environment.go),
    )


def wheels_of(environment: Environment, folder: Path) -> tuple[Wheel, ...]:
    """Return the names and hashes of an environment's own wheels."""
    return tuple(
        Wheel(file=name, sha256=hash_file(folder / WHEELS_FOLDER / name))
        for name in sorted(environment.wheels)
    )


@lru_cache(maxsize=256)
def _parsed(text: str) -> Lock:
    """Arms and cases share locks, and a plan that holds each once stays small."""
    return Lock.model_validate_json(text)


def read_lock(folder: CaseFolder, environment: str) -> Lock:
    """Read an environment's lock. Raise InputError if it is missing, damaged or outdated."""
    path = folder.lock_path(environment)
    next_step = f"Run: leaklab lock {shlex.quote(str(folder.path))}"
    try:
        lock = _parsed(decode_text(path.read_bytes(), "replace"))
    except FileNotFoundError:
        raise InputError(f"{path}: environments.{environment} has no lock. {next_step}") from None
    except ValidationError:
        raise InputError(f"{path}: is not a lock that leaklab can read. {next_step}") from None
    wanted = folder.case.environments[environment]
    if (lock.requested, lock.wheels) != (requested_by(wanted), wheels_of(wanted, folder.path)):
        raise InputError(f"{path}: environments.{environment} has changed since. {next_step}")
    return lock


def write_lock(path: Path, lock: Lock) -> None:
    """Write one package to a line, so a diff shows what moved. A shared lock stays linked."""
    entries = []
    for key, value in lock.model_dump(mode="json", exclude_none=True).items():
        if isinstance(value, list) and value:
            items = ",\n".join(f"    {json.dumps(item)}" for item in value)
            entries.append(f'  "{key}": [\n{items}\n  ]')
        elif key not in ("wheels", "go"):
            entries.append(f'  "{key}": {json.dumps(value)}')
    path = path.resolve() if SHARED_FOLDER in path.resolve().parts else path
    write_atomically(path, "{\n" + ",\n".join(entries) + "\n}\n")
