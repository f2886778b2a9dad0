"""Where is the leak allocated, and what holds it?"""

import argparse

from leaklab.cli import trial_options


def configure(parser: argparse.ArgumentParser) -> None:
    trial_options.add_reproduction(parser)
    trial_options.add_arms(parser, required=False)
    trial_options.add_outputs(parser)


def execute(arguments: argparse.Namespace) -> int:
    from leaklab.cli.trial_outcome import run_and_show
    from leaklab.trial.explaining import explain

    return run_and_show(explain, arguments)
