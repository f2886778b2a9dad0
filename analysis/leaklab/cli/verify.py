"""Run a script before and after a fix. Did the fix work?"""

import argparse

from leaklab.cli import trial_options


def configure(parser: argparse.ArgumentParser) -> None:
    trial_options.add_reproduction(parser)
    trial_options.add_arms(parser, required=True)
    trial_options.add_outputs(parser)


def execute(arguments: argparse.Namespace) -> int:
    from leaklab.cli.trial_outcome import run_and_show
    from leaklab.trial.runs import verify

    return run_and_show(verify, arguments)
