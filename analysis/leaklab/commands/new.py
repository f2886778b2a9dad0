"""Turn a call of check or verify into a locked case folder."""

import argparse
import os
import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from leaklab.commands import options
from leaklab.errors import EXIT_FAILED, InputError

if TYPE_CHECKING:
    from leaklab.store.runs import RunRecord


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `leaklab new`."""
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="the folder to make")
    options.add_reproduction(parser)
    options.add_arms(parser)
    options.add_question(parser)


def execute(arguments: argparse.Namespace) -> int:
    """Write the case, try a few steps of each arm, and say what to do next."""
    from leaklab.commands.output.files import show_log
    from leaklab.scripts.new.case import first_failure, write_case

    folder = arguments.folder.expanduser()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder}: exists already. Name a new folder, and then the script.")
    secrets = write_case(folder, options.script_from(arguments), print)
    for name in secrets.variables:
        files = (file for file, variable in secrets.files.items() if variable == name)
        what = next((f"the path of {file}" for file in files), "its value")
        print(f"A secret was kept out of the case. To run it, set {name} to {what}.")
    os.environ.update(secrets.variables)
    if failure := first_failure(folder, print):
        show_log(failure.arm, failure.log_tail)
        print(f"The case does not run yet: {failure.arm} {failure.reason}.", file=sys.stderr)
        print(_remedy(failure, folder), file=sys.stderr)
    # A bare name could be taken for a bundled case's.
    place = str(folder) if len(folder.parts) > 1 else f"./{folder}"
    print(f"Describe the bug and the fix in {folder / 'case.yaml'}.")
    print(f"Then run: leaklab run {shlex.quote(place)}")
    return EXIT_FAILED if failure else 0


def _remedy(failure: "RunRecord", folder: Path) -> str:
    if "ModuleNotFoundError" in failure.reason:
        return "Add it under `pip` in case.yaml and run `leaklab lock`, or copy the module in."
    if missing := re.search(r"No such file or directory: '(?:<case>/)?(.+?)'", failure.reason):
        return f"Copy {missing[1]} into {folder}, which is the working folder of its runs."
    return f"If it reads a file, copy that into {folder}. Give its variables under `variables`."
