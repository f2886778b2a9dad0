"""The last line of a run. It needs summary.json alone, so that a call with no work is quick."""

import json
from collections.abc import Collection
from typing import Any

from leaklab.errors import LeaklabError
from leaklab.store.layout import Layout
from leaklab.units import counted


def read_summary(layout: Layout) -> Any:
    try:
        return json.loads(layout.summary.read_bytes())
    except (OSError, ValueError):
        raise LeaklabError(f"{layout.summary}: cannot be read. Delete it and run again.") from None


def restricted(summary: Any, cells: Collection[tuple[str, ...]]) -> Any:
    """To these cases, scales and targets. A report also holds what earlier calls have measured."""
    return summary | {
        part: [e for e in summary[part] if (e["case"], e["scale"], e["target"]) in cells]
        for part in ("comparisons", "failures")
    }


def failed_cases(summary: Any) -> list[str]:
    errors = [entry for entry in summary["comparisons"] if entry["verdict"] == "error"]
    return list(dict.fromkeys(entry["case"] for entry in [*summary["failures"], *errors]))


def closing_line(summary: Any, layout: Layout) -> str:
    report = f"Report: {layout.index.absolute()}"
    if not (cases := failed_cases(summary)):
        return report
    what = counted(len(summary["failures"]), "run") if summary["failures"] else "a comparison"
    return f"FAILED: {what} in {', '.join(cases)}. {report}"
