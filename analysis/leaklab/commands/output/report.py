"""Print the verdicts, the failures, the changes and the audit that end `run` and `report`."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rich.text import Text

from leaklab.commands.output.terminal import print_table
from leaklab.errors import EXIT_FAILED, EXIT_INCONCLUSIVE, EXIT_LEAK
from leaklab.report.labels import name_of
from leaklab.store.layout import Layout
from leaklab.tables.outcomes import AuditOutcome, closing_line, failed_cases, outcome_of

if TYPE_CHECKING:  # pandas is slow to import, and a run with no work does not need it
    from leaklab.report.changes import Change

LOG_LINES = 10
_STYLES = {"fixed": "green", "reduced": "yellow", "inconclusive": "", "not-run": "dim"}
# The first that occurs gives the exit code: a changed verdict is news, and the rest is upkeep.
_EXIT_CODES: dict[AuditOutcome, int] = {
    "changed": EXIT_LEAK,
    "broken": EXIT_FAILED,
    "failed": EXIT_FAILED,
    "undecided": EXIT_INCONCLUSIVE,
}


def show_outcome(summary: Any, layout: Layout) -> int:
    """Print a report's verdicts and failures, and return the exit code."""
    print()
    headers = ["case", "comparison", "target", "verdict", "evidence", "before -> after"]
    print_table(headers, map(_row, summary["comparisons"]), wraps=False)
    print()
    for entry in summary["rankings"]:
        places = ((arm["arm"], arm[entry["by"]]) for arm in entry["arms"])
        order = (f"{'=' * p['tied']}{p['rank']} {arm}" for arm, p in places if p and p["rank"])
        print(
            f"{entry['case']} {entry['target']}, by {entry['by']}: {', '.join(order) or 'no ranks'}"
        )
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


def show_changes(changes: "Sequence[Change]", layout: Layout) -> None:
    """Print what differs between two reports."""
    from leaklab.report.changes import STATUS_LABELS

    rows = []
    for change in (change for change in changes if change.status != "same"):
        cell, sides = change.latest.judged.stored.cell, (change.first, change.second)
        verdicts = (side.finding.pair.verdict if side else "not-run" for side in sides)
        name = f"{cell.case}\n  {change.latest.finding.name}"
        rows.append((name, cell.target, *verdicts, " ".join([*change.moves, *change.causes])))
    if rows:
        print_table(["case", "target", "A", "B", "what differs"], rows)
        print()
    counts = Counter(STATUS_LABELS[change.status] for change in changes)
    tally = "; ".join(f"{label}: {count}" for label, count in counts.items())
    print(f"{tally[:1].upper()}{tally[1:]}. Changes: {layout.changes.absolute()}")


def _row(entry: Any) -> list[str | Text]:
    verdict = Text(entry["verdict"], _STYLES.get(entry["verdict"], "red"))
    if entry["expected"] and entry["verdict"] not in (entry["expected"], "not-run"):
        verdict.append(f" (expected {entry['expected']})")
    target = entry["target"] + f", {entry['scale']}" * (entry["scale"] != "quick")
    effect = " ".join(entry["effect"].split())
    return [entry["case"], entry["name"], target, verdict, name_of(entry["evidence"]), effect]


def show_audit(summary: Any) -> int:
    """Print the audit and return its exit code. An audit that checked nothing does not pass."""
    found = [(entry, *outcome_of(entry, summary["failures"])) for entry in summary["comparisons"]]
    rows = [
        (f"{entry['case']}\n  {entry['name']}, {entry['target']}", outcome, reason)
        for entry, outcome, reason in found
        if outcome in _EXIT_CODES or (outcome == "skipped" and entry["verdict"] != "not-run")
    ]
    if rows:
        print()
        print_table(["case", "audit", "why"], rows)
        print()
    counts = Counter(outcome for _, outcome, _ in found)
    passed = 0 if counts["as expected"] else EXIT_INCONCLUSIVE
    code = next((code for outcome, code in _EXIT_CODES.items() if counts[outcome]), passed)
    order: list[AuditOutcome] = [*_EXIT_CODES, "as expected", "skipped"]
    tally = ", ".join(f"{counts[outcome]} {outcome}" for outcome in order if counts[outcome])
    print(f"AUDIT FAILED: {tally}." if code else f"Audit passed: {tally}.")
    return code
