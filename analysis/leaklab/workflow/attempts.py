"""Which stored runs stand, and which get another attempt.

A new attempt has a new name, so a result stays until the one that replaces it is whole.
"""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from leaklab.measure.samples import is_final
from leaklab.report.layout import CELL_FILE, trace_beside
from leaklab.report.records import (
    Cell,
    DamagedError,
    TraceRecord,
    read_stored,
    refuse_later_format,
)
from leaklab.workflow.plan import Plan, PlannedCell, PlannedRun


def with_retries(plan: Plan, *, force: bool = False, forced: Collection[str] = ()) -> Plan:
    """`forced` has the runs that an unfinished forced call was to make."""

    def retried(run: PlannedRun) -> PlannedRun:
        stale = force and str(run.path) not in forced
        if run.path.exists() and (stale or not _stands(run)):
            return replace(run, attempt=run.attempt + 1)
        return run

    for cell in plan.cells:
        _refuse_later_formats(cell)
    cells = (replace(cell, runs=tuple(map(retried, cell.runs))) for cell in plan.cells)
    return replace(plan, cells=tuple(cells))


def _refuse_later_formats(cell: PlannedCell) -> None:
    """Their runs have other names, and would be dropped as replaced."""
    for path in cell.path.glob("*.json"):
        refuse_later_format(path)


def _stands(run: PlannedRun) -> bool:
    record = run.stored()
    if record is None or record.own_interpreter:
        return False
    if not record.was_run:
        return bool(run.spec.obstacle)
    return is_final(record.status, record.ready)


def drop_damaged(plan: Plan) -> None:
    """Snakemake takes any file that exists for done."""
    damaged = [cell.path / CELL_FILE for cell in plan.cells]
    damaged = [path for path in damaged if not _is_whole(path, Cell)]
    traces = filter(Path.exists, (trace_beside(run.path) for run in plan.runs))
    damaged += [path for path in traces if not _is_whole(path, TraceRecord)]
    for path in [*plan.layout.stamps(), *damaged] if damaged else ():
        path.unlink(missing_ok=True)


def _is_whole(path: Path, model: type[Cell | TraceRecord]) -> bool:
    try:
        read_stored(path, model)
    except DamagedError:
        return False
    return True
