"""Run uv, with the user's package indexes."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from uv import find_uv_bin

from leaklab.environments.cache import cache_root
from leaklab.environments.installers.process import ToolFailed, run_tool
from leaklab.environments.installers.settings import IndexSettings, pip_settings, uv_settings
from leaklab.errors import LeaklabError

NO_SETTINGS = IndexSettings()
# With nothing to resolve, this prints where uv would look, in its order.
PRINT_INDEXES = ("pip", "compile", "-", "--emit-index-url", "--emit-find-links", "--no-header")
# Outside every project, whose uv overrides would change the result. The cache may lie in one.
WORKING_FOLDER = Path("/")
# The hashes make it safe to go on to another index, where the first lacks a version.
BY_HASH = ("--require-hashes", "--index-strategy=unsafe-first-match")
_PYPI = "--index-url https://pypi.org/simple"


def settings_for(python: Path, first: IndexSettings = NO_SETTINGS) -> IndexSettings:
    """Join the `first` settings, uv's and pip's. pip's index counts only if uv has none."""
    own, pips = first | uv_settings(), pip_settings()
    if pips.index and not own.index and _PYPI not in _run(python, PRINT_INDEXES, (), own):
        pips = replace(pips, index="")
    return own | pips


def uv(
    python: Path,
    *arguments: str | Path,
    lines: Sequence[str] = (),
    indexes: IndexSettings = NO_SETTINGS,
) -> str:
    """Run uv for that Python with `lines` as its input, and return its output."""
    return _run(python, arguments, lines, settings_for(python, indexes))


def _run(
    python: Path, arguments: Sequence[str | Path], lines: Sequence[str], settings: IndexSettings
) -> str:
    cache = cache_root() / "downloads" / "uv"
    cache.mkdir(parents=True, exist_ok=True)
    variables = {
        name: os.path.abspath(value) if name == "UV_CONFIG_FILE" else value  # noqa: PTH100
        for name, value in os.environ.items()
        if value or not name.startswith("UV_")
        if name not in ("UV_INDEX_URL", "UV_EXTRA_INDEX_URL")
    }
    flags: list[str | Path] = ["--python", python, "--cache-dir", cache, "--color=never"]
    try:
        return run_tool(
            [find_uv_bin(), *arguments, *flags, *["--no-index"] * settings.no_index],
            text="\n".join(lines),
            variables=variables | settings.variables,
            folder=WORKING_FOLDER,
        )
    except ToolFailed as error:
        command = " ".join(map(str, arguments[: 1 + (arguments[0] == "pip")]))
        raise LeaklabError(f"uv {command} failed:\n{error}") from None


def install_pins(
    python: Path, *flags: str | Path, lines: Sequence[str], indexes: IndexSettings = NO_SETTINGS
) -> None:
    """Install pins, offline if the cache has them: online, uv fails without its index."""
    arguments = ("pip", "install", "--no-deps", "--requirements=-", *flags)
    try:
        uv(python, *arguments, "--offline", lines=lines, indexes=indexes)
    except LeaklabError:
        uv(python, *arguments, lines=lines, indexes=indexes)
