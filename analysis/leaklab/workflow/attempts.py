"""Which stored results stand, and which get another attempt.

A failure is a result, so Snakemake takes it for done, and its `retries` never apply. A new attempt
has a new name: Snakemake would delete the old result before the one that replaces it is whole.
"""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from leaklab.environments import cache
from leaklab.results.layout import CELL_FILE, trace_beside
from leaklab.results.reading import DamagedError, read_stored, refuse_later_format
from leaklab.results.runs import is_final
from leaklab.results.store import Cell
from leaklab.results.traces import TraceRecord
from leaklab.workflow.calls import forced_file
from leaklab.workflow.plan import Plan, PlannedCell, PlannedRun, last_attempts


def with_retries(plan: Plan, *, force: bool) -> Plan:
    forced: set[str] = set()
    with suppress(OSError, ValueError):
        forced = set(json.loads(forced_file(plan.layout).read_bytes()))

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
        return bool(run.spec.skip_reason)
    return is_final(record.status, record.ready)


def drop_damaged(plan: Plan) -> None:
    """Snakemake takes any file that exists for done."""
    files: dict[Path, type] = {cell.path / CELL_FILE: Cell for cell in plan.cells}
    files |= {trace_beside(run.path): TraceRecord for run in plan.runs}
    for path in filter(Path.exists, files):
        try:
            read_stored(path, files[path])
        except DamagedError:
            path.unlink()


def status_file(folder: Path, key: str, *, retry: bool) -> Path:
    """Of a cache entry, in a folder named as its section. It is empty unless the entry failed."""
    attempt = last_attempts(folder, f"{key}-*.status").get(key, 1)
    path = folder / f"{key}-{attempt}.status"
    if retry and path.exists() and (path.read_bytes() or not cache.is_cached(folder.name, key)):
        return folder / f"{key}-{attempt + 1}.status"
    return path
