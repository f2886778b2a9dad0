"""Write each case's address and badge, which stay the same whatever scales the report has."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from leaklab.files import write_atomically
from leaklab.report.pages import templates
from leaklab.store.layout import Layout, require_our_page
from leaklab.tables.findings import JudgedCell

_COLOURS = {"fixed": "#136c3a", "reduced": "#7d5400"}
_COLOURS |= dict.fromkeys(("not-run", "inconclusive", "not-reproduced"), "#59616c")
_BAD = "#b3261e"


def write_addresses(layout: Layout, pages: Mapping[str, Sequence[JudgedCell]]) -> set[Path]:
    """Write both for the case's best page: one with runs, and faithful before quick."""
    chosen: dict[str, JudgedCell] = {}
    for judged in sorted((cells[0] for cells in pages.values()), key=_rank):
        chosen.setdefault(judged.stored.cell.case, judged)
    texts: dict[Path, str] = {}
    for case, judged in chosen.items():
        cell = judged.stored.cell
        page = layout.page(case, cell.scale).name
        forward = templates().get_template("forward.html")
        texts[layout.address(case)] = forward.render(page=page, case=cell.definition)
        texts[layout.badge(case)] = _badge(judged)
    for path, text in texts.items():
        require_our_page(path)
        write_atomically(path, text)
    return set(texts)


def _rank(judged: JudgedCell) -> tuple[bool, bool]:
    return not judged.stored.has_run, judged.stored.cell.scale != "faithful"


def _badge(judged: JudgedCell) -> str:
    """The case's first comparison, by name: a workaround's verdict must not pass for the fix's."""
    finding, cell = judged.findings[0], judged.stored.cell
    verdict = finding.pair.verdict
    label = "workaround" if finding.comparison.evidence == "workaround" else finding.name
    badge = templates().get_template("badge.svg")
    return badge.render(
        label=f"leaklab: {label}" + (" on cuda" if cell.target == "cuda" else ""),
        value="retired" if cell.definition.retired else verdict.replace("-", " "),
        colour=_COLOURS.get(verdict, _BAD),
        reason=finding.pair.reason,
        width_of=_width,
    )


def _width(text: str) -> int:
    """In pixels, roughly. The badge stretches its text to fit."""
    return round(sum(3.7 if letter in "fijlrt: -" else 6.7 for letter in text))
