"""A bisection as a table with a bar for each rate, as a page with a chart, and as Markdown."""

from dataclasses import dataclass

from markupsafe import Markup

import leaklab
from leaklab.bisection.model import Point
from leaklab.bisection.result import Bisection, told_moves
from leaklab.counters import RESOURCES
from leaklab.scripts.comments import plain, table
from leaklab.scrub import public
from leaklab.units import byte_unit
from leaklab.verdict.model import Trend


@dataclass(frozen=True)
class Row:
    point: Point
    verdict: str
    reason: str
    moved: str
    leaky: bool | None
    trend: Trend | None
    """None for one that was skipped."""

    @property
    def rate(self) -> float:
        return self.trend.rate.value if self.trend and self.trend.verdict == "leak" else 0

    @property
    def result(self) -> str:
        skipped = "skipped: " if self.leaky is None else ""
        return f"{skipped}{self.reason}{self.moved and f'; moved: {self.moved}'}"


def rows_of(result: Bisection) -> list[Row]:
    rows, search = [], result.search
    for index in sorted(result.measurements):
        point, verdict = result.span.points[index], result.measurements[index].verdict
        leaky = search.has_the_leak(index)
        rows.append(
            Row(
                point,
                "skipped" if leaky is None else verdict.verdict,
                verdict.reason,
                told_moves(result.moves_into(index)),
                leaky,
                None if leaky is None else search.trend_in(verdict),
            )
        )
    return rows


def bisection_comment(result: Bisection) -> str:
    rows = table(
        (result.span.kind, "result"), ((row.point.name, row.result) for row in rows_of(result))
    )
    note = plain(f"{result.script}; leaklab {leaklab.__version__}.")
    head = [f"### leaklab: {plain(result.headline)}", "", plain(result.reason), ""]
    return "\n".join([*head, *rows, "", f"<sub>{note}</sub>", ""])


def bisection_page(result: Bisection) -> str:
    from leaklab.report.charts.specs import rates_svg  # slow to import
    from leaklab.report.pages import templates

    rows, chart = rows_of(result), ""
    if trends := [row.trend for row in rows if row.trend]:
        per = result.words.tick_s or 1
        unit, factor = byte_unit(max(row.rate for row in rows) / per)
        if trends[0].rate.unit == "count":
            unit, factor = RESOURCES[trends[0].counter].label, 1
        bars = [{"version": row.point.label} | _bar(row, factor * per) for row in rows]
        chart = rates_svg(bars, f"{unit} per {'second' if result.words.tick_s else 'step'}")
    page = templates().get_template("bisection.html")
    return page.render(result=result, rows=rows, chart=Markup(chart), public=public)


def _bar(row: Row, factor: float) -> dict[str, object]:
    if row.trend is None:
        return {}
    low, high = (row.trend.rate.low, row.trend.rate.high) if row.rate else (0, 0)
    rates = {"rate": row.rate, "low": low, "high": high}
    return {name: rate / factor for name, rate in rates.items()} | {"leaky": row.leaky}
