"""Decide which stored results stand, and which get another attempt.

A failure is a result, so Snakemake takes it for done, and its `retries` never apply. A new attempt
has a new name: Snakemake would delete the old result before the one that replaces it is whole.
"""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from leaklab.environments import cache
from leaklab.store.layout import Layout
from leaklab.store.reading import refuse_later_format
from leaklab.store.runs import METHOD, is_final
from leaklab.workflow.locking import work_folder
from leaklab.workflow.planning.first_method import needs_method_2
from leaklab.workflow.planning.plan import Plan, PlannedCell, PlannedRun, attempts_in


def forced_file(layout: Layout) -> Path:
    """Return the file that lists the runs of a forced call until it succeeds, so it can resume."""
    return work_folder(layout) / "forced.json"


def with_retries(plan: Plan, *, force: bool) -> Plan:
    """Return the plan with each run's reusable result, or else its next attempt."""
    forced: set[str] = set()
    with suppress(OSError, ValueError):
        forced = set(json.loads(forced_file(plan.layout).read_bytes()))

    def chosen(run: PlannedRun) -> PlannedRun:
        if not run.attempts:
            return run
        attempts = [p for p in run.attempts if str(p) in forced] if force else run.attempts
        standing = [one for path in attempts if _is_reusable(one := replace(run, path=path))]
        measured = [one for one in standing if not one.is_skipped]
        return (measured or standing or [_with_next_attempt(run)])[-1]

    for cell in plan.cells:
        _refuse_later_formats(cell)
    cells = (replace(cell, runs=tuple(map(chosen, cell.runs))) for cell in plan.cells)
    return replace(plan, cells=tuple(map(_with_comparable_outputs, cells)))


def _with_next_attempt(run: PlannedRun) -> PlannedRun:
    return replace(run, path=run.next_attempt)


def _with_comparable_outputs(cell: PlannedCell) -> PlannedCell:
    """Outputs can be compared only among runs of one method, so the older ones are made again."""
    arms = cell.folder.case.compared_arms
    runs = [run for run in cell.runs if run.spec.arm in arms and not run.spec.skip_reason]
    records = {run.path: run.stored() for run in runs}
    older = {path for path, r in records.items() if r and r.method != METHOD}
    if older == records.keys():
        return cell
    stale = {
        path for path, record in records.items() if path in older and record and record.outputs
    }
    return replace(
        cell, runs=tuple(_with_next_attempt(r) if r.path in stale else r for r in cell.runs)
    )


def _refuse_later_formats(cell: PlannedCell) -> None:
    """Their runs have other names, and would be dropped as replaced."""
    for path in cell.path.glob("*.json"):
        refuse_later_format(path)


def _is_reusable(run: PlannedRun) -> bool:
    record = run.stored()
    if record is None or record.own_interpreter:
        return False
    if not record.was_run:
        return bool(run.spec.skip_reason)
    if needs_method_2(run.spec, record) and not run.spec.skip_reason:
        return False
    return is_final(record.status, record.ready)


def status_file(folder: Path, key: str, *, retry: bool) -> Path:
    """Return the file that says why a cache entry failed, or is empty if it did not."""
    path = attempts_in(folder, f"{key}-*.status").get(key, [folder / f"{key}-1.status"])[-1]
    attempt = int(path.stem.rpartition("-")[2])
    if retry and path.exists() and (path.read_bytes() or not cache.is_cached(folder.name, key)):
        return folder / f"{key}-{attempt + 1}.status"
    return path
