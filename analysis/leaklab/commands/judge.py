"""Does this recorded curve show a leak? With two, did the fix work?"""

import argparse
from pathlib import Path

from leaklab.commands import options


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `leaklab judge`."""
    kinds = "a table, a log, or the output of mprof, psrecord or Prometheus"
    add = parser.add_argument
    add("file", metavar="FILE", help=kinds)
    add("after", nargs="?", metavar="AFTER_FILE", help="the same from after the fix")
    add = parser.add_argument_group("where the file leaves it open").add_argument
    add("--match", metavar="PATTERN", help="a log's lines, with the size in a group")
    add("--column", metavar="NAME", help="the column, or the series, with the memory")
    add("--unit", metavar="UNIT", help="the unit of its sizes, such as MiB")
    falls = "whether a fall back to the start is a restart, and not a collection"
    add("--restarts", action=argparse.BooleanOptionalAction, help=falls)
    options.add_outputs(parser)


def execute(arguments: argparse.Namespace) -> int:
    """Judge the files, and show the verdict."""
    from leaklab.commands.output.files import errors_as_json, output_files
    from leaklab.commands.output.script import show
    from leaklab.curves.judging import judge_files
    from leaklab.curves.model import ReadOptions

    names = (arguments.file, arguments.after)
    paths = [Path(name).expanduser() for name in names if name is not None]
    reading = ReadOptions(arguments.match, arguments.column, arguments.unit, arguments.restarts)
    with errors_as_json(arguments):
        files = output_files(arguments, paths)
        result = judge_files(paths, reading)
    return show(arguments, result, files, with_curves=True)
