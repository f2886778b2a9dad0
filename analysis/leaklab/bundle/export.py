"""Pack planned runs into one file, with all the code that makes them."""

import io
import itertools
import json
import pickle
import zipfile
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

import leaklab
from leaklab.bundle import CASES, EXPERIMENTS, MANIFEST
from leaklab.bundle.carrying import Pins, pack, pins_of
from leaklab.bundle.pieces import Pieces, names_beside
from leaklab.errors import InputError
from leaklab.files import write_atomically
from leaklab.workflow.cells import describe_cell
from leaklab.workflow.planning.plan import Plan, PlannedCell

# The bundle's runner imports these, or starts them. They need Python 3.10 and pynvml alone, but
# for the statistics, which are used only where the machine has NumPy.
_CODE = (
    *("*.py", "bundle/*.py", "experiment/*.py", "runner/**/*.py", "store/*.py", "verdict/**/*.py"),
    *("environments/__init__.py", "environments/cache.py", "environments/copies.py"),
    *("environments/patches.py", "runner/scan/*.[ch]"),
    *("probe/*.py", "probe/commands/*.*", "probe/objects/*.py", "probe/script/*.py"),
)
_FIRST_LINE = b"#!/usr/bin/env python3\n"
# The probe and the watchdog are started as files, so nothing runs from inside the archive.
_MAIN = """\
import os, sys, tempfile, zipfile

if sys.version_info < (3, 10):
    sys.stderr.write("Start this with Python 3.10 or later; --python can name an older one.\\n")
    sys.exit(2)
with tempfile.TemporaryDirectory(prefix="leaklab-") as folder:
    with zipfile.ZipFile(sys.path[0]) as archive:
        for member in archive.infolist():
            os.chmod(archive.extract(member, folder), member.external_attr >> 16 & 0o700 | 0o600)
    sys.path[0] = folder
    from leaklab.bundle.runner import main

    sys.exit(main(folder))
"""


def export(plan: Plan, path: Path, python_version: str | None, piece_bytes: int) -> list[Path]:
    """Write the bundle and return its pieces. Packages are carried only for a known Python."""
    cells = [cell for cell in plan.cells if cell.runs]
    if not cells:
        reasons = "".join(f"{cell.folder.name}: {cell.not_run}\n" for cell in plan.cells)
        raise InputError(f"{reasons}That leaves nothing to bundle. Choose other cases or targets.")
    if path.exists() and not _is_a_bundle(path):
        raise InputError(f"{path}: is no bundle, and would be lost. Choose another --output.")
    stale = list(itertools.takewhile(Path.exists, names_beside(path)))
    pins = [_pins(cell, packed=bool(python_version)) for cell in cells]
    wanted = [one for of_cell in pins for one in of_cell.values() if one]
    packed = pack(wanted, python_version or "", path, piece_bytes)
    entries = [
        _entry(cell, plan, python_version, {name: packed.get(one, {}) for name, one in own.items()})
        for cell, own in zip(cells, pins, strict=True)
    ]
    package, nvml = Path(leaklab.__file__).parent, find_spec("pynvml")
    assert nvml and nvml.origin
    files = {"pynvml.py": Path(nvml.origin)}
    for module in (path for pattern in _CODE for path in package.glob(pattern)):
        files[str(module.relative_to(package.parent))] = module
    for case in (cell.folder for cell in cells):
        files |= {f"{CASES}/{case.name}/{file.relative_to(case.path)}": file for file in case.files}
    content = io.BytesIO(_FIRST_LINE)
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr("__main__.py", _MAIN)
        archive.writestr(MANIFEST, json.dumps(entries))
        with archive.open(EXPERIMENTS, "w") as stream:
            experiments = (cell.runs[0].spec.request.experiment for cell in cells)
            _Pickler(stream, 4).dump(
                dict(zip((e["place"] for e in entries), experiments, strict=True))
            )
        for name, file in files.items():
            archive.write(file, name)
    write_atomically(path, content.getvalue())
    written = [path.with_name(name) for pieces in packed.values() for name in pieces]
    for piece in stale[len(written) :]:
        piece.unlink()
    return written


def _pins(cell: PlannedCell, *, packed: bool) -> dict[str, Pins]:
    """For each environment that the other machine's Python may stand in for."""
    case = cell.folder.case
    used = [
        case.environment_of(run.spec.arm)
        for run in cell.runs
        if not run.spec.request.arm.skip_reason
    ]
    carries = {name: case.environments[name].carry for name in used}
    return {
        name: pins_of(cell.folder, name)
        for name, carry in carries.items()
        if carry is not None and (packed or not carry)
    }


def _entry(
    planned: PlannedCell, plan: Plan, python_version: str | None, carried: Mapping[str, Pieces]
) -> Any:
    case, cell = planned.folder.case, describe_cell(planned, plan.settings, bundled=True)
    if any(carried.values()):
        command = f"{cell.command} --python-version {python_version}"
        cell = cell.model_copy(update={"command": command})
    return to_jsonable_python(
        {
            "place": planned.path.relative_to(plan.layout.root),
            "cell": cell,
            "python_version": python_version,
            "carried": carried,
            "environments": {arm: case.environment_of(arm) for arm in case.arms},
            "files": {run.spec.name.rpartition(".")[0]: run.path.name for run in planned.runs},
        }
    )


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """The other machine has no pydantic, so a part of a case file travels as its attributes."""
        return (
            (SimpleNamespace, (), vars(value)) if isinstance(value, BaseModel) else NotImplemented
        )


def _is_a_bundle(path: Path) -> bool:
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return False
    with zipfile.ZipFile(path) as archive:
        return MANIFEST in archive.namelist()
