"""The audit's table, its last line and its exit code."""

from collections import Counter
from typing import Any

from leaklab.commands.output.terminal import print_table
from leaklab.errors import EXIT_FAILED, EXIT_INCONCLUSIVE, EXIT_LEAK
from leaklab.tables.audit import Outcome, outcome_of

# The first that occurs gives the exit code: a changed verdict is news, and the rest is upkeep.
_EXIT_CODES: dict[Outcome, int] = {
    "changed": EXIT_LEAK,
    "broken": EXIT_FAILED,
    "failed": EXIT_FAILED,
    "undecided": EXIT_INCONCLUSIVE,
}


def show_audit(summary: Any) -> int:
    """An audit that checked nothing does not pass."""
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
    order: list[Outcome] = [*_EXIT_CODES, "as expected", "skipped"]
    tally = ", ".join(f"{counts[outcome]} {outcome}" for outcome in order if counts[outcome])
    print(f"AUDIT FAILED: {tally}." if code else f"Audit passed: {tally}.")
    return code
