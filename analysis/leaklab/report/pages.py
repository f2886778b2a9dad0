"""Fill the templates."""

import functools
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote

import jinja2
import pygments
from markupsafe import Markup, escape
from pygments.formatters import HtmlFormatter
from pygments.lexers import TextLexer, find_lexer_class_for_filename

import leaklab
from leaklab import units
from leaklab.counters import COUNTERS, CounterInfo
from leaklab.explain.changes import changes
from leaklab.explain.explanation import where
from leaklab.report import labels
from leaklab.report.charts import specs
from leaklab.report.charts.curves import NEWEST_SERIES, PAIR_SERIES, Curves, curves_of, timeline_of
from leaklab.report.charts.history import history_chart
from leaklab.report.charts.library import inline_library
from leaklab.report.differences import differences
from leaklab.report.flames import boxes_of
from leaklab.report.history import Entry
from leaklab.report.ranking import RankingView
from leaklab.report.upstream import upstream_figures
from leaklab.scrub import public
from leaklab.store.layout import CHART_LIBRARY, GENERATOR
from leaklab.store.store import Cell
from leaklab.tables.caveats import other_versions
from leaklab.tables.findings import Finding, JudgedCell
from leaklab.verdict.growth.wording import lost_or_held

# By case, target and arm: a scale at which its leak is traced, and the name of that page.
TracedPages = dict[tuple[str, str, str], tuple[str, str]]


_lexer_for = functools.cache(find_lexer_class_for_filename)


@dataclass(frozen=True)
class Chart:
    """One comparison's curves, and the counter that they open on."""

    judged: JudgedCell
    finding: Finding
    curves: Curves
    counter: str

    @property
    def _memory_budget_bytes(self) -> int | None:
        return self.judged.verdicts.threshold_bytes if self.judged.case.budget else None

    @functools.cached_property
    def small(self) -> Markup:
        """Draw the overview's SVG, or nothing if no step was finished."""
        if not any(row["x"] for row in self.curves.rows):
            return Markup()
        step_name = self.judged.case.step_name
        return Markup(
            specs.small_svg(self.curves, self.counter, self._memory_budget_bytes, step_name)
        )

    def final_values(self, arm: str) -> Iterator[tuple[CounterInfo, list[float]]]:
        """Yield each counter that has a chart of its own, with the last value of each run."""
        samples = self.judged.samples[arm]
        for name in self.curves.beside:
            if values := samples.groupby("repeat")[name].last().dropna().tolist():
                yield self.curves.counters[name], values

    def interactive(self) -> dict[str, object]:
        """Return what the page's scripts draw."""
        timeline = timeline_of(self.judged.samples, self.curves)
        cell, finding = self.judged.stored.cell, self.finding
        what = finding.comparison.description or finding.name
        where = f"{labels.name_of(cell.target)}, {cell.scale} scale"
        verdict = f"{what} ({where}): {labels.name_of(finding.pair.verdict)}."
        titles = (cell.definition.title, verdict, finding.pair.caveats)
        return specs.interactive(
            self.curves, self.counter, timeline, self._memory_budget_bytes, titles
        )


@functools.lru_cache(maxsize=32)  # for its case's page, the summary and the overview
def chart_of(judged: JudgedCell, finding: Finding) -> Chart | None:
    """Return a comparison's chart, unless none of its runs got through set-up."""
    if not finding.has_curves or not any(record.ready for record in judged.stored.records):
        return None
    curves = curves_of(judged, finding)
    if "tree_memory_bytes" not in curves.highest:
        return None
    counter = finding.pair.counter
    counter = counter if counter in curves.highest else "tree_memory_bytes"
    return Chart(judged, finding, curves, counter)


def _highlight(text: str, file_name: str) -> Markup:
    lexer = _lexer_for(file_name.lower()) or TextLexer
    return Markup(pygments.highlight(text, lexer(), HtmlFormatter(nowrap=True)))


def _prose(text: str) -> Markup:
    """Text in which `backticks` mark code, and nothing else has any meaning."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return escape(text)
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if i % 2 else part for i, part in enumerate(parts))


@functools.cache
def templates() -> jinja2.Environment:
    """Return the Jinja environment, which escapes all text by default."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("leaklab.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "amount": units.amount,
        "counted": units.counted,
        "lost_or_held": lost_or_held,
        "highlight": _highlight,
        "named": labels.name_of,
        "prose": _prose,
        "shell": shlex.join,
        "quote": quote,
    }
    environment.globals |= {
        "version": leaklab.__version__,
        "generator": Markup(GENERATOR),
        "counters": COUNTERS,
        "labels": labels,
        "chart_of": chart_of,
        "ranking_of": RankingView.of,
        "public": public,
        "history_chart": history_chart,
        "history_series": (*PAIR_SERIES, NEWEST_SERIES),
        "boxes_of": boxes_of,
        "where": where,
        "changes_of": changes,
        "differences": differences,
        "other_versions": other_versions,
        "beside_upstream": upstream_figures,
    }
    return environment


def case_page(
    cells: Sequence[JudgedCell],
    traced: TracedPages,
    others: Mapping[str, Sequence[JudgedCell]],
    history: Sequence[Entry],
    *,
    stands_alone: bool = False,
) -> str:
    """Return the page of one case at one scale. `others` are its pages at other scales."""
    has_charts = any(finding.has_curves for cell in cells for finding in cell.findings)
    library = Markup('<script src="{}"></script>').format(CHART_LIBRARY) if has_charts else ""
    described = [
        judged.stored.cell for judged in cells if judged is cells[0] or judged.stored.has_run
    ]
    # Merged cells can come from different revisions of a case, and each keeps its own words.
    notes = dict.fromkeys(note for cell in described for note in cell.definition.notes)
    page = templates().get_template("case.html")
    return page.render(
        cells=cells,
        traced=traced,
        at_other_scale={
            (judged.stored.cell.target, finding.name): (name, judged.stored.cell, finding)
            for name, shown in others.items()
            for judged in shown
            for finding in judged.findings
            if finding.has_run
        },
        notes=notes,
        history=history,
        sources=list(_sources(described)),
        library=inline_library() if library and stands_alone else library,
        stands_alone=stands_alone,
    )


def standalone_page(cells: Sequence[JudgedCell]) -> str:
    """Return a case's page as one file, which links to no other."""
    return case_page(cells, {}, {}, (), stands_alone=True)


def _sources(cells: Sequence[Cell]) -> Iterator[tuple[str, str, str]]:
    """Each file's name, its target unless all that ran have the same text, and that text."""
    seen = set()
    for cell in cells:
        for name, text in cell.sources.items():
            if (name, text) not in seen:
                seen.add((name, text))
                shared = all(other.sources.get(name) == text for other in cells)
                yield name, "" if shared else cell.target, text
