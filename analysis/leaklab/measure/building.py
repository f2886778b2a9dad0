"""Make what an arm needs beyond its environment: patched packages, and the product of a build."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from leaklab.environments.copies import Interpreter, importing_first, patch_copies
from leaklab.environments.patches import apply_patch
from leaklab.errors import LeaklabError
from leaklab.measure.launch import base_variables, places_of, scratch_copy
from leaklab.measure.process.limits import RunLimits
from leaklab.measure.process.program import Program, Reproduction
from leaklab.measure.process.supervisor import supervise
from leaklab.measure.references import resolved_variables
from leaklab.measure.request import BuildRequest, RunRequest, SetupError, Workspace
from leaklab.scrub import scrub

if TYPE_CHECKING:
    from leaklab.cases.recipes import Build

# The parts of a build's folder.
_BUILT = "built"
_PATCHED = "patched"


def build_folder(request: RunRequest, workspace: Workspace) -> Path:
    """The folder that the request's patches and builds have filled."""
    wanted = request.build
    assert wanted and workspace.cached
    return workspace.cached(
        "builds", wanted.key, lambda folder: _build(request, wanted, workspace, folder)
    )


def built_variables(
    request: RunRequest, workspace: Workspace, variables: Mapping[str, str]
) -> dict[str, str]:
    """The variables, with the patched packages and the built programs first on their paths."""
    variables = dict(variables)
    if request.build is None:
        return variables
    folder = build_folder(request, workspace)
    if request.build.python_patches:
        variables = importing_first(variables, folder / _PATCHED)
    if request.build.builds:
        variables["PATH"] = f"{folder / _BUILT}{os.pathsep}{variables['PATH']}"
        variables["LEAKLAB_BUILT"] = str(folder / _BUILT)
    return variables


def _build(request: RunRequest, wanted: BuildRequest, workspace: Workspace, output: Path) -> None:
    with scratch_copy(workspace.folder, request.files) as scratch:
        variables = base_variables(workspace.python, scratch / "tmp", isolated=workspace.isolated)
        variables |= {**workspace.go_variables, **resolved_variables(wanted.variables)}
        variables |= request.gpu_variable
        stock = Interpreter(workspace.python, scratch / "case", variables)
        try:
            variables = _patch(wanted, workspace, stock, output / _PATCHED)
            for build in wanted.builds:
                _run(build, stock, variables, output)
        except LeaklabError as error:
            places = places_of(workspace, scratch) | {"build": output}
            raise SetupError(scrub(str(error), places), "could not be built") from None


def _patch(
    wanted: BuildRequest, workspace: Workspace, stock: Interpreter, patched: Path
) -> dict[str, str]:
    """Apply the arm's patches, and return the variables under which they count."""
    if workspace.vendor:
        vendor = workspace.vendor(stock.folder)
        for patch in wanted.go_patches:
            apply_patch(patch, vendor / patch.package)
    if not wanted.python_patches:
        return dict(stock.variables)
    patch_copies(wanted.python_patches, stock, patched, rebuilt=wanted.rebuilds)
    return importing_first(stock.variables, patched)


def _run(build: Build, stock: Interpreter, variables: Mapping[str, str], output: Path) -> None:
    (output / _BUILT).mkdir(exist_ok=True)
    own = {
        "LEAKLAB_BUILT": str(output / _BUILT),
        "LEAKLAB_PREFIX": str(stock.python.parents[1]),
        "LEAKLAB_PYTHON": str(stock.python),
    }
    command, earlier = Reproduction(None, build.command), _files(output)
    limits = RunLimits(build.limits.memory, build.limits.processes, build.limits.time)
    outcome = supervise(Program(command, stock.python, stock.folder, {**variables, **own}, limits))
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
