"""Solve the locks of the packages that leaklab fetches for itself. `make locks` runs this."""

import sys
import tomllib
from pathlib import Path

from leaklab.environments.build import solve
from leaklab.environments.installers.uv import uv
from leaklab.environments.lockfile import write_lock
from leaklab.experiment.cases.recipes import Environment

HERE = Path(__file__).resolve().parent
# It has wheels for Python 3.8 and later. An older Python is traced with tracemalloc.
MEMRAY = "memray>=1.18,<2 ; sys_platform == 'linux'"


def lock(name: str, requirements: list[str], oldest_python: str) -> None:
    """Write one lock that serves this Python version and all later ones."""
    flags = ["--universal", f"--python-version={oldest_python}", "--generate-hashes"]
    flags += ["--no-header", "--no-annotate", "--only-binary=:all:"]
    pins = uv(Path(sys.executable), "pip", "compile", "-", *flags, lines=requirements)
    (HERE / f"{name}.txt").write_text(pins)


if __name__ == "__main__":
    project = tomllib.loads((HERE.parent / "pyproject.toml").read_text())["project"]
    lock("cli", project["optional-dependencies"]["cli"], "3.11")
    lock("memray", [MEMRAY], "3.8")
    write_lock(HERE / "heaptrack.json", solve(Environment(conda=("heaptrack",)), HERE))
