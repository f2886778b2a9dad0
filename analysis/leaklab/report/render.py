"""Write a report's pages, case by case. Verdicts and curves come from its tables."""

import functools
import io
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from leaklab.errors import LeaklabError
from leaklab.files import write_atomically
from leaklab.measure.host import usable_cores
from leaklab.report.badges import write_addresses
from leaklab.report.charts.library import chart_library
from leaklab.report.overview import Row, overview_page, rows_of
from leaklab.report.pages import TracedPages, case_page
from leaklab.results.layout import Layout, is_our_page
from leaklab.results.runs import Host
from leaklab.results.store import CellKey, read_cell
from leaklab.tables.findings import JudgedCell
from leaklab.tables.samples import by_arm, read_samples, split_by_case
from leaklab.tables.verdicts import read_verdicts
from leaklab.verdict.model import Verdicts
from leaklab.watchdog import end_with_parent

# A worker takes a second to start, and 300 MB.
CASES_FOR_A_WORKER, MOST_WORKERS = 10, 4


_Case = tuple[dict[CellKey, Verdicts], str, str]
"""The verdicts of its cells, and the header and its rows of samples.csv."""


@dataclass(frozen=True)
class _Part:
    """What a case adds to the files that all cases share."""

    files: set[Path]
    rows: list[Row]
    made: list[tuple[str, Host]]


def render(layout: Layout) -> None:
    cases: dict[str, dict[CellKey, Verdicts]] = {}
    for key, verdicts in read_verdicts(layout).items():
        cases.setdefault(key[0], {})[key] = verdicts
    header, rows = split_by_case(layout.samples)
    parts = _parts(layout, [(cells, header, rows.get(case, "")) for case, cells in cases.items()])
    if made := [run for part in parts for run in part.made]:
        write_atomically(layout.chart_library, chart_library())
    current = {path for part in parts for path in part.files}
    for path in (*layout.pages.glob("*.html"), *layout.pages.glob("*.svg")):
        if path not in current and is_our_page(path):
            path.unlink()
    write_atomically(layout.index, overview_page([r for part in parts for r in part.rows], made))


def _parts(layout: Layout, cases: Sequence[_Case]) -> list[_Part]:
    write = functools.partial(_write_case, layout)
    cores = usable_cores() if sys.platform == "linux" else 1
    workers = min(cores, MOST_WORKERS, len(cases) // CASES_FOR_A_WORKER)
    if workers < 2:
        return [*map(write, cases)]
    # Not forked, since the chart library may have threads already.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _in_a_worker)
    try:
        return [*pool.map(write, cases)]
    except BrokenExecutor:
        raise LeaklabError(
            f"{layout.root}: a process that renders it was ended. Run again."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _in_a_worker() -> None:
    end_with_parent(signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    if parent and parent.pid != os.getppid():
        os._exit(1)


def _cells_of(layout: Layout, case: _Case) -> Iterator[JudgedCell]:
    verdicts, header, rows = case
    samples = read_samples(io.StringIO(header + rows))
    for key, found in verdicts.items():
        own = samples[(samples["scale"] == key[1]) & (samples["target"] == key[2])]
        yield JudgedCell(read_cell(layout.cell(*key)), found, by_arm(own, found.arms))


def _write_case(layout: Layout, case: _Case) -> _Part:
    cells = [*_cells_of(layout, case)]
    pages: dict[str, list[JudgedCell]] = {}
    for judged in cells:
        page = layout.page(judged.stored.cell.case, judged.stored.cell.scale)
        pages.setdefault(page.relative_to(layout.root).as_posix(), []).append(judged)
    for name, shown in pages.items():
        # A target that the case does not have is shown only if nothing else was asked for.
        own = [c for c in shown if c.stored.cell.target in c.case.targets]
        pages[name] = sorted(
            own or shown,
            key=lambda cell: (not cell.stored.has_run, cell.stored.cell.target != "llvm"),
        )
    traced = _traced_pages(layout, cells)
    for name, shown in pages.items():
        others = {Path(other).name: pages[other] for other in pages if other != name}
        write_atomically(layout.root / name, case_page(shown, traced, others))
    records = [record for judged in cells for record in judged.stored.records]
    return _Part(
        {layout.root / name for name in pages} | write_addresses(layout, pages),
        rows_of(pages),
        [(record.started, record.host) for record in records if record.was_run],
    )


def _traced_pages(layout: Layout, cells: Sequence[JudgedCell]) -> TracedPages:
    traced: TracedPages = {}
    for judged in cells:
        cell = judged.stored.cell
        page = layout.page(cell.case, cell.scale).name
        for arm in judged.leaking:
            if arm in judged.stored.traces:
                traced[cell.case, cell.target, arm] = cell.scale, page
    return traced
