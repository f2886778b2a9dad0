"""Build each environment once in a call of the workflow, even if the build fails.

This is no rule of its own. As a plain input, a rebuilt environment would make every run again;
as an ancient one, it hides missing runs from Snakemake, which then leaves a stale report.
"""

import fcntl
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from leaklab.environments import cache
from leaklab.environments.build import interpreter_for
from leaklab.environments.lockfile import Lock
from leaklab.errors import LeaklabError
from leaklab.units import counted

_FAILURES = Path(".snakemake/leaklab/failed-builds")


def forget_failures() -> None:
    shutil.rmtree(_FAILURES, ignore_errors=True)


def build_once(lock: Lock, folder: Path, say: Callable[[str], None]) -> str:
    """Why the environment is missing, or nothing if it is there."""
    if cache.is_cached("environments", lock.key):
        return ""
    _FAILURES.mkdir(parents=True, exist_ok=True)
    with (_FAILURES / lock.key).open("a+", encoding="utf-8") as failure:
        fcntl.flock(failure, fcntl.LOCK_EX)
        failure.seek(0)
        if (error := failure.read()) or cache.is_cached("environments", lock.key):
            return error
        say(f"installing {counted(len(lock.conda) + len(lock.pip), 'package')}")
        started_s = time.monotonic()
        try:
            with cache.in_use():
                interpreter_for(lock, folder)
        except LeaklabError as cause:
            error = str(cause)
            failure.write(error)
        say(error or f"ready in {time.monotonic() - started_s:.0f} s")
        return error
