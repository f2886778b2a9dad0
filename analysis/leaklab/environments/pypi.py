"""Resolve and install PyPI packages with uv."""

import configparser
import json
import os
import subprocess
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

import platformdirs
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from leaklab.environments.cache import cache_root
from leaklab.environments.lockfile import PipPackage
from leaklab.errors import LeaklabError

# uv reads none of pip's settings, and those are where most people name their mirror.
_PIP_TO_UV = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "cert": "SSL_CERT_FILE",
}


def installed(python: Path) -> dict[str, str]:
    listing = json.loads(_uv(python, "list", "--format=json"))
    return {canonicalize_name(entry["name"]): entry["version"] for entry in listing}


def wheel_name(wheel: Path) -> str:
    return canonicalize_name(wheel.name.partition("-")[0])


def wheel_requirement(wheel: Path) -> str:
    return f"{wheel_name(wheel)} @ {wheel.absolute().as_uri()}"


def resolve(
    requirements: Sequence[str], wheels: Sequence[Path], python: Path
) -> tuple[PipPackage, ...]:
    """What the requirements add to a throwaway environment. They may replace nothing in it."""
    before = installed(python)
    lines = [*requirements, *map(wheel_requirement, wheels)]
    _uv(python, "install", "--requirements=-", lines=lines)
    after = installed(python)
    if replaced := [name for name in before if after.get(name) != before[name]]:
        raise LeaklabError(
            f"The pip packages would replace conda's {', '.join(replaced)}. "
            "Ask conda for versions that they accept."
        )
    known = {*before, *map(wheel_name, wheels)}
    pins = [f"{name}=={version}" for name, version in after.items() if name not in known]
    if not pins:
        return ()
    pylock = tomllib.loads(
        _uv(python, "compile", "-", "--no-deps", "--format=pylock.toml", lines=pins)
    )
    packages = []
    for package in pylock["packages"]:
        files = package.get("wheels") or [package["sdist"]]
        hashes = sorted({file["hashes"]["sha256"] for file in files})
        packages.append(PipPackage(name=package["name"], version=package["version"], sha256=hashes))
    return tuple(packages)


def install(packages: Sequence[PipPackage], wheels: Mapping[Path, str], python: Path) -> None:
    lines = [
        " ".join(
            [f"{package.name}=={package.version}", *(f"--hash=sha256:{h}" for h in package.sha256)]
        )
        for package in packages
    ]
    lines += [
        f"{wheel_requirement(path)} --hash=sha256:{sha256}" for path, sha256 in wheels.items()
    ]
    if lines:
        _uv(python, "install", "--no-deps", "--require-hashes", "--requirements=-", lines=lines)


def mirror_settings() -> dict[str, str]:
    """pip's mirror and certificate, under the names that uv reads."""
    config = configparser.ConfigParser(interpolation=None, strict=False)
    paths = [
        Path("/etc/pip.conf"),
        Path.home() / ".pip" / "pip.conf",
        platformdirs.user_config_path("pip") / "pip.conf",
        Path(os.environ.get("PIP_CONFIG_FILE", os.devnull)),
    ]
    try:
        config.read(paths, encoding="utf-8-sig")
    except configparser.Error as error:
        raise LeaklabError(f"pip's settings cannot be read: {error}") from None
    settings = {}
    for option, variable in _PIP_TO_UV.items():
        value = (
            os.environ.get(f"PIP_{option.upper().replace('-', '_')}")
            or config.get("install", option, fallback=None)
            or config.get("global", option, fallback=None)
        )
        if value:
            settings[variable] = " ".join(value.splitlines()).strip()
    return settings


def _uv(python: Path, *arguments: str, lines: Sequence[str] = ()) -> str:
    return uv(python, "pip", *arguments, lines=lines)


def uv(python: Path, *arguments: str | Path, lines: Sequence[str] = ()) -> str:
    cache = cache_root() / "downloads" / "uv"
    cache.mkdir(parents=True, exist_ok=True)
    done = subprocess.run(
        [
            find_uv_bin(),
            *arguments,
            "--python",
            python,
            "--cache-dir",
            cache,
            "--color=never",
        ],
        input="\n".join(lines),
        env=mirror_settings() | dict(os.environ),
        # Away from the user's project, whose uv overrides would change the result.
        cwd=cache.parent,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        command = " ".join(map(str, arguments[: 1 + (arguments[0] == "pip")]))
        raise LeaklabError(f"uv {command} failed:\n{done.stderr.strip()[-2000:]}")
    return done.stdout
