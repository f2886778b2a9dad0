"""Find the runs of measuring method 1 that are still the runs of today's case.

Their names hold a hash of leaklab's source, which cannot be worked out again. So they are matched
by what cell.json and their records say of the case.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from leaklab.cases.model import Case
from leaklab.engine.spec import RunSpec
from leaklab.environments.lockfile import Lock
from leaklab.results.definitions import public_definition
from leaklab.results.layout import CELL_FILE
from leaklab.results.reading import DamagedError, read_record, read_stored
from leaklab.results.runs import RunRecord
from leaklab.results.store import Cell
from leaklab.verdict.behaviour import is_of_an_unknown_type

# Method 1 did not test its counters, and these can put another allocator under them.
_ALLOCATOR_VARIABLES = ("LD_PRELOAD", "PYTHONMALLOC")


def runs_of_method_1(folder: Path, specs: Sequence[RunSpec]) -> dict[str, Path]:
    """By the name that each has today. A run comes after those that are its baselines."""
    try:
        cell = read_stored(folder / CELL_FILE, Cell)
    except DamagedError:
        return {}
    names = {spec.name for spec in specs}
    unknown = [name for name in cell.runs if name.rpartition("-")[0] not in names]
    stored = {tuple(name.split(".")[:2]): folder / name for name in unknown}
    case = public_definition(specs[0].folder.case) if stored else None
    found: dict[str, Path] = {}
    for spec in specs:
        path = stored.get((spec.arm, str(spec.repeat)))
        if case and path and all(name in found for name in spec.baselines):
            with suppress(DamagedError, KeyError):  # the stored case may lack the scale or target
                is_same = _fingerprint(spec, cell.definition) == _fingerprint(spec, case)
                if is_same and _is_a_run_of(spec, read_record(path)):
                    found[spec.name] = path
    return found


def _fingerprint(spec: RunSpec, case: Case) -> str:
    return replace(spec, folder=replace(spec.folder, case=case)).fingerprint


def _is_a_run_of(spec: RunSpec, record: RunRecord) -> bool:
    return (
        record.method == 1
        and isinstance(spec.environment, Lock)
        and record.packages == spec.environment.packages
        and record.reproduction_sha256 == spec.folder.files_sha256
        and record.on_gpu == spec.uses_gpu
    )


def lacks_something(spec: RunSpec, record: RunRecord) -> bool:
    """Whether method 2 would measure what this run could not see."""
    is_free_threaded = any(p.name == "python" and p.build.endswith("t") for p in record.packages)
    return record.method == 1 and (
        is_free_threaded
        or any(name in spec.variables for name in _ALLOCATOR_VARIABLES)
        or any(map(is_of_an_unknown_type, record.outputs.values()))
    )
