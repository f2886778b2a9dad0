"""List the cases."""

import argparse
import json
import sys

from leaklab.flags import add_flags


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `leaklab list`."""
    parser.add_argument("cases", nargs="*", metavar="CASE", help="check and show only these")
    add_flags(parser, {"--schema": "print the JSON Schema of case.yaml instead"})


def execute(arguments: argparse.Namespace) -> int:
    """Print a table of the cases, or the schema."""
    from leaklab.commands.output.terminal import print_table
    from leaklab.experiment.cases.archive import ALL, load_cases, warnings_of
    from leaklab.experiment.cases.model import Case

    if arguments.schema:
        print(json.dumps(Case.model_json_schema(), indent=1))
        return 0
    folders = load_cases(arguments.cases or [ALL])
    sys.stderr.write(warnings_of(folders))
    rows = [
        (one.name, ", ".join(case.labels), case.title + " (retired)" * bool(case.retired))
        for one, case in ((folder, folder.case) for folder in folders)
    ]
    print_table(["case", "tags", "bug"], rows)
    return 0
