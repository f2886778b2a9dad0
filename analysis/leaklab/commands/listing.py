"""List the cases."""

import argparse
import json
import sys


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", nargs="*", metavar="CASE", help="check and show only these")
    parser.add_argument(
        "--schema", action="store_true", help="print the JSON Schema of case.yaml instead"
    )


def execute(arguments: argparse.Namespace) -> int:
    from leaklab.commands.output.terminal import print_table
    from leaklab.experiment.cases.archive import ALL, load_cases, warnings_of
    from leaklab.experiment.cases.model import Case

    if arguments.schema:
        print(json.dumps(Case.model_json_schema(), indent=1))
        return 0
    folders = load_cases(arguments.cases or [ALL])
    sys.stderr.write(warnings_of(folders))
    rows = [
        (
            folder.name,
            ", ".join(folder.case.labels),
            folder.case.title + (" (retired)" if folder.case.retired else ""),
        )
        for folder in folders
    ]
    print_table(["case", "tags", "bug"], rows)
    return 0
