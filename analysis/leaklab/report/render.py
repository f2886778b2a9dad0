"""Write a report folder from stored results, case by case."""

import functools
import multiprocessing
import os
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from leaklab.errors import LeaklabError
from leaklab.files import write_atomically
from leaklab.keeper import end_with_parent
from leaklab.measure.host import usable_cores
from leaklab.measure.result import Host
from leaklab.report.badges import write_addresses
from leaklab.report.chart_library import chart_library
from leaklab.report.findings import JudgedCell, judge_cell
from leaklab.report.layout import Layout, is_our_page
from leaklab.report.overview import Row, overview_page, rows_of
from leaklab.report.pages import TracedPages, case_page
from leaklab.report.store import read_cell
from leaklab.report.summary import Entries, entries_of, summary_json
from leaklab.report.tidy import Labelled, labelled, tidy_csv

# A worker takes a second to start, and 300 MB.
CASES_FOR_A_WORKER, MOST_WORKERS = 10, 4


@dataclass(frozen=True)
class _Part:
    """What a case adds to the files that all cases share."""

    files: set[Path]
    rows: list[Row]
    entries: Entries
    runs: list[Labelled]
    made: list[tuple[str, Host]]


def render(layout: Layout, cells: Sequence[tuple[str, Path]]) -> None:
    """`cells` has the case and the folder of each."""
    for stamp in layout.stamps():
        stamp.unlink()
    cases: dict[str, list[Path]] = {}
    for case, folder in cells:
        cases.setdefault(case, []).append(folder)
    parts = _parts(layout, [*cases.values()])
    if made := [run for part in parts for run in part.made]:
        write_atomically(layout.chart_library, chart_library())
    current = {path for part in parts for path in part.files}
    for path in (*layout.pages.glob("*.html"), *layout.pages.glob("*.svg")):
        if path not in current and is_our_page(path):
            path.unlink()
    write_atomically(layout.samples, tidy_csv([run for part in parts for run in part.runs]))
    write_atomically(layout.summary, summary_json([part.entries for part in parts]))
    write_atomically(layout.index, overview_page([r for part in parts for r in part.rows], made))


def _parts(layout: Layout, cases: Sequence[list[Path]]) -> list[_Part]:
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


def _write_case(layout: Layout, folders: Sequence[Path]) -> _Part:
    cells = [judge_cell(read_cell(folder)) for folder in folders]
    pages: dict[str, list[JudgedCell]] = {}
    for judged in cells:
        page = layout.page(judged.stored.cell.case, judged.stored.cell.scale)
        pages.setdefault(page.relative_to(layout.root).as_posix(), []).append(judged)
    entries = entries_of([judged for page in pages.values() for judged in page])
    for name, shown in pages.items():
        # A target that the case does not have is shown only if nothing else was asked for.
        own = [c for c in shown if c.stored.cell.target in c.stored.cell.definition.targets]
        pages[name] = sorted(
            own or shown,
            key=lambda cell: (not cell.stored.has_run, cell.stored.cell.target != "llvm"),
        )
    traced = _traced_pages(layout, cells)
    for name, shown in pages.items():
        others = {Path(other).name: pages[other] for other in pages if other != name}
        write_atomically(layout.root / name, case_page(shown, traced, others))
    runs = [
        (stored.folder / name, record)
        for stored in (judged.stored for judged in cells)
        for name, record in zip(stored.cell.runs, stored.records, strict=True)
    ]
    return _Part(
        {layout.root / name for name in pages} | write_addresses(layout, pages),
        rows_of(pages),
        entries,
        [labelled(*run) for run in runs],
        [(record.started, record.host) for _, record in runs if record.was_run],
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
