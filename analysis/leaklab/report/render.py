"""Write a report folder from stored results."""

from collections.abc import Sequence

import pandas as pd

from leaklab.counters import COUNTERS
from leaklab.files import write_atomically
from leaklab.measure.samples import own_counters
from leaklab.report.badges import write_addresses
from leaklab.report.chart_library import chart_library
from leaklab.report.findings import JudgedCell, judge_cell
from leaklab.report.layout import Layout, is_our_page
from leaklab.report.overview import overview_page
from leaklab.report.pages import TracedPages, case_page
from leaklab.report.store import StoredCell, tidy_table
from leaklab.report.summary import summary_json


def render(layout: Layout, cells: Sequence[StoredCell]) -> None:
    for stamp in layout.stamps():
        stamp.unlink()
    pages: dict[str, list[JudgedCell]] = {}
    for stored in cells:
        address = layout.page(stored.cell.case, stored.cell.scale).relative_to(layout.root)
        pages.setdefault(address.as_posix(), []).append(judge_cell(stored))
    everything = [cell for page in pages.values() for cell in page]
    traced = _traced_pages(layout, everything)
    for name, judged in pages.items():
        judged.sort(key=lambda cell: (not cell.stored.has_run, cell.stored.cell.target != "llvm"))
        write_atomically(layout.root / name, case_page(judged, traced))
    if any(stored.has_run for stored in cells):
        write_atomically(layout.chart_library, chart_library())
    current = {layout.root / name for name in pages} | write_addresses(layout, pages)
    for path in (*layout.pages.glob("*.html"), *layout.pages.glob("*.svg")):
        if path not in current and is_our_page(path):
            path.unlink()
    write_atomically(layout.samples, _csv([stored.samples for stored in cells]))
    write_atomically(layout.summary, summary_json(everything))
    write_atomically(layout.index, overview_page(pages))


def _traced_pages(layout: Layout, cells: Sequence[JudgedCell]) -> TracedPages:
    traced: TracedPages = {}
    for judged in cells:
        cell = judged.stored.cell
        page = layout.page(cell.case, cell.scale).name
        for arm in judged.leaking:
            if arm in judged.stored.traces:
                traced[cell.case, cell.target, arm] = cell.scale, page
    return traced


def _csv(tables: Sequence[pd.DataFrame]) -> str:
    table = tidy_table(tables)
    table = table.astype(dict.fromkeys([*COUNTERS, *own_counters(table.columns)], "Int64"))
    return table.to_csv(index=False, lineterminator="\n")
