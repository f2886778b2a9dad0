"""The overview: a row for each comparison, and what the rows can be filtered by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from leaklab.cases.model import Comparison
from leaklab.report.curves import PAIR_SERIES
from leaklab.report.findings import Finding, JudgedCell
from leaklab.report.pages import templates
from leaklab.report.records import Cell

FACETS = ("library", "verdict", "evidence", "kind")


@dataclass(frozen=True)
class Row:
    address: str
    cell: Cell
    comparison: Comparison
    findings: dict[str, tuple[JudgedCell, Finding]]
    """By target."""

    @property
    def facets(self) -> dict[str, list[str]]:
        """A row counts as not run only if it ran on no target."""
        findings = [finding for _, finding in self.findings.values()]
        verdicts = dict.fromkeys(finding.pair.verdict for finding in findings if finding.has_run)
        case = self.cell.definition
        return {
            "library": [case.library] if case.library else [],
            "verdict": [*verdicts] or ["not-run"],
            "evidence": [self.comparison.evidence],
            "kind": [case.kind] if case.kind else [],
        }


def overview_page(pages: Mapping[str, Sequence[JudgedCell]]) -> str:
    """`pages` has each case page's address, and its cells."""
    cells = [cell for page in pages.values() for cell in page]
    rows = [
        _row(address, page, name)
        for address, page in pages.items()
        for name in page[0].stored.cell.definition.comparisons
    ]
    choices = {
        facet: sorted({value for row in rows for value in row.facets[facet]}, key=str.lower)
        for facet in FACETS
    }
    return (
        templates()
        .get_template("overview.html")
        .render(
            rows=rows,
            choices=choices,
            pair_series=PAIR_SERIES,
            targets=sorted({cell.stored.cell.target for cell in cells}, reverse=True),
            findings=[finding for cell in cells for finding in cell.findings],
            records=[record for cell in cells for record in cell.stored.records if record.was_run],
        )
    )


def _row(address: str, cells: Sequence[JudgedCell], name: str) -> Row:
    cell = cells[0].stored.cell
    findings: dict[str, tuple[JudgedCell, Finding]] = {
        judged.stored.cell.target: (judged, finding)
        for judged in cells
        for finding in judged.findings
        if finding.name == name
    }
    return Row(address, cell, cell.definition.comparisons[name], findings)
