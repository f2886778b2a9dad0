"""The overview: a row for each comparison, and what the rows can be filtered by."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from leaklab.cases.model import Case, Comparison
from leaklab.measure.result import Host
from leaklab.report.curves import PAIR_SERIES
from leaklab.report.findings import JudgedCell
from leaklab.report.pages import templates

FACETS = ("library", "verdict", "evidence", "kind")


@dataclass(frozen=True)
class Row:
    """It holds no samples, so the overview of many cases stays small."""

    address: str
    name: str
    scale: str
    case: Case
    comparison: Comparison
    verdicts: dict[str, str]
    results: dict[str, Markup]
    """Both by target."""

    @property
    def facets(self) -> dict[str, list[str]]:
        """A row counts as not run only if it ran on no target."""
        verdicts = [one for one in dict.fromkeys(self.verdicts.values()) if one != "not-run"]
        return {
            "library": [self.case.library] if self.case.library else [],
            "verdict": verdicts or ["not-run"],
            "evidence": [self.comparison.evidence],
            "kind": [self.case.kind] if self.case.kind else [],
        }


def rows_of(address: str, cells: Sequence[JudgedCell]) -> Iterator[Row]:
    """Of one page and its cells."""
    cell = cells[0].stored.cell
    result = vars(templates().get_template("parts.html").module)["result"]
    for name, comparison in cell.definition.comparisons.items():
        found = {
            str(judged.stored.cell.target): (judged, finding)
            for judged in cells
            for finding in judged.findings
            if finding.name == name
        }
        verdicts = {target: str(finding.pair.verdict) for target, (_, finding) in found.items()}
        results = {target: result(*pair) for target, pair in found.items()}
        yield Row(address, cell.case, cell.scale, cell.definition, comparison, verdicts, results)


def overview_page(rows: Sequence[Row], runs: Sequence[tuple[str, Host]]) -> str:
    """`runs` has the start and the machine of each."""
    choices = {
        facet: sorted({value for row in rows for value in row.facets[facet]}, key=str.lower)
        for facet in FACETS
    }
    page = templates().get_template("overview.html")
    return page.render(
        rows=rows,
        choices=choices,
        pair_series=PAIR_SERIES,
        targets=sorted({target for row in rows for target in row.results}, reverse=True),
        verdicts=[verdict for row in rows for verdict in row.verdicts.values()],
        runs=runs,
    )
