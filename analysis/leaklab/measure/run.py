"""Make one run of a case, in its locked environment or in an interpreter of the user's."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from leaklab.environments import cache, gomodules
from leaklab.environments.build import interpreter_for
from leaklab.environments.lockfile import Lock
from leaklab.errors import LeaklabError
from leaklab.measure.building import build_folder
from leaklab.measure.job import Site, kept_below
from leaklab.measure.launch import scratch_folder
from leaklab.measure.pace import StopRule
from leaklab.measure.packages import packages_of
from leaklab.measure.performing import perform, recorded, unmet_outcome
from leaklab.measure.result import RunRecord
from leaklab.measure.samples import Sample
from leaklab.measure.spec import RunSpec
from leaklab.measure.supervisor import Outcome, Progress


def measure(
    spec: RunSpec,
    progress: Progress,
    rule: StopRule | None = None,
    attempt: int = 1,
    unmet: Outcome | None = None,
) -> tuple[RunRecord, Sequence[Sample]]:
    """The rule ends a run that has no number of steps.

    Given how an `unmet` environment or build failed, record that without trying it again.
    """

    def run() -> Outcome:
        try:
            with cache.in_use(), site_of(spec) as site:
                return perform(spec.job, site, progress, rule)
        except LeaklabError as error:
            return unmet_outcome(error, cache.cache_root())

    measured, samples = recorded(spec.job, lambda: unmet or run(), spec.obstacle_here)
    packages = () if measured["status"] == "not-run" else packages_of(spec.environment)
    return RunRecord(**spec.identity, **measured, attempt=attempt, packages=packages), samples


def cache_build(spec: RunSpec) -> None:
    """Make the build of a run in a locked environment, ahead of the run."""
    with site_of(spec) as site:
        build_folder(spec.job, site)


@contextmanager
def site_of(spec: RunSpec) -> Iterator[Site]:
    lock, case = spec.environment, spec.folder.path
    if not isinstance(lock, Lock):
        with scratch_folder() as scratch:
            yield Site(case, lock, kept_below(scratch), scratch)
        return
    python = interpreter_for(lock, case)
    yield Site(
        case,
        python,
        cache.cached,
        cache.cache_root(),
        locked=True,
        go_variables=gomodules.build_variables(lock) if lock.go else {},
        vendor=functools.partial(gomodules.vendor, lock.go, python.parents[1]) if lock.go else None,
    )
