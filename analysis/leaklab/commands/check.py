"""Does this script leak?"""

import argparse

from leaklab.commands import options


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `leaklab check`."""
    options.add_reproduction(parser)
    options.add_outputs(parser)


def execute(arguments: argparse.Namespace) -> int:
    """Measure the script, and show its verdict."""
    from leaklab.commands.output.script import run_and_show

    return run_and_show(arguments)
