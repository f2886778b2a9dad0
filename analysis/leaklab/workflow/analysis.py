"""The judge and aggregate jobs, which run in Snakemake's own process.

A process for each cell would take many times longer to start than to judge.
"""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter

from leaklab.engine.judge import judge_cell
from leaklab.files import write_atomically
from leaklab.results.layout import Layout
from leaklab.results.store import read_cell
from leaklab.tables.aggregate import write_tables
from leaklab.tables.findings import JudgedCell
from leaklab.verdict.model import Verdicts
from leaklab.workflow.cells import store_cell
from leaklab.workflow.plan import PlannedCell
from leaklab.workflow.settings import Settings


def judge(cell: PlannedCell, settings: Settings, output: Path) -> None:
    store_cell(cell, settings)
    verdicts = asdict(judge_cell(read_cell(cell.path)))
    write_atomically(output, json.dumps(verdicts, default=lambda of_numpy: of_numpy.item()))


def aggregate(layout: Layout, cells: Iterable[tuple[Path, Path]]) -> None:
    """Of each cell, its folder and the judge's output."""
    read = TypeAdapter(Verdicts).validate_json
    write_tables(
        layout, (JudgedCell(read_cell(folder), read(path.read_bytes())) for folder, path in cells)
    )
