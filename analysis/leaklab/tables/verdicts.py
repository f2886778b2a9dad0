"""Verdicts as tables: verdicts.csv has a row for each comparison, and details/ its arms and trends.

The columns of verdicts.csv are public: add to them, and change none.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from leaklab.errors import InputError
from leaklab.files import write_atomically
from leaklab.store.layout import Layout
from leaklab.store.store import CellKey
from leaklab.tables.findings import JudgedCell
from leaklab.tables.summary import Entry
from leaklab.verdict.model import ArmVerdict, Estimate, Observations, Trend, Verdicts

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
_LISTS = ("unseen", "peak_bytes", "exceeded_at")
# Text that starts so gets an apostrophe, or a spreadsheet would take it for a formula.
_FORMULA = r"^(?=[=+@'\t\r-])"


class VerdictTables:
    """Gathers their rows, one cell at a time."""

    def __init__(self) -> None:
        self._comparisons: list[Entry] = []
        self._arms: list[Entry] = []
        self._trends: list[Entry] = []

    def add(self, judged: JudgedCell, entries: Sequence[Entry]) -> None:
        """`entries` are its comparisons as summary.json has them."""
        cell = dict(zip(_CELL, judged.stored.key, strict=True))
        for finding, entry in zip(judged.findings, entries, strict=True):
            peaks = {
                f"{arm}.peak": max(entry[arm]["peak_bytes"], default=None)
                for arm in ("before", "after")
            }
            self._comparisons.append(vars(finding.pair) | entry | peaks)
        for name, verdict in judged.verdicts.arms.items():
            row, key = _flat(verdict), cell | {"arm": name}
            del row["levels"]  # the pages show `held` and `peak_bytes`
            for group in ("families", "counters"):
                self._trends += [key | {"group": group} | _flat(trend) for trend in row.pop(group)]
            self._arms.append(key | row | {n: " ".join(map(str, row[n])) for n in _LISTS})

    def write(self, layout: Layout) -> None:
        comparisons = pd.json_normalize(self._comparisons).reindex(columns=[*_COLUMNS])
        _write(layout.verdicts, comparisons.rename(columns=_COLUMNS))
        _write(layout.arms, pd.DataFrame(self._arms))
        _write(layout.trends, pd.DataFrame(self._trends), missing="nan")


def _flat(verdict: ArmVerdict | Trend) -> Entry:
    row: Entry = {}
    for name, value in vars(verdict).items():
        if isinstance(value, Estimate):
            row |= {f"{name}.{part}": number for part, number in vars(value).items()}
        elif isinstance(value, Observations):
            row[name] = json.dumps(asdict(value))
        elif value is not None:
            row[name] = value
    return row


def _write(path: Path, table: pd.DataFrame, missing: str = "") -> None:
    table = table if len(table) else pd.DataFrame(columns=_CELL)
    text = table.replace(_FORMULA, "'", regex=True).to_csv(index=False, na_rep=missing)
    write_atomically(path, text)


def _read(path: Path, types: Any = "str") -> pd.DataFrame:
    try:
        table = pd.read_csv(path, dtype=types, keep_default_na=False, na_values=[""])
    except ValueError:
        raise InputError(f"{path}: is damaged. Make it again with `leaklab report`.") from None
    return table.replace(r"^'", "", regex=True)


def read_comparisons(layout: Layout) -> pd.DataFrame:
    return _read(layout.verdicts, _TYPES)


def read_verdicts(layout: Layout) -> dict[CellKey, Verdicts]:
    """In the order of verdicts.csv."""
    cells: dict[CellKey, Any] = {}
    for key, row in _rows(layout.verdicts):
        cell = cells.setdefault(key, {"arms": {}, "comparisons": {}})
        cell["comparisons"][row["name"]], cell["threshold_bytes"] = row, row.get("threshold_bytes")
        if "newest_verdict" in row:
            cell["newest"] = {name: row[f"newest_{name}"] for name in ("verdict", "reason")}
    for key, row in _rows(layout.arms):
        lists = {name: row.get(name, "").split() for name in _LISTS}
        row["observed"] = json.loads(row.get("observed", "{}"))
        cells[key]["arms"][row["arm"]] = row | lists | {"families": [], "counters": []}
    for key, row in _rows(layout.trends):
        cells[key]["arms"][row["arm"]][row["group"]].append(row)
    return TypeAdapter(dict[CellKey, Verdicts]).validate_python(cells)


def _rows(path: Path) -> Iterator[tuple[CellKey, Entry]]:
    """Without their empty cells, and with `rate.low` as the `low` of a `rate`."""
    table = _read(path)
    columns = [column.rpartition(".") for column in table.columns]
    for cells in table.to_numpy():
        row: Entry = {}
        for (outer, _, name), text in zip(columns, cells, strict=True):
            if isinstance(text, str):
                (row.setdefault(outer, {}) if outer else row)[name] = text
        yield (row["case"], row["scale"], row["target"]), row
