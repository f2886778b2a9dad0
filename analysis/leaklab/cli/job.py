"""Do one job of the Snakefile. This is no part of the public interface."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", choices=["measure", "trace", "report"])
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--log", type=Path, required=True)


def execute(arguments: argparse.Namespace) -> int:
    from leaklab.workflow.jobs import do_job

    do_job(arguments.kind, arguments.output, arguments.log)
    return 0
