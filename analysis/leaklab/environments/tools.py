"""Packages that leaklab needs beside an environment of the user's, and keeps out of it."""

import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from leaklab.environments import cache
from leaklab.environments.installers.uv import uv
from leaklab.errors import LeaklabError
from leaklab.files import hash_value

# Its records of allocations over time came with 1.8, and 1.18 is the last for Python 3.7.
MEMRAY = "memray>=1.18,<2"
_ASK_FOR_THE_ABI = "import sysconfig; print(sysconfig.get_config_var('SOABI'))"


def memray_for(python: Path, say: Callable[[str], None]) -> Path:
    return folder_with([MEMRAY], python, lambda: say("installing memray"))


def folder_with(requirements: Sequence[str], python: Path, announce: Callable[[], None]) -> Path:
    """A folder to import them from, shared by all interpreters of one kind."""

    def install(folder: Path) -> None:
        announce()
        flags = ("--target", folder, "--only-binary=:all:", "--compile-bytecode")
        uv(python, "pip", "install", *flags, "--requirements=-", lines=requirements)

    asked = subprocess.run([python, "-Sc", _ASK_FOR_THE_ABI], capture_output=True, check=False)
    if asked.returncode:
        raise LeaklabError(f"{python}: does not run as a Python.")
    with cache.in_use():
        return cache.cached("tools", hash_value([requirements, asked.stdout.hex()])[:16], install)
