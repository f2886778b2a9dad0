"""Decide what a cell shows after a call. A finished run is replaced only by a finished run."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from leaklab.files import hash_value
from leaklab.store.layout import ATTEMPT_FILE, CELL_FILE, RUN_FILE, Layout, trace_beside
from leaklab.store.reading import DamagedError, read_record, read_stored
from leaklab.store.runs import RunRecord
from leaklab.store.store import Cell, StoredCell, copy_into, read_cell, with_runs, write_cell
from leaklab.store.traces import TraceRecord
from leaklab.workflow.locking import show

if TYPE_CHECKING:  # it would have every job import NumPy
    from leaklab.workflow.planning.plan import PlannedCell, PlannedRun


def damaged_files(planned: PlannedCell) -> list[Path]:
    """List a damaged cell.json and traces, which Snakemake would take for done."""
    files: dict[Path, type] = {planned.path / CELL_FILE: Cell}
    files |= {trace_beside(run.path): TraceRecord for run in planned.runs}
    damaged = []
    for path in filter(Path.exists, files):
        try:
            read_stored(path, files[path])
        except DamagedError:
            damaged.append(path)
    return damaged


def copy_if_finished(path: Path, copy: Path) -> None:
    """Keep a finished run under another name, before a forced job writes over it."""
    for suffix in (".csv", ".json") if _finished(path) else ():
        shutil.copy(path.with_suffix(suffix), copy.with_suffix(suffix))


def store_cell(planned: PlannedCell, attempt: Cell, layout: Layout) -> None:
    """Write cell.json. Where that cannot be the `attempt`, the attempt is written beside it."""
    for path in damaged_files(planned):
        path.replace(path.with_name(f"{path.name}.damaged"))
    previous = None
    with suppress(DamagedError):
        previous = replace(read_cell(planned.path), later=None)
    names = tuple(_run_to_show(run).name for run in planned.runs)
    shown = with_runs(planned.path, attempt.model_copy(update={"runs": names}))
    if previous and _would_lose_a_verdict(previous, shown):
        shown = previous
    elif previous and _is_another_experiment(previous, planned):
        _copy_to_replaced(previous, layout)
    if shown.cell == attempt:
        (planned.path / ATTEMPT_FILE).unlink(missing_ok=True)
    else:
        write_cell(planned.path, attempt, ATTEMPT_FILE)
    write_cell(planned.path, shown.cell)
    _drop_replaced(planned, {*shown.cell.runs, *attempt.runs})


def _finished(path: Path) -> RunRecord | None:
    with suppress(DamagedError):
        if (record := read_record(path)).status == "finished":
            return record
    return None


def _run_to_show(run: PlannedRun) -> Path:
    """The last attempt that finished. An interpreter of the user's may have changed since.

    The next attempt exists only as the work of `copy_if_finished`.
    """
    for path in (run.path, run.next_attempt, *reversed(run.attempts)):
        if (record := _finished(path)) and (path == run.path or not record.own_interpreter):
            return path
    return run.path


def _would_lose_a_verdict(previous: StoredCell, new: StoredCell) -> bool:
    from leaklab.tables.judging import judge_cell  # a job that only measures needs no NumPy

    def decided(stored: StoredCell) -> set[str]:
        pairs = judge_cell(stored).comparisons.items()
        return {name for name, pair in pairs if pair.verdict not in ("error", "not-run")}

    is_whole = new.records and all(record.status == "finished" for record in new.records)
    if previous.cell.runs == new.cell.runs or (is_whole and not new.compiled_only):
        return False
    if not (had := decided(previous)):
        return False
    if new.compiled_only and not previous.compiled_only:
        return True
    has = decided(new)
    return not has or bool(had & new.cell.definition.comparisons.keys() - has)


def _is_another_experiment(previous: StoredCell, planned: PlannedCell) -> bool:
    """It has a finished run of something that is no longer asked for, as after an edit."""
    same = {path.name for run in planned.runs for path in run.attempts}
    asked = {(run.spec.arm, run.spec.request.repeat) for run in planned.runs}
    return any(
        record.status == "finished"
        and name not in same
        and ((record.arm, record.repeat) in asked or record.repeat == 1)
        for name, record in zip(previous.cell.runs, previous.records, strict=True)
    )


def _copy_to_replaced(previous: StoredCell, layout: Layout) -> None:
    """Another folder may have the same name, so nothing shows that these are out of date."""
    day = max(record.started for record in previous.records if record.was_run)[:10]
    folder = layout.replaced / f"{day}-{hash_value([*map(repr, previous.records)])[:8]}"
    copy_into(Layout(folder), [previous])
    cell = previous.cell
    show(f"{cell.case} {cell.target}: the results that these replace are in {folder}")


def _drop_replaced(planned: PlannedCell, listed: Iterable[str]) -> None:
    """Repeats beyond the planned ones stay, for when they are asked for again."""
    successors = {(run.spec.arm, str(run.spec.request.repeat)): run.path for run in planned.runs}
    found = (RUN_FILE.fullmatch(path.name) for path in planned.path.iterdir())
    others = {(run["arm"], run["repeat"], f"{run['stem']}.json") for run in found if run}
    for arm, repeat, name in others:
        path, successor = planned.path / name, successors.get((arm, repeat))
        if successor and name not in listed and _may_replace(_finished(successor), path):
            for part in (path, path.with_suffix(".csv"), trace_beside(path)):
                part.unlink(missing_ok=True)


def _may_replace(new: RunRecord | None, path: Path) -> bool:
    try:
        old = read_record(path)
    except DamagedError:
        return new is not None
    if old.status != "finished":
        return True
    is_as_real = new is not None and new.compiled_only <= old.compiled_only
    return bool(is_as_real and new and new.own_interpreter <= old.own_interpreter)
