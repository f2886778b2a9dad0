"""Render stored results again, merge several, or compare two, without measuring."""

import argparse
import itertools
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from leaklab.errors import InputError
from leaklab.flags import add_flags

if TYPE_CHECKING:
    from leaklab.store.layout import Layout
    from leaklab.store.store import StoredCell


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `leaklab report`."""
    results = "a report's folder, a folder below its results/, or a bundle's .zip"
    results += " (default: the output). Two that ran the same case are compared"
    parser.add_argument("results", nargs="*", type=Path, metavar="RESULTS", help=results)
    add_flags(parser, {"--output FOLDER": "where the report goes (default: reports/latest)"})
    dates = "reports of other dates, from which each case's page shows its figures over time"
    add_flags(parser, {"--history RESULTS": dates}, nargs="+", action="extend", type=Path)


def execute(arguments: argparse.Namespace) -> int:
    """Read the results, and write the report or the comparison."""
    from leaklab.workflow.locking import output_lock
    from leaklab.workflow.settings import load_settings

    settings = load_settings({"output": arguments.output} if arguments.output else {})
    layout = settings.layout
    layout.require_usable()
    places: list[Path] = arguments.results or [layout.root]
    with tempfile.TemporaryDirectory(prefix="leaklab-") as scratch:
        named = enumerate([*places, *(arguments.history or ())])
        reports = [_cells(place, Path(scratch, str(i))) for i, place in named]
        with output_lock(layout):
            return _report(layout, places, reports[: len(places)], reports[len(places) :])


def _cells(place: Path, scratch: Path) -> "list[StoredCell]":
    from leaklab.bundle.results import unpack
    from leaklab.store.layout import CELL_FILE
    from leaklab.store.store import cells_in

    if place.suffix.lower() != ".zip" or not place.is_file():
        return cells_in(place)
    unpack(place, scratch)
    if not any(scratch.rglob(CELL_FILE)):
        raise InputError(f"{place}: has no finished case. Start the bundle again; it resumes.")
    return cells_in(scratch, only_finished=True)


def _report(
    layout: "Layout",
    places: list[Path],
    reports: "list[list[StoredCell]]",
    earlier: "list[list[StoredCell]]",
) -> int:
    from leaklab.commands.output.report import show_changes, show_outcome
    from leaklab.report.changes import compare, overlap
    from leaklab.report.changes_page import write_changes
    from leaklab.report.history import write_history
    from leaklab.report.render import render
    from leaklab.store.store import ConflictError, copy_into, merged
    from leaklab.tables.aggregate import write_tables
    from leaklab.tables.findings import JudgedCell
    from leaklab.tables.judging import judge_cell
    from leaklab.tables.outcomes import read_summary
    from leaklab.workers import workers_for

    def with_samples(stored: "StoredCell") -> JudgedCell:
        runs = stored.read_runs()
        return JudgedCell.with_samples(stored, judge_cell(stored, runs), runs)

    compared = len(reports) == 2 and overlap(*reports)
    if compared:
        changes = compare(*(map(with_samples, report) for report in reports))
        write_changes(layout, changes, [place.resolve().name for place in places])
        show_changes(changes, layout)
    try:
        cells = merged(reports)
        copy_into(layout, cells)
    except ConflictError:
        if compared:
            return 0
        raise
    with workers_for(len(cells)) as workers:
        judged = (
            [*map(JudgedCell, one, workers.map(judge_cell, one))] for one in (cells, *earlier)
        )
        current = next(judged)
        write_tables(layout, current)
        if earlier:
            write_history(layout, itertools.chain(judged, [current]))
    render(layout)
    return show_outcome(read_summary(layout), layout)
