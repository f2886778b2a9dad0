"""List the cases."""

import argparse
import json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", nargs="*", metavar="CASE", help="check and show only these")
    parser.add_argument(
        "--schema", action="store_true", help="print the JSON Schema of case.yaml instead"
    )


def execute(arguments: argparse.Namespace) -> int:
    from leaklab.cases.archive import load_cases
    from leaklab.cases.model import Case
    from leaklab.cli.terminal import print_table

    if arguments.schema:
        print(json.dumps(Case.model_json_schema(), indent=1))
        return 0
    rows = [
        (folder.name, folder.case.question, ", ".join(folder.case.arms), folder.case.title)
        for folder in load_cases(arguments.cases)
    ]
    print_table(["case", "question", "arms", "bug"], rows)
    return 0
