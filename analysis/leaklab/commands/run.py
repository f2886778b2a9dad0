"""Measure cases before and after their fixes, and write the report."""

import argparse

from leaklab.errors import InputError
from leaklab.flags import add_flags, parse_arm_paths

MAX_DEFAULT_CORES = 4
DEFAULT_SLURM_JOBS = 50
_CHOICES = {
    "--scale SCALE": "quick (the default) or faithful",
    "--repeats N": "runs of each arm (default: the case's own number)",
}
_SWITCHES = {
    "--slurm": "submit each run to SLURM; --cores is then the number of jobs",
    "--explain": "also trace where the arms that leak allocate",
    "--force": "measure again, even where nothing has changed",
    "--audit": "measure again, and fail on an unexpected verdict",
}


def add_choices(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that choose runs."""
    cases = "a name, tag or folder, or all (default: those tagged default)"
    parser.add_argument("cases", nargs="*", metavar="CASE", help=cases)
    target = {"--target TARGET": "llvm (or cpu) or cuda (default: all)"}
    add_flags(parser, target, action="append", dest="targets")
    add_flags(parser, {"--arm NAME": "run only this arm"}, action="append", dest="arms")
    comparison = {"--comparison NAME": "run only the arms of this comparison"}
    add_flags(parser, comparison, action="append", dest="comparisons")
    add_flags(parser, _CHOICES)
    extra = {"--extra NAME": "also run what a case leaves off under this name"}
    add_flags(parser, extra, action="append", dest="extras")


def chosen(arguments: argparse.Namespace) -> dict[str, object]:
    """Return the settings that the arguments of `add_choices` give."""
    names = ("cases", "targets", "arms", "comparisons", "scale", "repeats", "extras")
    return {name: value for name in names if (value := getattr(arguments, name))}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `leaklab run`."""
    add_choices(parser)
    add_flags(parser, {"--output FOLDER": "where the report goes (default: reports/latest)"})
    python = "run this arm in your own interpreter, in place of its locked environment"
    add_flags(parser, {"--python ARM=PATH": python}, action="append")
    add_flags(parser, {"--cores N": f"runs at once (default: up to {MAX_DEFAULT_CORES})"}, type=int)
    add_flags(parser, _SWITCHES)


def execute(arguments: argparse.Namespace) -> int:
    """Run the workflow, and print its verdicts or its audit."""
    from leaklab.commands.output.report import show_audit, show_outcome
    from leaklab.runner.counters.host import require_linux, usable_cores
    from leaklab.tables.outcomes import read_summary, restricted
    from leaklab.workflow.launch import run_workflow
    from leaklab.workflow.settings import load_settings

    require_linux()
    if arguments.cores is not None and arguments.cores < 1:
        raise InputError(f"--cores {arguments.cores}: give 1 or more.")
    pythons = parse_arm_paths(arguments.python or ())
    flags = {"output": arguments.output, "python": pythons, "explain": arguments.explain}
    settings = load_settings(chosen(arguments) | {k: value for k, value in flags.items() if value})
    if arguments.audit and settings.python:
        raise InputError("An audit measures the locked environments. Remove the setting python.")
    force = arguments.force or arguments.audit
    cores = DEFAULT_SLURM_JOBS if arguments.slurm else min(MAX_DEFAULT_CORES, usable_cores())
    cores = arguments.cores or cores

    plan = run_workflow(settings, cores, force=force, slurm=arguments.slurm)
    summary = restricted(read_summary(settings.layout), plan.comparisons)
    code = show_outcome(summary, settings.layout)
    return show_audit(summary) if arguments.audit else code
