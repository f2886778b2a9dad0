"""Measure cases before and after their fixes, and write the report."""

import argparse

from leaklab.errors import InputError, set_once

MAX_DEFAULT_CORES = 4
DEFAULT_SLURM_JOBS = 50


def add_choices(parser: argparse.ArgumentParser) -> None:
    """The flags that choose runs."""
    add = parser.add_argument
    add(
        "cases",
        nargs="*",
        metavar="CASE",
        help="a name, tag or folder, or all (default: those tagged default)",
    )
    add("--target", action="append", dest="targets", help="llvm (or cpu) or cuda (default: all)")
    add("--scale", help="quick (the default) or faithful")
    add("--repeats", metavar="N", help="runs of each arm (default: the case's own number)")
    add(
        "--extra",
        action="append",
        dest="extras",
        metavar="NAME",
        help="also run what a case leaves off under this name",
    )


def chosen(arguments: argparse.Namespace) -> dict[str, object]:
    names = ("cases", "targets", "scale", "repeats", "extras")
    return {name: value for name in names if (value := getattr(arguments, name))}


def configure(parser: argparse.ArgumentParser) -> None:
    add_choices(parser)
    add = parser.add_argument
    add("--output", metavar="FOLDER", help="where the report goes (default: reports/latest)")
    add(
        "--python",
        action="append",
        metavar="ARM=PATH",
        help="run this arm in your own interpreter, in place of its locked environment",
    )
    add("--cores", type=int, metavar="N", help=f"runs at once (default: up to {MAX_DEFAULT_CORES})")
    add("--slurm", action="store_true", help="submit each run to SLURM; --cores is then the jobs")
    add("--explain", action="store_true", help="also trace where the arms that leak allocate")
    add("--force", action="store_true", help="measure again, even where nothing has changed")
    add("--audit", action="store_true", help="measure again, and fail on an unexpected verdict")


def execute(arguments: argparse.Namespace) -> int:
    from leaklab.commands.output.audit import show_audit
    from leaklab.commands.output.report import show_outcome
    from leaklab.runner.counters.host import require_linux, usable_cores
    from leaklab.tables.closing import read_summary, restricted
    from leaklab.workflow.launch import run_workflow
    from leaklab.workflow.settings import load_settings

    require_linux()
    if arguments.cores is not None and arguments.cores < 1:
        raise InputError(f"--cores {arguments.cores}: give 1 or more.")
    pythons: dict[str, str] = {}
    for arm, path in map(_arm_and_path, arguments.python or []):
        set_once(pythons, "--python", arm.lower(), path)
    flags = {"output": arguments.output, "python": pythons, "explain": arguments.explain}
    settings = load_settings(chosen(arguments) | {k: value for k, value in flags.items() if value})
    if arguments.audit and settings.python:
        raise InputError("An audit measures the locked environments. Remove the setting python.")
    force = arguments.force or arguments.audit
    cores = DEFAULT_SLURM_JOBS if arguments.slurm else min(MAX_DEFAULT_CORES, usable_cores())
    cores = arguments.cores or cores

    plan = run_workflow(settings, cores, force=force, slurm=arguments.slurm)
    summary = restricted(read_summary(settings.layout), [cell.key for cell in plan.cells])
    code = show_outcome(summary, settings.layout)
    return show_audit(summary) if arguments.audit else code


def _arm_and_path(text: str) -> tuple[str, str]:
    arm, _, path = text.partition("=")
    if not path:
        raise InputError(f"--python {text}: name the arm too, as in --python after={text}")
    return arm, path
