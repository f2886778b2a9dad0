"""Hold each measured verdict against the one that its case expects."""

from collections import Counter
from typing import Any, Literal

from leaklab.commands.output.terminal import print_table
from leaklab.errors import EXIT_FAILED, EXIT_INCONCLUSIVE, EXIT_LEAK

Outcome = Literal["as expected", "changed", "broken", "failed", "undecided", "skipped"]
# The first that occurs gives the exit code: a changed verdict is news, and the rest is upkeep.
_EXIT_CODES: dict[Outcome, int] = {
    "changed": EXIT_LEAK,
    "broken": EXIT_FAILED,
    "failed": EXIT_FAILED,
    "undecided": EXIT_INCONCLUSIVE,
}


def outcome_of(entry: Any, failures: Any) -> tuple[Outcome, str]:
    """Of one comparison in summary.json, with the reason."""
    arms = [arm["arm"] for arm in (entry["before"], entry["after"], *entry["controls"])]
    own = [
        failure
        for failure in failures
        if failure["arm"] in arms
        and all(failure[key] == entry[key] for key in ("case", "scale", "target"))
    ]
    verdict, expected = entry["verdict"], entry["expected"]
    if broken := next((failure for failure in own if not failure["ready"]), None):
        return "broken", f"Its environment or set-up is broken: {broken['arm']} {broken['reason']}"
    if verdict == "error":
        return "failed", entry["reason"]
    if own and verdict != "breaks-behaviour":
        return "failed", f"The arm {own[0]['arm']} {own[0]['reason']}"
    if verdict == "not-run":
        return "skipped", entry["reason"]
    if expected is None:
        return "skipped", f"The case expects no verdict; to audit it, add `expected: {verdict}`."
    if verdict == expected:
        return "as expected", ""
    outcome: Outcome = "undecided" if verdict == "inconclusive" else "changed"
    return outcome, f"Expected {expected}, measured {verdict}. {entry['reason']}"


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
