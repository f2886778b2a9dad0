"""Fetch the packages that environments `carry`, as built for the other machine's Python."""

import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from leaklab.bundle.pieces import Pieces, cut, names_beside
from leaklab.environments import cache
from leaklab.environments.installers.conda import GLIBC_FLOOR
from leaklab.environments.installers.uv import uv
from leaklab.environments.lockfile import read_lock
from leaklab.errors import InputError
from leaklab.experiment.cases.folder import CaseFolder

_PLATFORM = f"x86_64-manylinux_{GLIBC_FLOOR.replace('.', '_')}"

Pins = tuple[str, ...]


def pins_of(folder: CaseFolder, environment: str) -> Pins:
    """Return the packages that an environment carries, at the versions of its lock."""
    names = sorted(map(canonicalize_name, folder.case.environments[environment].carry or ()))
    locked = {p.name: p.version for p in read_lock(folder, environment).pip} if names else {}
    for name in names:
        if name not in locked:
            raise InputError(
                f"{folder.path}: environments.{environment}.carry: {name} is not among the "
                "locked pip packages. Add it to `pip` and run `leaklab lock`, or remove it."
            )
    return tuple(f"{name}=={locked[name]}" for name in names)


def pack(wanted: Sequence[Pins], version: str, bundle: Path, size_bytes: int) -> dict[Pins, Pieces]:
    """Pack each set of pins on its own, so that a case can run before the other pieces arrive."""
    names = names_beside(bundle)
    return {pins: _packed(pins, version, names, size_bytes) for pins in dict.fromkeys(wanted)}


def _packed(pins: Pins, version: str, names: Iterator[Path], size_bytes: int) -> Pieces:
    flags = ["--no-deps", "--only-binary=:all:", f"--python-version={version}"]
    flags += [f"--python-platform={_PLATFORM}", "--requirements=-"]
    with cache.in_use(), tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile() as packed:
        uv(Path(sys.executable), "pip", "install", *flags, f"--target={name}", lines=pins)
        # The scripts in bin/ name this machine's Python.
        paths = (path for path in sorted(Path(name).rglob("*")) if path.is_file())
        with zipfile.ZipFile(packed, "w") as archive:
            for path in paths:
                if path.parent != Path(name, "bin"):
                    # With no date, the pieces of one bundle also serve the next.
                    member = zipfile.ZipInfo(str(path.relative_to(name)))
                    member.external_attr = path.stat().st_mode << 16
                    archive.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED)
        packed.seek(0)
        return cut(packed, names, size_bytes)
