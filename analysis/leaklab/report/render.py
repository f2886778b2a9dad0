"""Write a report's pages, case by case. Verdicts and curves come from its tables."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from leaklab.files import write_atomically
from leaklab.report.badges import write_addresses
from leaklab.report.charts.library import chart_library
from leaklab.report.history import Entry, read_history
from leaklab.report.markdown.summary import Section, sections_of, summary_text
from leaklab.report.overview import Row, overview_page, rows_of
from leaklab.report.pages import TracedPages, case_page, chart_of, standalone_page
from leaklab.store.layout import Layout, is_our_page, require_our_page
from leaklab.store.reading import read_stored
from leaklab.store.runs import RunRecord
from leaklab.store.store import CellKey, read_cell
from leaklab.tables.findings import JudgedCell
from leaklab.tables.samples import read_samples, split_by_case
from leaklab.verdict.model import Verdicts
from leaklab.workers import workers_for

_Case = tuple[dict[CellKey, Verdicts], str, str, list[Entry]]
"""The verdicts of its cells, the header and its rows of samples.csv, and its history."""


@dataclass(frozen=True)
class _Part:
    """What a case adds to the files that all cases share."""

    files: set[Path]
    rows: list[Row]
    records: list[RunRecord]
    sections: list[Section]


def render(layout: Layout, embedded: Path | None = None) -> None:
    """Write all pages of a report, and remove those of cases that it no longer has.

    The folder `embedded` gets each page and each chart as a file that stands alone.
    """
    cases: dict[str, dict[CellKey, Verdicts]] = {}
    for key, verdicts in read_stored(layout.details, list[tuple[CellKey, Verdicts]]):
        cases.setdefault(key[0], {})[key] = verdicts
    header, rows = split_by_case(layout.samples)
    history = read_history(layout)
    work = [(own, header, rows.get(case, ""), history.get(case, [])) for case, own in cases.items()]
    with workers_for(len(cases)) as workers:
        parts = [*workers.map(partial(_write_case, layout, embedded), work)]
    records = [record for part in parts for record in part.records]
    if made := [(record.started, record.host) for record in records]:
        write_atomically(layout.chart_library, chart_library())
    current = {path for part in parts for path in part.files}
    for path in (*layout.pages.glob("*.html"), *layout.pages.glob("*.svg")):
        if path not in current and is_our_page(path):
            path.unlink()
    sections = [section for part in parts for section in part.sections]
    write_atomically(layout.comment, summary_text(sections, records))
    write_atomically(layout.index, overview_page([r for part in parts for r in part.rows], made))


def _cells_of(layout: Layout, case: _Case) -> Iterator[JudgedCell]:
    verdicts, header, rows, _ = case
    samples = read_samples(io.StringIO(header + rows))
    groups = samples.groupby(["scale", "target", "arm"]).indices
    for key, found in verdicts.items():
        arms = {arm: samples.iloc[groups.get((*key[1:], arm), [])] for arm in found.arms}
        yield JudgedCell(read_cell(layout.cell(*key)), found, arms)


def _write_case(layout: Layout, embedded: Path | None, case: _Case) -> _Part:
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
        require_our_page(layout.root / name)
        write_atomically(layout.root / name, case_page(shown, traced, others, case[3]))
        if embedded:
            _write_standalone(embedded, shown)
    records = [record for judged in cells for record in judged.stored.records]
    return _Part(
        {layout.root / name for name in pages} | write_addresses(layout, pages),
        rows_of(pages),
        [record for record in records if record.was_run],
        [one for shown in pages.values() for judged in shown for one in sections_of(judged)],
    )


def _write_standalone(folder: Path, cells: Sequence[JudgedCell]) -> None:
    case, scale, _ = cells[0].stored.key
    write_atomically(folder / case / f"{scale}.html", standalone_page(cells))
    for judged in cells:
        for finding in judged.findings:
            if (chart := chart_of(judged, finding)) and (drawn := chart.small):
                name = f"{scale}.{judged.stored.cell.target}.{finding.name}.svg"
                write_atomically(folder / case / name, drawn)


def _traced_pages(layout: Layout, cells: Sequence[JudgedCell]) -> TracedPages:
    traced: TracedPages = {}
    for judged in cells:
        cell = judged.stored.cell
        page = layout.page(cell.case, cell.scale).name
        for arm in judged.leaking:
            if arm in judged.stored.traces:
                traced[cell.case, cell.target, arm] = cell.scale, page
    return traced
