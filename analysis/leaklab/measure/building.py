"""Run a case's build: the step that makes its programs, before any of them is measured."""

import dataclasses
import os
import shlex
from collections.abc import Callable
from pathlib import Path

from leaklab.environments import cache, gomodules
from leaklab.environments.build import interpreter_for
from leaklab.environments.lockfile import Lock
from leaklab.environments.patches import apply_patch
from leaklab.errors import LeaklabError
from leaklab.measure.launch import base_variables, places_of, scratch_copy
from leaklab.measure.program import Program, Reproduction
from leaklab.measure.scrub import scrub
from leaklab.measure.spec import RunSpec
from leaklab.measure.supervisor import supervise


class BuildFailed(LeaklabError):
    """Its text is the end of the build's log, and then the cause."""


def cached_build(spec: RunSpec, lock: Lock) -> Path:
    """The folder that the build has filled."""
    python = interpreter_for(lock, spec.folder.path)
    return cache.cached("builds", spec.build_key, lambda folder: _build(spec, python, folder))


def made_for(
    spec: RunSpec, section: str, key: str, scratch: Path, make: Callable[[Path], None]
) -> Path:
    """The folder that `make` has filled: in the cache, if the run's environment is locked."""
    if isinstance(spec.environment, Lock):
        return cache.cached(section, key, make)
    # The user's interpreter can change without notice, so nothing made with it is kept.
    folder = scratch / section
    folder.mkdir()
    make(folder)
    return folder


def with_built(program: Program, spec: RunSpec, scratch: Path) -> Program:
    """The program, with what the case's build has made first on its PATH."""
    if spec.folder.case.build is None:
        return program
    folder = made_for(
        spec, "builds", spec.build_key, scratch, lambda output: _build(spec, program.python, output)
    )
    path = f"{folder}{os.pathsep}{program.variables['PATH']}"
    variables = {**program.variables, "PATH": path, "LEAKLAB_BUILT": str(folder)}
    return dataclasses.replace(program, variables=variables)


def _build(spec: RunSpec, python: Path, output: Path) -> None:
    case, prefix = spec.folder.case, python.parents[1]
    assert case.build is not None
    lock = spec.environment if isinstance(spec.environment, Lock) else None
    with scratch_copy(spec.folder) as scratch:
        folder, places = scratch / "case", places_of(python, scratch)
        variables = base_variables(python, scratch, locked=lock is not None)
        if lock and lock.go:
            variables |= gomodules.build_variables(lock)
            try:
                vendor = gomodules.vendor(lock.go, prefix, folder)
                for patch in case.arms[spec.arm].patches:
                    apply_patch(patch, vendor / patch.package)
            except LeaklabError as error:
                raise BuildFailed(scrub(str(error), places)) from None
        variables |= case.build_variables_of(spec.arm, spec.target) | {
            "LEAKLAB_BUILT": str(output),
            "LEAKLAB_PREFIX": str(prefix),
            "LEAKLAB_TARGET": spec.target,
        }
        command = Reproduction(None, case.build.command)
        outcome = supervise(Program(command, python, folder, variables, case.build.limits, None))
    if outcome.status == "finished" and any(output.iterdir()):
        return
    cause = outcome.reason or "left nothing in $LEAKLAB_BUILT"
    message = f"{outcome.log_tail.rstrip()}\nThe build, {shlex.join(case.build.command)}, {cause}."
    raise BuildFailed(scrub(message.lstrip(), places))
