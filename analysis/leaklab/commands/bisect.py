"""Which release or commit brought the leak, or fixed it?"""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from leaklab.commands import options
from leaklab.errors import InputError
from leaklab.flags import Once, add_flags

if TYPE_CHECKING:
    from leaklab.bisection.model import Range
    from leaklab.bisection.result import Bisection
    from leaklab.environments.installers.settings import IndexSettings

BAR_WIDTH = 16
_SOURCES = {
    "--package NAME": "a package's published releases",
    "--repo FOLDER": "the commits of a local git repository",
}
_SWITCHES = {
    "--all": "measure every one, and chart the rates",
    "--pre": "search pre-releases too",
    "--yanked": "search yanked releases too",
    "--force": "measure again what an earlier call has stored",
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `leaklab bisect`."""
    group = parser.add_argument_group("what to search")
    add_flags(group.add_mutually_exclusive_group(required=True), _SOURCES, action=Once)
    first, last = "the earlier version or commit", "the later one (default: the latest, or HEAD)"
    add_flags(group, {"--from V": first}, action=Once, dest="first", required=True)
    add_flags(group, {"--to V": last, **_SWITCHES}, action=Once, dest="last")
    options.add_reproduction(parser)
    options.add_question(parser)
    options.add_outputs(parser, with_samples=False)


def execute(arguments: argparse.Namespace) -> int:
    """Search the range, and show the result."""
    from leaklab.bisection.run import bisect
    from leaklab.bisection.showing import bisection_comment, bisection_page
    from leaklab.bisection.storing import folder_for
    from leaklab.commands.output.files import (
        errors_as_json,
        output_files,
        paths_named,
        protect_used_files,
        show_log,
        write_output,
    )
    from leaklab.commands.output.progress import display
    from leaklab.environments import cache
    from leaklab.environments.on_demand import python_for

    with errors_as_json(arguments), cache.in_use():
        script, shown = options.script_from(arguments), display()
        files = output_files(arguments, [*script.files, *paths_named(script.texts)])
        if (both := script.arm_specs["with"]).conda or both.patches:
            raise InputError("--with: bisect takes no patch, and no package from conda. Use pip's.")
        python = python_for(script.spec_of("check").python, shown.say)
        span = _range(arguments, python, both.options.indexes)
        folder = folder_for(script, python, shown.say)  # which opens earlier reports
        every, fresh = arguments.all, arguments.force
        with protect_used_files(files):
            result = bisect(script, span, python, folder, shown, every=every, fresh=fresh)
    for index in result.failed_ends:
        show_log(result.label(index), result.measurements[index].log)
    try:
        for kind, path in files.items():
            text = bisection_page(result) if kind == "html" else bisection_comment(result)
            write_output(path, text, "Report")
    finally:  # a file that cannot be written must not cost the answer
        if arguments.json:
            print(json.dumps(result.as_json()))
        else:
            _print_rows(result)
            print(f"\n{result.headline}: {result.reason}")
    return result.exit_code


def _range(arguments: argparse.Namespace, python: Path, indexes: "IndexSettings") -> "Range":
    from leaklab.bisection.ranges import commits, releases
    from leaklab.environments.installers.index import Indexes

    name, ends = arguments.package, (arguments.first, arguments.last)
    if name is None or name.startswith((".", "/", "~")):
        return commits(Path(name or arguments.repo).expanduser(), *ends)
    pre, yanked = arguments.pre, arguments.yanked
    return releases(name, *ends, python, Indexes(indexes), pre=pre, yanked=yanked)


def _print_rows(result: "Bisection") -> None:
    from leaklab.bisection.showing import rows_of
    from leaklab.commands.output.terminal import print_table

    rows = rows_of(result)
    sizes = [row.size.value if row.size else 0 for row in rows]
    block = "█" if sys.stdout.encoding.lower().startswith("utf") else "#"
    bars = (block * max(round(BAR_WIDTH * size / (max(sizes) or 1)), size > 0) for size in sizes)
    print_table(
        [result.span.kind, "rate" if result.metric.kind == "growth" else "level", "result"],
        [[row.point.name, bar, row.result] for row, bar in zip(rows, bars, strict=True)],
    )
