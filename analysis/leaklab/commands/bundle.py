"""Pack cases into one file that measures them on a machine with no network."""

import argparse
import re
import shlex
import sys
from pathlib import Path

from leaklab.bundle import DEFAULT_BUNDLE
from leaklab.commands.run import add_choices, chosen
from leaklab.errors import InputError
from leaklab.flags import add_flags, parse_flag

DEFAULT_PIECE_SIZE, LEAST_PIECE_BYTES = "32MiB", 2**16
_FLAGS = {
    "--output FILE": f"the bundle to write (default: {DEFAULT_BUNDLE})",
    "--python-version X.Y": "the other machine's, for which the cases' packages are then packed",
    "--piece-size SIZE": f"the largest file of those packages (default: {DEFAULT_PIECE_SIZE})",
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `leaklab bundle`."""
    add_choices(parser)
    add_flags(parser, _FLAGS)
    parser.set_defaults(output=DEFAULT_BUNDLE, piece_size=DEFAULT_PIECE_SIZE)


def execute(arguments: argparse.Namespace) -> int:
    """Write the bundle, and say how to run it."""
    from leaklab.bundle.export import export
    from leaklab.experiment.cases.archive import warnings_of
    from leaklab.experiment.quantities import parse_size
    from leaklab.units import amount, counted
    from leaklab.workflow.planning.plan import plan_for_elsewhere
    from leaklab.workflow.settings import load_settings

    version = arguments.python_version
    piece_bytes = parse_flag("--piece-size", parse_size, arguments.piece_size)
    if piece_bytes < LEAST_PIECE_BYTES:
        raise InputError(f"--piece-size {arguments.piece_size}: give 64KiB or more.")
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
