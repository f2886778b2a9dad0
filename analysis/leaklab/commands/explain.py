"""Where is the leak allocated, and what holds it?"""

import argparse

from leaklab.commands import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_reproduction(parser)
    options.add_arms(parser)
    options.add_outputs(parser)


def execute(arguments: argparse.Namespace) -> int:
    from leaklab.commands.output.script import run_and_show

    return run_and_show(arguments, explain=True)
