"""Do one job of the workflow's rules. This is no part of the public interface."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `leaklab job`."""
    add = parser.add_argument
    add("rule", choices=["environment", "build", "measure", "trace", "report"])
    add("subject", help="the JSON that describes a run, or the report's folder")
    for name in ("verdicts", "output", "log"):
        add(f"--{name}", type=Path)
    add("--needs", nargs="*", type=Path, default=[], help="what environment and build left")


def execute(arguments: argparse.Namespace) -> int:
    """Do the job."""
    from leaklab.workflow.jobs import do_job

    do_job(arguments)
    return 0
