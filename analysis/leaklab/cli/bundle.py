"""Pack cases into one file that measures them on a machine with no network."""

import argparse
import shlex
from pathlib import Path

from leaklab.bundle import DEFAULT_BUNDLE
from leaklab.cli.run import add_choices, chosen


def configure(parser: argparse.ArgumentParser) -> None:
    add_choices(parser)
    parser.add_argument(
        "--output", default=DEFAULT_BUNDLE, metavar="FILE", help=f"default: {DEFAULT_BUNDLE}"
    )


def execute(arguments: argparse.Namespace) -> int:
    from leaklab.bundle.export import export
    from leaklab.units import amount, counted
    from leaklab.workflow.plan import plan_for_elsewhere
    from leaklab.workflow.settings import load_settings

    plan = plan_for_elsewhere(load_settings(chosen(arguments)))
    path = Path(arguments.output).expanduser()
    cells = export(plan, path)
    for cell in plan.cells:
        what = counted(len(cell.runs), "run") if cell in cells else f"left out. {cell.not_run}"
        print(f"{cell.folder.name} {cell.target}: {what}")
    print(f"Wrote {path} ({amount(path.stat().st_size)}). On the other machine, run:")
    print(f"  python3 {shlex.quote(path.name)}")
    return 0
