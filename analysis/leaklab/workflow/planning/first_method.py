"""Find the runs of measuring method 1 that are still the runs of today's case.

Their names hold a hash of leaklab's source, which cannot be worked out again. So they are matched
by what cell.json and their records say of the case.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from leaklab.environments.lockfile import Lock
from leaklab.experiment.cases.model import Case
from leaklab.runner.cases import CaseExperiment, CaseRun
from leaklab.runner.request import RunKey
from leaklab.store.definitions import public_definition
from leaklab.store.layout import CELL_FILE
from leaklab.store.reading import DamagedError, read_record, read_stored
from leaklab.store.runs import RunRecord
from leaklab.store.store import Cell
from leaklab.verdict.behaviour import is_of_an_unknown_type

# Method 1 did not test its counters, and these can put another allocator under them.
_ALLOCATOR_VARIABLES = ("LD_PRELOAD", "PYTHONMALLOC")


def runs_of_method_1(folder: Path, specs: Sequence[CaseRun]) -> dict[str, Path]:
    """Return those runs by the names that they have today. Baselines come first in `specs`."""
    try:
        cell = read_stored(folder / CELL_FILE, Cell)
    except DamagedError:
        return {}
    names = {spec.name for spec in specs}
    unknown = [name for name in cell.runs if name.rpartition("-")[0] not in names]
    stored = {tuple(name.split(".")[:2]): folder / name for name in unknown}
    found: dict[str, Path] = {}
    if not stored:
        return found
    source = specs[0].source
    try:
        then, now = (
            _names(source, one) for one in (cell.definition, public_definition(source.folder.case))
        )
    except KeyError:  # the stored case lacks the scale or the target
        return found
    for spec in specs:
        key = spec.request.key
        path = stored.get((key.arm, str(key.repeat)))
        if path and then.get(key) == now[key] and found.keys() >= {*spec.baseline_names}:
            with suppress(DamagedError):
                if _is_a_run_of(spec, read_record(path)):
                    found[spec.name] = path
    return found


def _names(source: CaseExperiment, case: Case) -> dict[RunKey, str]:
    """Return the names that the runs would have with this definition and today's environments."""
    locks = {arm: source.environments.get(arm, Path()) for arm in case.arms}
    other = replace(source, folder=replace(source.folder, case=case), environments=locks)
    return {run.request.key: run.name for run in other.runs()}


def _is_a_run_of(spec: CaseRun, record: RunRecord) -> bool:
    return (
        record.method == 1
        and isinstance(spec.environment, Lock)
        and record.packages == spec.environment.packages
        and record.reproduction_sha256 == spec.request.program.sha256
        and record.on_gpu == spec.source.uses_gpu
    )


def needs_method_2(spec: CaseRun, record: RunRecord) -> bool:
    """Tell whether method 2 would measure what this run could not see."""
    is_free_threaded = any(p.name == "python" and p.build.endswith("t") for p in record.packages)
    return record.method == 1 and (
        is_free_threaded
        or any(name in spec.request.arm.variables for name in _ALLOCATOR_VARIABLES)
        or any(map(is_of_an_unknown_type, record.outputs.values()))
    )
