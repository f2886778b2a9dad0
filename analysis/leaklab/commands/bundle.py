"""Pack cases into one file that measures them on a machine with no network."""

import argparse
import re
import shlex
import sys
from pathlib import Path

from leaklab.bundle import DEFAULT_BUNDLE
from leaklab.commands.run import add_choices, chosen
from leaklab.errors import InputError

DEFAULT_PIECE_SIZE, LEAST_PIECE_BYTES = "32MiB", 2**16


def configure(parser: argparse.ArgumentParser) -> None:
    add_choices(parser)
    parser.add_argument(
        "--output", default=DEFAULT_BUNDLE, metavar="FILE", help=f"default: {DEFAULT_BUNDLE}"
    )
    parser.add_argument(
        "--python-version",
        metavar="X.Y",
        help="the other machine's; the packages that cases carry are then packed for it",
    )
    parser.add_argument(
        "--piece-size",
        default=DEFAULT_PIECE_SIZE,
        metavar="SIZE",
        help=f"the largest file of those packages (default: {DEFAULT_PIECE_SIZE})",
    )


def execute(arguments: argparse.Namespace) -> int:
    from leaklab.bundle.export import export
    from leaklab.experiment.cases.archive import warnings_of
    from leaklab.units import amount, counted
    from leaklab.workflow.plan import plan_for_elsewhere
    from leaklab.workflow.settings import load_settings

    version, piece_bytes = arguments.python_version, _piece_bytes(arguments.piece_size)
    if version is not None and not re.fullmatch(r"3\.[1-9]\d", version):
        raise InputError(f"--python-version {version}: write one like 3.12, from 3.10 on.")
    plan = plan_for_elsewhere(load_settings(chosen(arguments)))
    sys.stderr.write(warnings_of(cell.folder for cell in plan.cells))
    path = Path(arguments.output).expanduser()
    pieces = export(plan, path, version, piece_bytes)
    for cell in plan.cells:
        count = sum(not run.spec.request.arm.skip_reason for run in cell.runs)
        what = counted(count, "run") if cell.runs else f"left out. {cell.not_run}"
        print(f"{cell.folder.name} {cell.target}: {what}")
    for file in (path, *pieces):
        print(f"Wrote {file} ({amount(file.stat().st_size)}).")
    print(f"On the other machine, run:\n  python3 {shlex.quote(path.name)}")
    return 0


def _piece_bytes(text: str) -> int:
    from leaklab.experiment.quantities import parse_size

    try:
        size_bytes: int = parse_size(text)
    except ValueError as error:
        raise InputError(f"--piece-size: {error}.") from None
    if size_bytes < LEAST_PIECE_BYTES:
        raise InputError(f"--piece-size {text}: give 64KiB or more.")
    return size_bytes
