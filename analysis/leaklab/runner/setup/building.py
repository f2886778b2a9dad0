"""Make what an arm needs beyond its environment: patched packages, and the product of a build."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from leaklab.environments.cache import cached
from leaklab.environments.copies import Interpreter, importing_first, patch_copies
from leaklab.errors import LeaklabError
from leaklab.experiment.model import RunLimits
from leaklab.files import is_compiled_source
from leaklab.runner.process.launch import Launch, Reproduction
from leaklab.runner.request import RunRequest
from leaklab.runner.setup.references import resolved_variables
from leaklab.runner.setup.scratch import base_variables, places_of, scratch_copy
from leaklab.runner.setup.workspace import SetupError, Workspace
from leaklab.runner.supervisor import supervise
from leaklab.scrub import scrub
from leaklab.store.samples import Progress

if TYPE_CHECKING:
    from leaklab.experiment.cases.recipes import Build

# The parts of a build's folder.
_BUILT = "built"
_PATCHED = "patched"


def gpu_variable(request: RunRequest) -> dict[str, str]:
    """Return the variable that tells a case whether it has a GPU."""
    return {"LEAKLAB_GPU": "yes" if request.has_gpu else "no"}


def built_variables(
    request: RunRequest, workspace: Workspace, variables: Mapping[str, str], progress: Progress
) -> dict[str, str]:
    """Patch and build once, and return the variables with the products first on their paths."""
    variables, wanted = dict(variables), request.arm.build
    if wanted is None:
        return variables
    build = partial(_build, request, workspace, progress)
    folder = cached("builds", wanted.key, build, workspace.cache_root)
    if wanted.builds:
        variables["PATH"] = f"{folder / _BUILT}{os.pathsep}{variables['PATH']}"
        variables["LEAKLAB_BUILT"] = str(folder / _BUILT)
    return _with_patched(variables, folder)


def _with_patched(variables: dict[str, str], folder: Path) -> dict[str, str]:
    if not (patched := folder / _PATCHED).exists():
        return variables
    return importing_first(variables, patched) | {"LEAKLAB_PATCHED": str(patched)}


def _build(request: RunRequest, workspace: Workspace, progress: Progress, output: Path) -> None:
    wanted = request.arm.build
    assert wanted
    with scratch_copy(workspace.folder, request.program) as scratch:
        variables = base_variables(workspace, scratch / "tmp") | gpu_variable(request)
        variables |= {**workspace.go_variables, **resolved_variables(wanted.variables)}
        stock = Interpreter(workspace.python, scratch / "case", variables)
        try:
            vendor = workspace.vendor(stock.folder) if workspace.vendor else stock.folder
            modules = {name: vendor / name for name in wanted.go_modules}
            patched = patch_copies(wanted, stock, modules, output / _PATCHED)
            compiled = sorted(str(path) for path in patched if is_compiled_source(path.name))
            variables["LEAKLAB_PATCHED_FILES"] = "\n".join(compiled)
            variables["LEAKLAB_OBJECTS"] = str(_objects_folder(output))
            is_spared = wanted.has_patch_build and not compiled
            for build in wanted.builds[:-1] if is_spared else wanted.builds:
                python = replace(stock, variables=_with_patched(variables, output))
                _run(build, python, output, progress)
        except LeaklabError as error:
            places = places_of(workspace, scratch) | {"build": output}
            raise SetupError(scrub(str(error), places), "could not be built") from None


def _objects_folder(output: Path) -> Path:
    """All builds in one cache share it."""
    folder = output.parents[1] / "downloads" / "objects"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _run(build: Build, stock: Interpreter, output: Path, progress: Progress) -> None:
    (output / _BUILT).mkdir(exist_ok=True)
    own = {
        "LEAKLAB_BUILT": str(output / _BUILT),
        "LEAKLAB_PREFIX": str(stock.python.parents[1]),
        "LEAKLAB_PYTHON": str(stock.python),
    }
    command, earlier = Reproduction(None, build.command), _files(output)
    limits = RunLimits(build.limits.memory, build.limits.processes, build.limits.time)
    variables = {**stock.variables, **own}
    outcome = supervise(Launch(command, stock.python, stock.folder, variables, limits), progress)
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
