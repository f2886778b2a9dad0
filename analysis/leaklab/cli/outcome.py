"""The table, the failures and the last line that end `run` and `report`."""

import textwrap
from typing import Any

from rich.text import Text

from leaklab.cli.terminal import print_table
from leaklab.errors import EXIT_FAILED
from leaklab.report.closing import closing_line, failed_cases, read_summary
from leaklab.report.layout import Layout

LOG_LINES = 10
_STYLES = {"fixed": "green", "reduced": "yellow", "inconclusive": "", "not-run": "dim"}


def show_outcome(layout: Layout) -> int:
    summary = read_summary(layout)
    print()
    print_table(["case", "target", "verdict", "evidence", "why"], map(_row, summary["comparisons"]))
    print()
    shown: set[str] = set()
    for failure in summary["failures"]:
        arm = f"{failure['case']} {failure['target']} {failure['arm']}"
        if not shown & {arm, failure["log_tail"]}:
            shown |= {arm, failure["log_tail"] or arm}
            print(f"{arm} #{failure['repeat']} {failure['reason']}")
            tail = failure["log_tail"].strip().splitlines()[-LOG_LINES:]
            print(textwrap.indent("".join(f"{line[:300]}\n" for line in tail), "    "))
    print(closing_line(summary, layout))
    return EXIT_FAILED if failed_cases(summary) else 0


def _row(entry: Any) -> list[str | Text]:
    verdict = Text(entry["verdict"], _STYLES.get(entry["verdict"], "red"))
    if entry["expected"] and entry["verdict"] not in (entry["expected"], "not-run"):
        verdict.append(f"\n(expected {entry['expected']})")
    case = f"{entry['case']}\n  {entry['name']}, {entry['scale']}"
    return [case, entry["target"], verdict, entry["evidence"], entry["reason"]]
