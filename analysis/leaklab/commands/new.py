"""Turn a call of check or verify into a locked case folder."""

import argparse
import shlex
from pathlib import Path

from leaklab.commands import options
from leaklab.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="the folder to make")
    options.add_reproduction(parser)
    options.add_arms(parser)


def execute(arguments: argparse.Namespace) -> int:
    from leaklab.scripts.new_case import write_case

    folder = arguments.folder.expanduser()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder}: exists already. Name a new folder, and then the script.")
    write_case(folder, options.script_from(arguments), print)
    # A bare name could be taken for a bundled case's.
    place = str(folder) if len(folder.parts) > 1 else f"./{folder}"
    print(f"Describe the bug and the fix in {folder / 'case.yaml'}.")
    print(f"Then run: leaklab run {shlex.quote(place)}")
    return 0
