"""Keep results in a folder for each case, scale and target, with cell.json and the runs."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import StringConstraints

from leaklab.errors import InputError
from leaklab.experiment.cases.fields import Record, ScaleName, TargetName
from leaklab.experiment.cases.model import Case
from leaklab.files import write_atomically
from leaklab.masking import mask
from leaklab.probe.text import decode_text
from leaklab.store.layout import ATTEMPT_FILE, CELL_FILE, RUN_FILE, Layout, trace_beside
from leaklab.store.reading import DamagedError, read_record, read_run, read_stored
from leaklab.store.runs import Run, RunRecord, why_not_run
from leaklab.store.traces import TraceRecord

MAX_SOURCE_BYTES = 64 * 2**10
FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]
CellKey = tuple[str, str, str]
"""A case, a scale and a target."""


class Cell(Record):
    """All that a page needs beside the runs, so that results open without the case's folder."""

    format: Literal[1] = 1
    case: FileName
    scale: ScaleName
    target: TargetName
    definition: Case
    sources: dict[str, str]
    command: str
    runs: tuple[FileName, ...]
    not_run: str
    newer_release: str | None = None
    """One that was later than the newest arm's when that was locked, and could not be installed."""


class ConflictError(InputError):
    """Two different results would take the same place in a report."""


@dataclass(frozen=True)
class StoredCell:
    folder: Path
    cell: Cell
    records: tuple[RunRecord, ...]
    """In the order of `cell.runs`."""
    traces: Mapping[str, TraceRecord]
    """By arm."""
    later: "StoredCell | None" = None
    """A later attempt that did not replace these runs, as it failed or was not made in full."""

    def read_runs(self) -> list[Run]:
        """Read the samples of all its runs."""
        runs = zip(self.cell.runs, self.records, strict=True)
        return [read_run(self.folder / name, record) for name, record in runs]

    def records_of(self, arm: str) -> list[RunRecord]:
        """Return the records of one arm."""
        return [record for record in self.records if record.arm == arm]

    def why_not_run(self, arm: str) -> str:
        """Return the reason why an arm was not run, or nothing."""
        return why_not_run(self.records_of(arm))

    @property
    def key(self) -> CellKey:
        return self.cell.case, self.cell.scale, self.cell.target

    @property
    def has_run(self) -> bool:
        return any(record.was_run for record in self.records)

    @property
    def compiled_only(self) -> bool:
        return any(record.compiled_only for record in self.records)

    @property
    def rank(self) -> int:
        """Rank it from 3 to 0: executed, only compiled, failed in set-up, or not run."""
        if not self.has_run:
            return 0
        if not any(record.ready for record in self.records):
            return 1
        return 2 if self.compiled_only else 3


def write_cell(folder: Path, cell: Cell, name: str = CELL_FILE) -> None:
    """Write a cell's description into its folder."""
    write_atomically(folder / name, cell.model_dump_json(indent=1) + "\n")


def read_cell(folder: Path) -> StoredCell:
    """Read a cell with its records, and a later attempt if it has one."""
    stored = with_runs(folder, read_stored(folder / CELL_FILE, Cell))
    with suppress(DamagedError):  # there is none, or its runs are being made again
        return replace(stored, later=with_runs(folder, read_stored(folder / ATTEMPT_FILE, Cell)))
    return stored


def with_runs(folder: Path, cell: Cell) -> StoredCell:
    """Read the records and traces that a cell lists."""
    runs = {folder / name: read_record(folder / name) for name in cell.runs}
    records = tuple(runs.values())
    if cell.runs and {record.arm for record in records} != cell.definition.arms.keys():
        raise DamagedError(folder / CELL_FILE, "its runs are not its arms'")
    traces = {
        record.arm: read_stored(trace_beside(path), TraceRecord)
        for path, record in runs.items()
        if trace_beside(path).exists()
    }
    return StoredCell(folder, cell, records, traces)


def cells_in(place: Path, *, only_finished: bool = False) -> list[StoredCell]:
    """Read all cells below a place. One with no cell.json is refused, or else left out."""
    folders = _cell_folders(place)
    unfinished = [folder for folder in folders if not (folder / CELL_FILE).exists()]
    if unfinished and not only_finished:
        raise InputError(
            f"{unfinished[0] / CELL_FILE}: is missing. Restore it, or finish that case with "
            "`leaklab run`. To leave the case out, move its folder away."
        )
    return [read_cell(folder) for folder in folders if folder not in unfinished]


def merged(reports: Sequence[Sequence[StoredCell]]) -> list[StoredCell]:
    """Merge reports. Of two cells for one case, scale and target, the higher rank stays."""
    cells: dict[CellKey, StoredCell] = {}
    for report in reports:
        for stored in report:
            first = cells.setdefault(stored.key, stored)
            if stored.rank > first.rank:
                cells[stored.key] = stored
            elif stored.has_run and stored.records != first.records and stored.rank == first.rank:
                raise ConflictError(
                    f"{first.folder} and {stored.folder} are different results of one case, scale "
                    "and target. Name just those two reports to compare them."
                )
    return sorted(cells.values(), key=lambda stored: stored.key[:2])


def copy_into(layout: Layout, cells: Sequence[StoredCell]) -> None:
    """Give the report its own copy of results that lie elsewhere, and overwrite none."""
    moves = [(stored, layout.cell(*stored.key)) for stored in cells]
    moves = [(stored, to) for stored, to in moves if to.resolve() != stored.folder.resolve()]
    for stored, folder in moves:
        there = read_cell(folder) if (folder / CELL_FILE).exists() else stored
        if there.has_run and there.records != stored.records:
            raise ConflictError(
                f"{folder}: holds other results, which would be lost. Use --output."
            )
    write_atomically(layout.rendered_by_hand, f"{time.time_ns()}\n")
    for stored, folder in moves:
        folder.mkdir(parents=True, exist_ok=True)
        later = stored.later.cell if stored.later else None
        for name in (*stored.cell.runs, *(later.runs if later else ())):
            record = stored.folder / name
            for path in filter(
                Path.exists, (record.with_suffix(".csv"), trace_beside(record), record)
            ):
                write_atomically(folder / path.name, path.read_bytes())
        (folder / ATTEMPT_FILE).unlink(missing_ok=True)
        if later:
            write_cell(folder, later, ATTEMPT_FILE)
        write_cell(folder, stored.cell)


def _cell_folders(place: Path) -> list[Path]:
    root = place.parent if place.is_file() else place
    depths = ("results/*/*/*/", "*/*/*/", "*/*/", "*/", "")
    for depth in depths:
        found = {path.parent for path in root.glob(depth + CELL_FILE)}
        found |= {p.parent for p in root.glob(f"{depth}*.json") if RUN_FILE.fullmatch(p.name)}
        if found and depth == depths[0]:  # one that was not run has no other file
            found |= {path for path in root.glob(depth) if path.name in ("llvm", "cuda")}
        if found:
            return sorted(found)
    raise InputError(f"{place}: holds no results. Name a folder that `leaklab run` wrote.")


def source_text(path: Path) -> str:
    """Return a script as a page shows it, masked and cut to size."""
    raw = path.read_bytes()
    text = decode_text(raw[:MAX_SOURCE_BYTES], errors="replace").replace("\r\n", "\n")
    return mask(text, is_source=True) + ("\n# (cut short)\n" if len(raw) > MAX_SOURCE_BYTES else "")
