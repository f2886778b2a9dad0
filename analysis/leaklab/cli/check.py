"""Does this script leak?"""

import argparse

from leaklab.cli import trial_options


def configure(parser: argparse.ArgumentParser) -> None:
    trial_options.add_reproduction(parser)
    trial_options.add_outputs(parser)


def execute(arguments: argparse.Namespace) -> int:
    from leaklab.cli.trial_outcome import run_and_show
    from leaklab.trial.runs import check

    return run_and_show(check, arguments)
