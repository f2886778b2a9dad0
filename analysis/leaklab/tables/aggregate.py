"""Write a report's tables, exports and summary.json from judged cells, and load the tables."""

import json
import tempfile
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from leaklab.files import write_atomically
from leaklab.store.layout import Layout
from leaklab.store.reading import DamagedError
from leaklab.store.runs import FORMAT
from leaklab.store.store import cells_in
from leaklab.tables.exports import Benchmark, benchmarks_of, write_exports
from leaklab.tables.findings import JudgedCell
from leaklab.tables.judging import judge_cell
from leaklab.tables.samples import joined_csv, labelled_runs, read_samples
from leaklab.tables.summary import Entry, comparison_entry, failure_entries, ranking_entry
from leaklab.tables.verdicts import comparison_row, read_comparisons, write_comparisons


def write_tables(layout: Layout, cells: Iterable[JudgedCell]) -> None:
    """Write all tables of a report. A case's cells must follow each other."""
    rows, details, runs, figures = list[Entry](), [], [], list[Benchmark]()
    summary: Entry = {"format": FORMAT, "comparisons": [], "rankings": [], "failures": []}
    for judged in cells:
        entries = [comparison_entry(judged, finding) for finding in judged.findings]
        rows += map(comparison_row, judged.findings, entries)
        details.append([judged.stored.key, asdict(judged.verdicts)])
        runs += labelled_runs(judged.stored)
        figures += benchmarks_of(judged)
        summary["comparisons"] += entries
        if ranking := judged.verdicts.ranking:
            cell = dict(zip(("case", "scale", "target"), judged.stored.key, strict=True))
            summary["rankings"].append(cell | ranking_entry(ranking))
        summary["failures"] += failure_entries(judged.stored)
    write_atomically(layout.samples, joined_csv(runs))
    write_comparisons(layout, rows)
    write_atomically(layout.details, json.dumps(details, default=lambda scalar: scalar.item()))
    write_exports(layout, summary, figures)
    write_atomically(layout.summary, json.dumps(summary, indent=1, allow_nan=False) + "\n")


def load_tables(place: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the samples and the verdicts. Results that have no tables are judged now."""
    layout = Layout(place)
    with tempfile.TemporaryDirectory(prefix="leaklab-") as scratch:
        if not (layout.samples.is_file() and layout.verdicts.is_file()):
            layout = Layout(Path(scratch))
            write_tables(layout, (JudgedCell(one, judge_cell(one)) for one in cells_in(place)))
        try:
            return read_samples(layout.samples), read_comparisons(layout)
        except ValueError:
            raise DamagedError(layout.samples) from None
