"""Chart a comparison's figures over the dates of several reports."""

from collections.abc import Sequence

from markupsafe import Markup

from leaklab import units
from leaklab.experiment.cases.model import Case
from leaklab.report.charts import specs
from leaklab.report.history import Entry
from leaklab.verdict.model import Estimate


def history_chart(points: Sequence[Entry], case: Case) -> Markup:
    """Draw the figures that are in the unit of the first. An arm with no leak lies at zero."""
    readings = [(p.date, role, one) for p in points for role, one in p.arms.items()]
    figures = [one.figure for *_, one in readings if one.figure]
    if not figures:
        return Markup()
    unit = figures[0].unit
    per = case.step_wording.per if case.question == "growth" else ("", 1)
    highest = max(figure.value for figure in figures if figure.unit == unit) * per[1]
    name, factor = units.byte_unit(highest) if unit == "bytes" else ("count", 1)
    rows = []
    for date, role, one in readings:
        figure = one.figure or (Estimate(0, 0, 0, unit) if one.verdict == "no-leak" else None)
        if figure and figure.unit == unit:
            sizes = {
                key: getattr(figure, key) * per[1] / factor for key in ("value", "low", "high")
            }
            rows.append({"date": date, "role": role} | sizes)
    return Markup(specs.history_svg(rows, f"{name} per {per[0]}" if per[0] else name))
