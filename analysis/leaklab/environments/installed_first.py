"""Have every Python of an environment import certain modules from it, wherever else a copy lies.

In a project's checkout, the script's folder, a child's working folder or an edit of sys.path would
otherwise give both arms the same code. This file is itself copied into the environment, where a
.pth file imports it at each start, so it runs on Python 3.6 and imports nothing of leaklab's.
"""

import os
import sys

INSTALLED_FIRST = "LEAKLAB_INSTALLED_FIRST"
"""The variable that names the modules, with spaces between them."""


class InstalledFirst:
    def __init__(self, names: "list[str]") -> None:
        self.names = names

    def find_spec(self, name: str, *_: object) -> object:
        """Find a named module in this environment, and leave all others to Python."""
        if name not in self.names:
            return None
        from importlib.machinery import PathFinder

        folder = os.path.join(os.path.dirname(__file__), *name.split(".")[:-1])
        return PathFinder.find_spec(name, [folder])


def _named() -> str:
    """A child that was given variables of its own finds the run's in the leader of its session."""
    if INSTALLED_FIRST in os.environ:
        return os.environ[INSTALLED_FIRST]
    try:
        with open(f"/proc/{os.getsid(0)}/environ", "rb") as stream:
            variables = os.fsdecode(b"\0" + stream.read())
    except OSError:
        return ""
    return variables.partition(f"\0{INSTALLED_FIRST}=")[2].partition("\0")[0]


def activate() -> None:
    """Put the finder first on `sys.meta_path`, if the run names any modules."""
    names = _named().split()
    if names:
        sys.meta_path.insert(0, InstalledFirst(names))  # type: ignore[arg-type]
