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
from leaklab.measure.job import Job, Making, Site, gpu_variable
from leaklab.measure.launch import base_variables, places_of, scratch_copy
from leaklab.measure.program import Program, Reproduction
from leaklab.measure.scrub import scrub
from leaklab.measure.supervisor import supervise

if TYPE_CHECKING:
    from leaklab.cases.recipes import Build

# The parts of a build's folder.
_BUILT = "built"
_PATCHED = "patched"


class BuildFailed(LeaklabError):
    """Its text is the end of the build's log, and then the cause."""


def build_folder(job: Job, site: Site) -> Path:
    """The folder that the job's patches and builds have filled."""
    making = job.making
    assert making is not None
    return site.keep("builds", making.key, lambda folder: _build(job, making, site, folder))


def built_variables(job: Job, site: Site, variables: Mapping[str, str]) -> dict[str, str]:
    """The variables, with the patched packages and the built programs first on their paths."""
    variables = dict(variables)
    if job.making is None:
        return variables
    folder = build_folder(job, site)
    if job.making.python_patches:
        variables = importing_first(variables, folder / _PATCHED)
    if job.making.builds:
        variables["PATH"] = f"{folder / _BUILT}{os.pathsep}{variables['PATH']}"
        variables["LEAKLAB_BUILT"] = str(folder / _BUILT)
    return variables


def _build(job: Job, making: Making, site: Site, output: Path) -> None:
    with scratch_copy(site.case, job.files) as scratch:
        variables = base_variables(site.python, scratch, locked=site.locked)
        variables |= {**site.go_variables, **making.variables, **gpu_variable(job)}
        stock = Interpreter(site.python, scratch / "case", variables)
        try:
            variables = _patch(making, site, stock, output / _PATCHED)
            for build in making.builds:
                _run(build, stock, variables, output)
        except LeaklabError as error:
            places = places_of(site.python, scratch) | {"cache": site.kept_in, "build": output}
            raise BuildFailed(scrub(str(error), places)) from None


def _patch(making: Making, site: Site, stock: Interpreter, patched: Path) -> dict[str, str]:
    """Apply the arm's patches, and return the variables under which they count."""
    if site.vendor:
        vendor = site.vendor(stock.folder)
        for patch in making.go_patches:
            apply_patch(patch, vendor / patch.package)
    if not making.python_patches:
        return dict(stock.variables)
    patch_copies(making.python_patches, stock, patched, rebuilt=making.rebuilds)
    return importing_first(stock.variables, patched)


def _run(build: Build, stock: Interpreter, variables: Mapping[str, str], output: Path) -> None:
    (output / _BUILT).mkdir(exist_ok=True)
    own = {
        "LEAKLAB_BUILT": str(output / _BUILT),
        "LEAKLAB_PREFIX": str(stock.python.parents[1]),
        "LEAKLAB_PYTHON": str(stock.python),
    }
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
