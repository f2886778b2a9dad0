"""Pack what environments `carry`: packages for the other machine's Python, and Go programs."""

import sys
import tempfile
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from leaklab.bundle.pieces import Pieces, cut, names_beside
from leaklab.cases.folder import CaseFolder
from leaklab.engine.spec import RunSpec
from leaklab.engine.workspaces import cache_build
from leaklab.environments import cache
from leaklab.environments.installers.conda import GLIBC_FLOOR
from leaklab.environments.installers.uv import uv
from leaklab.environments.lockfile import read_lock
from leaklab.errors import InputError
from leaklab.results.runs import Package

_PLATFORM = f"x86_64-manylinux_{GLIBC_FLOOR.replace('.', '_')}"

Pins = tuple[str, ...]


def pins_of(folder: CaseFolder, environment: str) -> Pins:
    """What the environment carries, at the versions of its lock."""
    names = sorted(map(canonicalize_name, folder.case.environments[environment].carry or ()))
    locked = {p.name: p.version for p in read_lock(folder, environment).pip} if names else {}
    for name in names:
        if name not in locked:
            raise InputError(
                f"{folder.path}: environments.{environment}.carry: {name} is not among the "
                "locked pip packages. Add it to `pip` and run `leaklab lock`, or remove it."
            )
    return tuple(f"{name}=={locked[name]}" for name in names)


class Packer:
    """Makes an archive of each thing, so that a case can run before the others' pieces arrive."""

    def __init__(self, bundle: Path, python_version: str | None, piece_bytes: int) -> None:
        self._names, self._piece_bytes = names_beside(bundle), piece_bytes
        self._python_version = python_version
        self._packed: dict[Pins | Path, Pieces] = {}

    @property
    def piece_names(self) -> list[str]:
        return [name for pieces in self._packed.values() for name in pieces]

    def packages(self, pins: Pins) -> Pieces:
        if pins and pins not in self._packed:
            flags = ["--no-deps", "--only-binary=:all:", f"--python-version={self._python_version}"]
            flags += [f"--python-platform={_PLATFORM}", "--requirements=-"]
            with cache.in_use(), tempfile.TemporaryDirectory() as name:
                uv(Path(sys.executable), "pip", "install", *flags, f"--target={name}", lines=pins)
                # The scripts in bin/ name this machine's Python.
                paths = (p for p in Path(name).rglob("*") if p.parent != Path(name, "bin"))
                self._packed[pins] = self._cut(Path(name), paths)
        return self._packed.get(pins, {})

    def build(self, spec: RunSpec) -> tuple[Pieces, tuple[Package, ...]]:
        """Build the run's arm in its locked environment. Return that, and the Go modules in it."""
        lock = read_lock(spec.folder, spec.folder.case.environment_of(spec.arm))
        with cache.in_use():
            folder = cache_build(replace(spec, environment=lock))
            if folder not in self._packed:
                self._packed[folder] = self._cut(folder, folder.rglob("*"))
        return self._packed[folder], tuple(p for p in lock.packages if p.source == "go")

    def _cut(self, root: Path, paths: Iterable[Path]) -> Pieces:
        with tempfile.TemporaryFile() as packed:
            with zipfile.ZipFile(packed, "w") as archive:
                for path in filter(Path.is_file, sorted(paths)):
                    # With no date, the pieces of one bundle also serve the next.
                    member = zipfile.ZipInfo(str(path.relative_to(root)))
                    member.external_attr = path.stat().st_mode << 16
                    archive.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED)
            packed.seek(0)
            return cut(packed, self._names, self._piece_bytes)
