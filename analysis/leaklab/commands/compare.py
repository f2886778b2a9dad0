"""Rank releases, allocators, settings or scripts on growth, memory, peak and time."""

import argparse
import json
from typing import TYPE_CHECKING, get_args

from leaklab.commands import options
from leaklab.errors import InputError
from leaklab.experiment.model import RankedFigure
from leaklab.flags import Once, add_flags

if TYPE_CHECKING:
    from leaklab.ranking.run import RankedScript

DEFAULT_REPEATS, MAX_REPEATS = 5, 100


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `leaklab compare`."""
    group = parser.add_argument_group("what to compare")
    arm = "one arm: all that `verify --after` takes, or `default`. A first word `NAME:` names it"
    add_flags(group, {"--arm SPEC": arm}, action="append", nargs="+", dest="arms")
    releases = {"--releases NAME:FIRST..LAST": "an arm for each release of a package in that range"}
    add_flags(group, releases, action=Once)
    add_flags(group, {"--repo FOLDER": "the git repository whose refs arms name"}, action=Once)
    by = "the figure to sort by (default: peak)"
    group.add_argument("--by", action=Once, choices=get_args(RankedFigure), help=by)
    repeats = {"--repeats N": f"timed runs of each arm (default: {DEFAULT_REPEATS})"}
    add_flags(group, repeats, type=int, default=DEFAULT_REPEATS)
    options.add_reproduction(parser)
    options.add_outputs(parser)


def execute(arguments: argparse.Namespace) -> int:
    """Measure the arms, and show their ranking."""
    from leaklab.commands.output import files as outputs
    from leaklab.commands.output.progress import display
    from leaklab.ranking.arms import named_arms
    from leaklab.ranking.run import rank_script

    with outputs.errors_as_json(arguments):
        if not 2 <= arguments.repeats <= MAX_REPEATS:
            raise InputError(f"--repeats {arguments.repeats}: give 2 to {MAX_REPEATS}.")
        if arguments.every or arguments.match:
            raise InputError("compare runs a program to its end. Leave out --every and --match.")
        arms = named_arms([*(arguments.arms or ()), *_releases(arguments)])
        script = options.script_from(arguments, arms, question="peak")
        files = outputs.output_files(arguments, [*script.files, *outputs.paths_named(script.texts)])
        with outputs.protect_used_files(files):
            result = rank_script(script, arguments.by or "peak", arguments.repeats, display())
    for name, log in result.logs.items():
        outputs.show_log(name, log)
    try:
        for kind, path in files.items():
            outputs.write_output(
                path, _text(kind, result), "Samples" if kind == "csv" else "Report"
            )
    finally:  # a file that cannot be written must not cost the ranking
        _print(result, as_json=arguments.json)
    return result.exit_code


def _releases(arguments: argparse.Namespace) -> list[list[str]]:
    from leaklab.bisection.ranges import releases
    from leaklab.commands.output.progress import display
    from leaklab.environments.installers.index import Indexes
    from leaklab.environments.on_demand import python_for
    from leaklab.ranking.arms import parse_releases
    from leaklab.scripts.arms import parse_arm_spec

    if not arguments.releases:
        return []
    name, first, last = parse_releases(arguments.releases)
    shared = parse_arm_spec("with", arguments.packages or (), None, ())
    python = python_for(shared.python or arguments.python, display().say)
    indexes = Indexes(shared.options.indexes)
    found = releases(name, first, last, python, indexes, flag="--releases")
    return [[str(point.source)] for point in found.points]


def _text(kind: str, result: "RankedScript") -> str:
    from leaklab.ranking.showing import ranking_comment, ranking_page
    from leaklab.store.samples import phase_label, samples_csv
    from leaklab.verdict.model import ArmRuns

    if kind != "csv":
        return ranking_page(result) if kind == "html" else ranking_comment(result)
    arms = ArmRuns.by_name(result.runs).items()
    samples = {phase_label(n): [s for run in arm.runs for s in run.samples] for n, arm in arms}
    return samples_csv(samples, with_arm=True)


def _print(result: "RankedScript", *, as_json: bool) -> None:
    from leaklab.commands.output.terminal import print_table
    from leaklab.ranking.showing import view_of

    if as_json:
        print(json.dumps(result.as_json()))
        return
    view = view_of(result)
    if view.ranked:
        print_table(
            view.headers, [[arm.name, *view.cells(arm)] for arm in view.ranked], wraps=False
        )
        print(f"\n{view.method}")
    print(*view.problems, view.headline, sep="\n")
