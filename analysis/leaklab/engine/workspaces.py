"""The workspace of a case's run: its locked environment, or an interpreter of the user's."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

from leaklab.engine.spec import RunSpec
from leaklab.environments import cache
from leaklab.environments.installers import gomodules
from leaklab.environments.lockfile import Lock
from leaklab.errors import LeaklabError
from leaklab.measure.building import build_folder
from leaklab.measure.launch import scratch_folder
from leaklab.measure.request import SetupError, Workspace, cached_below
from leaklab.scrub import scrub


@contextmanager
def workspace_of(spec: RunSpec, known_failure: SetupError | None = None) -> Iterator[Workspace]:
    """Raises SetupError if the environment, or a build within the block, cannot be made."""
    if known_failure:
        raise known_failure
    lock, folder = spec.environment, spec.folder.path
    if not isinstance(lock, Lock):
        makes_files = spec.request.build or spec.request.prepare
        with scratch_folder() if makes_files else nullcontext() as scratch:
            cached = cached_below(scratch) if scratch else None
            yield Workspace(folder, lock, scratch, cached, spec.isolated)
        return
    from leaklab.environments.build import interpreter_for  # py-rattler is slow to import

    try:
        with cache.in_use():
            python = interpreter_for(lock, folder)
            workspace = Workspace(folder, python, cache.cache_root(), cache.cached, isolated=True)
            if lock.go:
                vendor = partial(gomodules.vendor, lock.go, python.parents[1])
                variables = gomodules.build_variables(lock)
                workspace = replace(workspace, go_variables=variables, vendor=vendor)
            yield workspace
    except SetupError:
        raise
    except LeaklabError as error:
        raise SetupError(scrub(str(error), {"cache": cache.cache_root()})) from None


def cache_environment(spec: RunSpec) -> None:
    with workspace_of(spec):
        pass


def cache_build(spec: RunSpec) -> None:
    with workspace_of(spec) as workspace:
        build_folder(spec.request, workspace)
