"""Render stored results again, merge several, or compare two, without measuring."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leaklab.report.layout import Layout
    from leaklab.report.store import StoredCell


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results",
        nargs="*",
        type=Path,
        metavar="RESULTS",
        help="a report's folder, or a folder below its results/ (default: the output). "
        "Two that ran the same case are compared",
    )
    parser.add_argument(
        "--output", metavar="FOLDER", help="where the report goes (default: reports/latest)"
    )


def execute(arguments: argparse.Namespace) -> int:
    from leaklab.report.layout import Layout
    from leaklab.report.store import cells_in
    from leaklab.workflow.calls import alone_in
    from leaklab.workflow.settings import load_settings

    settings = load_settings({"output": arguments.output} if arguments.output else {})
    layout = Layout(Path(settings.output).expanduser())
    layout.require_usable()
    places: list[Path] = arguments.results or [layout.root]
    reports = [cells_in(place) for place in places]
    with alone_in(layout):
        return _report(layout, places, reports)


def _report(layout: "Layout", places: list[Path], reports: "list[list[StoredCell]]") -> int:
    from leaklab.cli.outcome import show_changes, show_outcome
    from leaklab.report.changes import compare, overlap, write_changes
    from leaklab.report.render import render
    from leaklab.report.store import ConflictError, copy_into, merged

    compared = len(reports) == 2 and overlap(*reports)
    if compared:
        changes = compare(*reports)
        write_changes(layout, changes, [place.resolve().name for place in places])
        show_changes(changes, layout)
    try:
        cells = merged(reports)
        copy_into(layout, cells)
    except ConflictError:
        if compared:
            return 0
        raise
    render(layout, [(stored.cell.case, stored.folder) for stored in cells])
    return show_outcome(layout)
