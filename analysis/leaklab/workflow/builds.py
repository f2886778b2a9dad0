"""Make each environment and each build once in a call of the workflow, even if that fails.

This is no rule of its own. As a plain input, a rebuilt environment would make every run again;
as an ancient one, it hides missing runs from Snakemake, which then leaves a stale report.
"""

import fcntl
import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from leaklab.environments import cache
from leaklab.environments.build import interpreter_for
from leaklab.environments.lockfile import Lock
from leaklab.errors import LeaklabError
from leaklab.measure.performing import unmet_outcome
from leaklab.measure.run import cache_build
from leaklab.measure.spec import RunSpec
from leaklab.measure.supervisor import Outcome
from leaklab.units import counted


def build_once(spec: RunSpec, failures: Path, say: Callable[[str], None]) -> Outcome | None:
    """Make the run's locked environment and its build. An outcome says why one is missing."""
    lock, case = spec.environment, spec.folder.case
    if not isinstance(lock, Lock) or spec.obstacle_here:
        return None
    unmet = _once(
        failures,
        ("environments", lock.key),
        lambda: interpreter_for(lock, spec.folder.path),
        f"installing {counted(len(lock.conda) + len(lock.pip), 'package')}",
        lambda line: say(f"environment {case.environment_of(spec.arm)}: {line}"),
    )
    if unmet or not case.is_built(spec.arm):
        return unmet
    return _once(
        failures,
        ("builds", spec.build_key),
        lambda: cache_build(spec),
        "building",
        lambda line: say(f"{spec.folder.name} {spec.target} {spec.arm}: {line}"),
    )


def _once(
    failures: Path,
    entry: tuple[str, str],
    make: Callable[[], object],
    doing: str,
    say: Callable[[str], None],
) -> Outcome | None:
    """`entry` is the section and key of the cache that `make` fills."""
    if cache.is_cached(*entry):
        return None
    with (failures / "-".join(entry)).open("a+", encoding="utf-8") as failure:
        fcntl.flock(failure, fcntl.LOCK_EX)
        failure.seek(0)
        with suppress(ValueError):  # it is empty unless an earlier job has failed
            return Outcome(*json.load(failure))
        if cache.is_cached(*entry):
            return None
        say(doing)
        started_s = time.monotonic()
        try:
            with cache.in_use():
                make()
        except LeaklabError as error:
            outcome = unmet_outcome(error, cache.cache_root())
            json.dump([outcome.status, outcome.reason, outcome.log_tail], failure)
            say(str(error))
            return outcome
        say(f"ready in {time.monotonic() - started_s:.0f} s")
        return None
