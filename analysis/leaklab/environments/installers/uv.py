"""Run uv, with the user's mirror."""

import configparser
import os
from collections.abc import Sequence
from pathlib import Path

import platformdirs
from uv import find_uv_bin

from leaklab.environments.cache import cache_root
from leaklab.environments.installers.process import ToolFailed, run_tool
from leaklab.errors import LeaklabError

# uv reads none of pip's settings, and those are where most people name their mirror.
_PIP_TO_UV = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "cert": "SSL_CERT_FILE",
}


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


def uv(python: Path, *arguments: str | Path, lines: Sequence[str] = ()) -> str:
    cache = cache_root() / "downloads" / "uv"
    cache.mkdir(parents=True, exist_ok=True)
    try:
        return run_tool(
            [find_uv_bin(), *arguments, "--python", python, "--cache-dir", cache, "--color=never"],
            text="\n".join(lines),
            variables=mirror_settings() | dict(os.environ),
            # Away from the user's project, whose uv overrides would change the result.
            folder=cache.parent,
        )
    except ToolFailed as error:
        command = " ".join(map(str, arguments[: 1 + (arguments[0] == "pip")]))
        raise LeaklabError(f"uv {command} failed:\n{error}") from None


def install_pins(python: Path, *flags: str | Path, lines: Sequence[str]) -> None:
    """From the cache if it has them. Online, uv asks the index first, and fails without it."""
    arguments = ("pip", "install", "--no-deps", "--requirements=-", *flags)
    try:
        uv(python, *arguments, "--offline", lines=lines)
    except LeaklabError:
        uv(python, *arguments, lines=lines)
