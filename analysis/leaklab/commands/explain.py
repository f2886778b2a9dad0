"""Where is the leak allocated, and what holds it?"""

import argparse

from leaklab.commands import options


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `leaklab explain`."""
    options.add_reproduction(parser)
    options.add_arms(parser)
    options.add_outputs(parser)


def execute(arguments: argparse.Namespace) -> int:
    """Measure and trace the script, and show its verdict with the stacks."""
    from leaklab.commands.output.script import run_and_show

    return run_and_show(arguments, explain=True)
