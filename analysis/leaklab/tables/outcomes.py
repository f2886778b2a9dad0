"""Read how a call has ended from summary.json alone: its failures and its audit."""

import json
from collections.abc import Collection
from typing import Any, Literal

from leaklab.errors import LeaklabError
from leaklab.store.layout import Layout
from leaklab.units import counted

AuditOutcome = Literal["as expected", "changed", "broken", "failed", "undecided", "skipped"]


def read_summary(layout: Layout) -> Any:
    """Read a report's summary.json."""
    try:
        return json.loads(layout.summary.read_bytes())
    except (OSError, ValueError):
        raise LeaklabError(f"{layout.summary}: cannot be read. Delete it and run again.") from None


def restricted(summary: Any, comparisons: Collection[tuple[str, ...]]) -> Any:
    """Keep only these comparisons, since a report also holds what earlier calls have measured."""

    def cell_of(entry: Any) -> tuple[str, ...]:
        return entry["case"], entry["scale"], entry["target"]

    cells = {key[:3] for key in comparisons}
    kept = [e for e in summary["comparisons"] if (*cell_of(e), e["name"]) in comparisons]
    others = {p: [e for e in summary[p] if cell_of(e) in cells] for p in ("failures", "rankings")}
    return summary | others | {"comparisons": kept}


def failed_cases(summary: Any) -> list[str]:
    """List the cases in which a run or a comparison has failed."""
    errors = [entry for entry in summary["comparisons"] if entry["verdict"] == "error"]
    return list(dict.fromkeys(entry["case"] for entry in [*summary["failures"], *errors]))


def closing_line(summary: Any, layout: Layout) -> str:
    """Return the last line of a call, which names the failures and the report."""
    report = f"Report: {layout.index.absolute()}"
    if not (cases := failed_cases(summary)):
        return report
    what = counted(len(summary["failures"]), "run") if summary["failures"] else "a comparison"
    return f"FAILED: {what} in {', '.join(cases)}. {report}"


def outcome_of(entry: Any, failures: Any) -> tuple[AuditOutcome, str]:
    """Hold one comparison against its expected verdict, and return the outcome and reason."""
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
    outcome: AuditOutcome = "undecided" if verdict == "inconclusive" else "changed"
    return outcome, f"Expected {expected}, measured {verdict}. {entry['reason']}"
