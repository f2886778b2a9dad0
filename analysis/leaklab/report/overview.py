"""Make the overview: a card for each default case, a row for each other comparison, and filters."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from markupsafe import Markup

from leaklab.experiment.cases.archive import DEFAULT_TAG
from leaklab.experiment.cases.model import Case, Comparison
from leaklab.report import labels
from leaklab.report.changes import figure_of
from leaklab.report.charts.curves import PAIR_SERIES
from leaklab.report.pages import templates
from leaklab.store.runs import Host
from leaklab.tables.findings import Finding, JudgedCell, NewestFinding
from leaklab.verdict.growth.wording import has_garbage
from leaklab.verdict.model import ArmVerdict

FACETS = ("library", "verdict", "evidence", "kind", "newest")


_Found = tuple[str, JudgedCell, Finding]
"""With the address of its page."""


@dataclass(frozen=True)
class Result:
    """One comparison on one target."""

    address: str
    scale: str
    verdict: str
    html: Markup
    share_removed: float | None
    size_bytes: float | None
    """What before leaks or leaves as garbage in a step, holds, or peaks at."""


@dataclass(frozen=True)
class Row:
    """It holds no samples, so the overview of many cases stays small."""

    address: str
    name: str
    scale: str
    case: Case
    comparison: Comparison
    results: dict[str, Result]
    """By target, the strongest first."""
    newest: NewestFinding | None
    """In the row of its case's first comparison."""

    @property
    def lead(self) -> Result:
        return next(iter(self.results.values()))

    @property
    def search_text(self) -> str:
        """Return the text that a search looks through, without the row's boilerplate."""
        case, one = self.case, self.comparison
        links = (case.bug.url, *case.bug.related, case.fix.url)
        texts = [
            *(self.name, case.title, *case.labels, case.bug.summary, case.fix.summary),
            *(one.description, case.arms[one.before].description, case.arms[one.after].description),
            *(urlsplit(link).path for link in links if link),
            *map(labels.name_of, (one.evidence, *case.targets, *self.facets["verdict"])),
            *case.targets,
        ]
        return " ".join(filter(None, texts))

    @property
    def targets(self) -> set[str]:
        return {*self.results, *self.case.targets}

    @property
    def facets(self) -> dict[str, list[str]]:
        verdicts = dict.fromkeys(result.verdict for result in self.results.values())
        return {
            "library": [self.case.library] if self.case.library else [],
            "verdict": [*verdicts],
            "evidence": [self.comparison.evidence],
            "kind": [self.case.kind] if self.case.kind else [],
            "newest": [self.newest.verdict] if self.newest else [],
        }


def rows_of(pages: Mapping[str, Sequence[JudgedCell]]) -> list[Row]:
    """Return one case's rows. A default case has one for a comparison, whatever its scales."""
    groups: dict[tuple[str, str], list[_Found]] = {}
    for address, cells in pages.items():
        is_default = DEFAULT_TAG in cells[0].stored.cell.definition.tags
        for judged in cells:
            for finding in judged.findings:
                key = (finding.name, "" if is_default else address)
                groups.setdefault(key, []).append((address, judged, finding))
    return [_row(sorted(group, key=_strongest_first)) for group in groups.values()]


def _strongest_first(found: _Found) -> tuple[bool, int, bool]:
    _, judged, finding = found
    return not finding.has_run, -judged.stored.rank, judged.stored.cell.scale != "faithful"


def _row(group: Sequence[_Found]) -> Row:
    html_of = vars(templates().get_template("parts.html").module)["result"]
    results: dict[str, Result] = {}
    for address, judged, finding in group:
        cell = judged.stored.cell
        if cell.target not in results:
            html = html_of(judged, finding)
            pair, size = finding.pair, _size(judged.verdicts.arms[finding.comparison.before])
            result = Result(address, cell.scale, pair.verdict, html, pair.share_removed, size)
            results[cell.target] = result
    address, judged, finding = group[0]
    cell = judged.stored.cell
    newest = judged.newest if finding is judged.findings[0] else None
    return Row(address, cell.case, cell.scale, cell.definition, finding.comparison, results, newest)


def _size(verdict: ArmVerdict) -> float | None:
    if figure := figure_of(verdict):
        return figure.value if figure.unit == "bytes" else None
    return verdict.observed.garbage_bytes if has_garbage(verdict) else None


def _one_for_each_case(rows: Sequence[Row]) -> list[Row]:
    """For each case its first comparison of upstream's fix, or else its first workaround."""
    cases: dict[str, list[Row]] = {}
    for row in rows:
        cases.setdefault(row.name, []).append(row)
    return [
        min(own, key=lambda row: row.comparison.evidence == "workaround") for own in cases.values()
    ]


def _targets_of(rows: Sequence[Row]) -> list[str]:
    """Those with any result, llvm first."""
    return sorted({target for row in rows for target in row.results}, reverse=True)


def overview_page(rows: Sequence[Row], runs: Sequence[tuple[str, Host]]) -> str:
    """Return the overview's HTML. `runs` has the start and the machine of each run."""
    default = [row for row in rows if DEFAULT_TAG in row.case.tags]
    cards, leads = _one_for_each_case(default), _one_for_each_case(rows)
    choices = {
        facet: sorted({value for row in rows for value in row.facets[facet]}, key=str.lower)
        for facet in FACETS
    }
    page = templates().get_template("overview.html")
    return page.render(
        rows=rows,
        cards=cards,
        leads=leads,
        tally=Counter(row.lead.verdict for row in leads).most_common(),
        newest_tally=Counter(
            {row.name: row.newest.verdict for row in rows if row.newest}.values()
        ).most_common(),
        further=[row for row in default if row not in cards],
        rest=[row for row in rows if DEFAULT_TAG not in row.case.tags],
        targets_of=_targets_of,
        choices=choices,
        pair_series=PAIR_SERIES,
        verdicts=[result.verdict for row in rows for result in row.results.values()],
        runs=runs,
    )
