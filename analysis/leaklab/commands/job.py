"""Do one job of the workflow's rules. This is no part of the public interface."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("rule", choices=["environment", "build", "measure", "trace", "report"])
    add("folder", type=Path, help="the case's, or the report's")
    for name in ("target", "scale", "arm", "name"):
        add(f"--{name}")
    for name in ("repeat", "cores", "gpus"):
        add(f"--{name}", type=int)
    for name in ("python", "run", "verdicts", "output", "log"):
        add(f"--{name}", type=Path)
    add("--extras", nargs="*", default=[])
    add("--baseline-names", nargs="*", default=[])
    add("--baselines", nargs="*", type=Path, default=[], help="runs whose leak it must rule out")
    add("--needs", nargs="*", type=Path, default=[], help="what environment and build left")


def execute(arguments: argparse.Namespace) -> int:
    from leaklab.workflow.jobs import do_job

    do_job(arguments)
    return 0
