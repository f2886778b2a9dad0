"""Run a script before and after a fix. Did the fix work?"""

import argparse

from leaklab.commands import options
from leaklab.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `leaklab verify`."""
    options.add_reproduction(parser)
    options.add_arms(parser)
    options.add_question(parser)
    options.add_outputs(parser)


def execute(arguments: argparse.Namespace) -> int:
    """Measure both arms, and show the verdict on the fix."""
    from leaklab.commands.output.script import run_and_show

    if not (arguments.before or arguments.after or arguments.repo):
        raise InputError("Say what to compare, with --before, --after or --repo.")
    return run_and_show(arguments)
