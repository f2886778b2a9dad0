"""Render stored results again, or merge several, without measuring."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results",
        nargs="*",
        type=Path,
        metavar="RESULTS",
        help="a report's folder, or a folder below its results/ (default: the output)",
    )
    parser.add_argument(
        "--output", metavar="FOLDER", help="where the report goes (default: reports/latest)"
    )


def execute(arguments: argparse.Namespace) -> int:
    from leaklab.cli.outcome import show_outcome
    from leaklab.report.layout import Layout
    from leaklab.report.render import render
    from leaklab.report.store import copy_into, find_cells
    from leaklab.workflow.settings import load_settings

    settings = load_settings({"output": arguments.output} if arguments.output else {})
    layout = Layout(Path(settings.output).expanduser())
    layout.require_usable()
    cells = find_cells(arguments.results or [layout.root])
    copy_into(layout, cells)
    render(layout, cells)
    return show_outcome(layout)
