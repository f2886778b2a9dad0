"""Show a bisection as rows of a table, as Markdown and as a page with a chart."""

from dataclasses import dataclass

from markupsafe import Markup

import leaklab
from leaklab.bisection.model import Point
from leaklab.bisection.result import Bisection, describe_moves
from leaklab.bisection.search import Search
from leaklab.report.markdown.text import plain, table
from leaklab.scrub import public
from leaklab.units import byte_unit
from leaklab.verdict.model import ArmVerdict, Estimate


@dataclass(frozen=True)
class Row:
    point: Point
    verdict: str
    reason: str
    moved: str
    leaky: bool | None
    size: Estimate | None
    """Its rate of growth, or its level. One that was skipped has none."""

    @property
    def result(self) -> str:
        skipped = "" if self.size else "skipped: "
        return f"{skipped}{self.reason}{self.moved and f'; moved: {self.moved}'}"


def rows_of(result: Bisection) -> list[Row]:
    """Return a row for each point that was measured."""
    rows, search = [], result.search
    for index in sorted(result.measurements):
        point, verdict = result.span.points[index], result.measurements[index].verdict
        size = None if search.is_skipped(index) else _size(search, verdict)
        moved, is_worse = describe_moves(result.moves_into(index)), search.has_the_leak(index)
        shown = verdict.verdict if size else "skipped"
        rows.append(Row(point, shown, verdict.reason, moved, is_worse, size))
    return rows


def _size(search: Search, verdict: ArmVerdict) -> Estimate:
    if level := search.level_in(verdict):
        return Estimate(level.mean, min(level.runs), max(level.runs))
    trend = search.trend_in(verdict)
    return trend.rate if trend and trend.grows else Estimate(0, 0, 0)


def bisection_comment(result: Bisection) -> str:
    """Return the Markdown of a comment for a pull request."""
    rows = table(
        (result.span.kind, "result"), ((row.point.name, row.result) for row in rows_of(result))
    )
    note = plain(f"{result.script}; leaklab {leaklab.__version__}.")
    head = [f"### leaklab: {plain(result.headline)}", "", plain(result.reason), ""]
    return "\n".join([*head, *rows, "", f"<sub>{note}</sub>", ""])


def bisection_page(result: Bisection) -> str:
    """Return the HTML of a page that needs no other file."""
    from leaklab.report.charts.specs import rates_svg  # slow to import
    from leaklab.report.pages import templates

    rows, chart = rows_of(result), ""
    if sizes := [row.size for row in rows if row.size]:
        wording, largest = result.metric.wording, max(sizes, key=lambda size: size.value)
        per = wording.tick_s or 1
        unit, factor = byte_unit(largest.value / per) if largest.unit == "bytes" else ("Handles", 1)
        bars = [{"version": row.point.label} | _bar(row, factor * per) for row in rows]
        rate = f"{unit} per {'second' if wording.tick_s else 'step'}"
        kind = result.metric.kind
        chart = rates_svg(bars, rate if kind == "growth" else f"{kind.capitalize()} ({unit})")
    page = templates().get_template("bisection.html")
    return page.render(result=result, rows=rows, chart=Markup(chart), public=public)


def _bar(row: Row, factor: float) -> dict[str, object]:
    if row.size is None:
        return {}
    sizes = {"rate": row.size.value, "low": row.size.low, "high": row.size.high}
    return {name: size / factor for name, size in sizes.items()} | {"leaky": bool(row.leaky)}
