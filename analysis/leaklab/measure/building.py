"""Make what an arm needs beyond its environment: patched packages, and the product of a build."""

import dataclasses
import os
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path

from leaklab.cases.model import Build
from leaklab.environments import cache, gomodules
from leaklab.environments.build import interpreter_for
from leaklab.environments.copies import Interpreter, importing_first, patch_copies
from leaklab.environments.lockfile import Lock
from leaklab.environments.patches import apply_patch
from leaklab.errors import LeaklabError
from leaklab.measure.launch import base_variables, places_of, scratch_copy
from leaklab.measure.program import Program, Reproduction
from leaklab.measure.scrub import scrub
from leaklab.measure.spec import RunSpec
from leaklab.measure.supervisor import supervise

# The parts of a build's folder.
_BUILT = "built"
_PATCHED = "patched"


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
    """The program, with its patched packages and its built programs first on their paths."""
    case = spec.folder.case
    if not case.is_built(spec.arm):
        return program
    folder = made_for(
        spec, "builds", spec.build_key, scratch, lambda output: _build(spec, program.python, output)
    )
    variables = dict(program.variables)
    if case.python_patches_of(spec.arm):
        variables = importing_first(variables, folder / _PATCHED)
    if case.build_of(spec.arm):
        variables["PATH"] = f"{folder / _BUILT}{os.pathsep}{variables['PATH']}"
        variables["LEAKLAB_BUILT"] = str(folder / _BUILT)
    return dataclasses.replace(program, variables=variables)


def _build(spec: RunSpec, python: Path, output: Path) -> None:
    case = spec.folder.case
    lock = spec.environment if isinstance(spec.environment, Lock) else None
    with scratch_copy(spec.folder) as scratch:
        variables = base_variables(python, scratch, locked=lock is not None)
        if lock and lock.go:
            variables |= gomodules.build_variables(lock)
        variables |= case.build_variables_of(spec.arm, spec.target)
        stock = Interpreter(python, scratch / "case", variables)
        try:
            variables = _patch(spec, stock, output / _PATCHED)
            if build := case.build_of(spec.arm):
                _run(build, stock, variables | {"LEAKLAB_TARGET": spec.target}, output)
        except LeaklabError as error:
            places = places_of(python, scratch) | {"build": output}
            raise BuildFailed(scrub(str(error), places)) from None


def _patch(spec: RunSpec, stock: Interpreter, patched: Path) -> dict[str, str]:
    """Apply the arm's patches, and return the variables under which they count."""
    case, lock = spec.folder.case, spec.environment
    of_python = case.python_patches_of(spec.arm)
    if isinstance(lock, Lock) and lock.go:
        vendor = gomodules.vendor(lock.go, stock.python.parents[1], stock.folder)
        for patch in case.arms[spec.arm].patches:
            if patch not in of_python:
                apply_patch(patch, vendor / patch.package)
    if not of_python:
        return dict(stock.variables)
    patch_copies(of_python, stock, patched, rebuilt=case.build_of(spec.arm) is not None)
    return importing_first(stock.variables, patched)


def _run(build: Build, stock: Interpreter, variables: Mapping[str, str], output: Path) -> None:
    (output / _BUILT).mkdir()
    own = {"LEAKLAB_BUILT": str(output / _BUILT), "LEAKLAB_PREFIX": str(stock.python.parents[1])}
    command, earlier = Reproduction(None, build.command), _files(output)
    outcome = supervise(
        Program(command, stock.python, stock.folder, {**variables, **own}, build.limits, None)
    )
    if outcome.status == "finished" and _files(output) != earlier:
        return
    either = " or $LEAKLAB_PATCHED" if "LEAKLAB_PATCHED" in variables else ""
    cause = outcome.reason or f"left nothing in $LEAKLAB_BUILT{either}"
    message = f"{outcome.log_tail.rstrip()}\nThe build, {shlex.join(build.command)}, {cause}."
    raise LeaklabError(message.lstrip())


def _files(folder: Path) -> set[tuple[Path, int]]:
    """Each with its time of change. Bytecode is left out, since any import may write it."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {(path, path.lstat().st_mtime_ns) for path in paths if path.suffix != ".pyc"}
