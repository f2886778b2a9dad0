"""See to it that an allocator that LD_PRELOAD names is the one that is measured."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path

from leaklab.files import capture
from leaklab.runner.setup.workspace import SetupError

_HAS_GLIBCS_MALLOC = """
from ctypes import CDLL, c_void_p, cast
print(len({cast(CDLL(name).malloc, c_void_p).value for name in (None, "libc.so.6")}) == 1)
"""


def with_preloads(variables: dict[str, str], python: Path) -> dict[str, str]:
    """Give a bare name in LD_PRELOAD its path, if the arm's environment has that library.

    Raise SetupError for an allocator that would leave glibc's malloc in place.
    """
    names = [*filter(None, re.split("[ :]", variables.get("LD_PRELOAD", "")))]
    folder = python.parents[1] / "lib"
    if not re.search("[ :]", str(folder)):  # LD_PRELOAD has no way to quote a path
        names = [str(folder / n) if "/" not in n and (folder / n).exists() else n for n in names]
    for name in (name for name in names if "malloc" in Path(name).name):
        _require_malloc(name, variables)
    return variables | ({"LD_PRELOAD": " ".join(names)} if names else {})


def _require_malloc(library: str, variables: Mapping[str, str]) -> None:
    """One that cannot be loaded at all is reported by the run, with the loader's own words."""
    preloaded = {**variables, "LD_PRELOAD": library}
    done = capture([sys.executable, "-I", "-S", "-c", _HAS_GLIBCS_MALLOC], env=preloaded)
    if done.stdout.strip() == "True" and not done.stderr:
        raise SetupError(
            "Preload a build that does. conda-forge's mimalloc does not, and Debian's does.",
            f"preloads {Path(library).name}, which does not replace malloc",
        )
