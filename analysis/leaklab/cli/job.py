"""Do one job of the Snakefile. This is no part of the public interface."""

import argparse
import json
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", choices=["measure", "trace", "report"])
    parser.add_argument("job")
    parser.add_argument("--extras", default="")
    parser.add_argument("--runs", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, required=True)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.kind == "report":
        from leaklab.workflow.collect import collect_and_render
        from leaklab.workflow.settings import Settings

        collect_and_render(Settings.model_validate(json.loads(arguments.job)))
        arguments.output.touch()
    elif arguments.kind == "trace":
        from leaklab.workflow.jobs import trace_arm

        trace_arm(arguments.job, arguments.extras.split(","), arguments.runs, arguments.output)
    else:
        from leaklab.workflow.jobs import make_run

        make_run(arguments.job, arguments.extras.split(","), arguments.output)
    return 0
