"""Hold each measured verdict against the one that its case expects."""

from typing import Any, Literal

Outcome = Literal["as expected", "changed", "broken", "failed", "undecided", "skipped"]


def outcome_of(entry: Any, failures: Any) -> tuple[Outcome, str]:
    """Of one comparison in summary.json, with the reason."""
    entry = entry | (entry["later_attempt"] or {})  # an older result is no answer to an audit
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
