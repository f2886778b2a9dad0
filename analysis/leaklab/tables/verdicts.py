"""Write and read verdicts.csv. Its columns are public: add to them, and change none."""

from typing import Any

import pandas as pd

from leaklab.errors import InputError
from leaklab.files import write_atomically
from leaklab.store.layout import Layout
from leaklab.tables.findings import Finding
from leaklab.tables.summary import Entry

_CELL = ["case", "scale", "target"]
_OF_THE_PAIR = [
    *("name", "question", "evidence", "verdict", "expected", "share_removed", "threshold_bytes"),
    *("outputs", "compiled_only", "counter", "reason", "measured", "caveats", "only_arm"),
]
# Of each arm, by their place in summary.json.
_OF_AN_ARM = {
    **{name: name for name in ("arm", "verdict", "runs", "steps", "resource", "shape")},
    **{"rate.per_step": "rate", "rate.low": "rate_low", "rate.high": "rate_high"},
    **{"rate.unit": "rate_unit", "detectable_per_step": "detectable_rate"},
    **{"held.value": "held_bytes", "peak": "peak_bytes"},
}
_COLUMNS = {name: name for name in (*_CELL, *_OF_THE_PAIR)} | {
    f"{arm}.{key}": f"{arm}_{name}"
    for arm in ("before", "after")
    for key, name in _OF_AN_ARM.items()
}
_COLUMNS |= {f"newest.{name}": f"newest_{name}" for name in ("version", "verdict", "reason")}
_COUNTS, _NUMBERS = ("_runs", "_steps"), ("_removed", "_bytes", "_rate", "_low", "_high")
_TYPES = {
    name: "int64" if name.endswith(_COUNTS) else "float64" if name.endswith(_NUMBERS) else "str"
    for name in _COLUMNS.values()
} | {"compiled_only": "bool"}
# Text that starts so gets an apostrophe, or a spreadsheet would take it for a formula.
_FORMULA = r"^(?=[=+@'\t\r-])"


def comparison_row(finding: Finding, entry: Entry) -> Entry:
    """Return a comparison's row, given its entry in summary.json."""
    arms = ("before", "after")
    peaks = {f"{arm}.peak": max(entry[arm]["peak_bytes"], default=None) for arm in arms}
    return vars(finding.pair) | entry | peaks


def write_comparisons(layout: Layout, rows: list[Entry]) -> None:
    """Write the table, with no cell that a spreadsheet would take for a formula."""
    table = pd.json_normalize(rows).reindex(columns=[*_COLUMNS]).rename(columns=_COLUMNS)
    write_atomically(layout.verdicts, table.replace(_FORMULA, "'", regex=True).to_csv(index=False))


def read_comparisons(layout: Layout) -> pd.DataFrame:
    """Read the table, with each column in its own type."""
    types: Any = _TYPES
    try:
        table = pd.read_csv(layout.verdicts, dtype=types, keep_default_na=False, na_values=[""])
    except ValueError:
        advice = "Make it again with `leaklab report`."
        raise InputError(f"{layout.verdicts}: is damaged. {advice}") from None
    return table.replace(r"^'", "", regex=True)
