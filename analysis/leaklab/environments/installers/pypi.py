"""Resolve and install PyPI packages with uv."""

import functools
import json
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from leaklab.environments.installers.index import Indexes
from leaklab.environments.installers.settings import address
from leaklab.environments.installers.uv import BY_HASH, WORKING_FOLDER, install_pins, uv
from leaklab.environments.lockfile import Lock, PipPackage
from leaklab.errors import LeaklabError


def _installed(python: Path) -> dict[str, str]:
    listing = json.loads(_uv(python, "list", "--format=json"))
    return {canonicalize_name(entry["name"]): entry["version"] for entry in listing}


def _wheel_name(wheel: Path) -> str:
    return parse_wheel_filename(wheel.name)[0]


def _wheel_requirement(wheel: Path) -> str:
    return f"{_wheel_name(wheel)} @ {wheel.absolute().as_uri()}"


def resolve(
    requirements: Sequence[str], wheels: Sequence[Path], python: Path, held: Lock | None = None
) -> tuple[PipPackage, ...]:
    """Install into a throwaway environment, and return the pins and hashes of what is new.

    What is asked for on top of a `held` lock keeps that lock's pins where it can, and may replace
    a package of conda's.
    """
    before = _installed(python)
    if pins := [
        f"{p.name}=={p.version}" for p in (held.pip if held else ()) if p.name not in before
    ]:
        _uv(python, "install", "--no-deps", "--requirements=-", lines=pins)
    if lines := [*requirements, *map(_wheel_requirement, wheels)]:
        # A name with no version means today's release, and not the one that is held.
        upgrades = [f"--upgrade-package={Requirement(line).name}" for line in requirements if held]
        _uv(python, "install", "--requirements=-", *upgrades, lines=lines)
    after = _installed(python)
    replaced = [name for name in before if after.get(name) != before[name]]
    if replaced and not held:
        raise LeaklabError(
            f"The pip packages would replace conda's {', '.join(replaced)}. "
            "Ask conda for versions that they accept."
        )
    known = {*before}.difference(replaced).union(map(_wheel_name, wheels))
    pins = [f"{name}=={version}" for name, version in after.items() if name not in known]
    if not pins:
        return ()
    pylock = tomllib.loads(
        _uv(python, "compile", "-", "--no-deps", "--format=pylock.toml", lines=pins)
    )
    packages, indexes = [], functools.cache(Indexes)
    for package in pylock["packages"]:
        files = package.get("wheels") or [package["sdist"]]
        hashes = sorted({_sha256(file, indexes) for file in files})
        packages.append(PipPackage(name=package["name"], version=package["version"], sha256=hashes))
    return tuple(packages)


def _sha256(file: Mapping[str, Any], indexes: Callable[[], Indexes]) -> str:
    """An index may give another hash, or none."""
    if sha256 := file.get("hashes", {}).get("sha256"):
        return str(sha256)
    return indexes().sha256_of(address(file.get("url") or file["path"], WORKING_FOLDER))


def install(packages: Sequence[PipPackage], wheels: Mapping[Path, str], python: Path) -> None:
    """Install exactly these packages and wheels, and check their hashes."""
    pins = {f"{package.name}=={package.version}": package.sha256 for package in packages}
    pins |= {_wheel_requirement(path): (sha256,) for path, sha256 in wheels.items()}
    if lines := [" --hash=sha256:".join([pin, *hashes]) for pin, hashes in pins.items()]:
        install_pins(python, *BY_HASH, lines=lines)


def _uv(python: Path, *arguments: str, lines: Sequence[str] = ()) -> str:
    return uv(python, "pip", *arguments, lines=lines)
