"""Does this recorded curve show a leak? With two, did the fix work?"""

import argparse
from pathlib import Path

from leaklab.commands import options


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        metavar="FILE",
        help="a table, a log, or the output of mprof, psrecord or Prometheus",
    )
    add("after", nargs="?", metavar="AFTER_FILE", help="the same from after the fix")
    add = parser.add_argument_group("where the file leaves it open").add_argument
    add("--match", metavar="PATTERN", help="a log's lines, with the size in a group")
    add("--column", metavar="NAME", help="the column, or the series, with the memory")
    add("--unit", metavar="UNIT", help="the unit of its sizes, such as MiB")
    add(
        "--restarts",
        action=argparse.BooleanOptionalAction,
        help="whether a fall back to the start is a restart, and not a collection",
    )
    options.add_outputs(parser)


def execute(arguments: argparse.Namespace) -> int:
    from leaklab.commands.output.files import errors_as_json, output_files
    from leaklab.commands.output.script import show
    from leaklab.curves.judging import judge_files
    from leaklab.curves.model import Reading

    paths = [
        Path(name).expanduser() for name in (arguments.file, arguments.after) if name is not None
    ]
    reading = Reading(arguments.match, arguments.column, arguments.unit, arguments.restarts)
    with errors_as_json(arguments):
        files = output_files(arguments, paths)
        result = judge_files(paths, reading)
    return show(arguments, result, files, with_curves=True)
