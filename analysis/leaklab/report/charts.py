"""Altair charts: interactive ones for a case's page, and a small SVG for the overview."""

from typing import Any

import altair as alt
import vl_convert

from leaklab.counters import COUNTERS, Counter
from leaklab.report.chart_library import VEGA_LITE
from leaklab.report.curves import PAIR_SERIES, Curves, Row
from leaklab.units import byte_unit

Spec = dict[str, Any]

_INK = "currentColor"  # the page's text colour, light or dark
_SHOWN = "indexof(hidden, datum.arm) < 0"
_MARKED_POINTS = 30


def counter_choices(curves: Curves) -> dict[str, dict[str, object]]:
    """For each counter, the values of the chart's signals that show it."""
    choices: dict[str, dict[str, object]] = {}
    for name, highest in curves.highest.items():
        counter = curves.counters[name]
        unit, factor = _unit_for(counter, highest)
        title = f"{counter.label} ({unit})"
        choices[name] = {"counter": name, "unit": unit, "factor": factor, "title": title}
    return choices


def interactive(
    curves: Curves, counter: str, timeline: list[Row], budget_bytes: int | None
) -> dict[str, object]:
    """What charts.js draws."""
    return {
        "steps": _step_chart(curves, counter, budget_bytes),
        "time": _time_chart(curves, timeline, budget_bytes),
        "choices": counter_choices(curves),
    }


def _step_chart(curves: Curves, counter: str, budget_bytes: int | None) -> Spec:
    def shown(index: int) -> str:
        return f"format(datum[counter][{index}] / factor, ',.3~f')"

    base = _by_arm(curves, curves.rows).transform_filter(f"{_SHOWN} && isValid(datum[counter])")
    if curves.shared_x:
        base = base.transform_filter(f"length(hidden) > 0 || datum.x <= {curves.shared_x}")
    base = base.transform_calculate(
        low="datum[counter][0] / factor",
        median="datum[counter][1] / factor",
        high="datum[counter][2] / factor",
        at="names[datum.x] || datum.x",
        value=f"{shown(1)} + (unit == 'count' ? '' : ' ' + unit)",
        range=f"{shown(0)} + ' to ' + {shown(2)}",
    ).encode(x=alt.X("x:Q", axis=_x_axis(curves), scale=alt.Scale(nice=False, padding=8)))
    y = alt.Y("median:Q", scale=alt.Scale(zero=False), title="y")
    tooltip = [
        alt.Tooltip("arm:N"),
        alt.Tooltip("at:N"),
        alt.Tooltip("value:N", title="median"),
        alt.Tooltip("range:N", title="all runs"),
    ]
    marked = len(curves.rows) <= _MARKED_POINTS * len(curves.series)
    layers = [
        base.mark_area(opacity=0.2).encode(y="low:Q", y2="high:Q"),
        base.mark_line(strokeWidth=2.2).encode(y=y, strokeDash=_dashes(curves)),
        base.mark_circle(size=26 if marked else 0, opacity=1).encode(y=y),
        base.mark_circle(size=500, opacity=0).encode(y=y, tooltip=tooltip),
    ]
    if budget_bytes:
        layers += _budget(budget_bytes, "factor", "counter == 'tree_memory_bytes'")
    signals = counter_choices(curves)[counter] | {"names": curves.x_names}
    spec = _finish(layers, signals, "container", 300)
    # Vega takes a signal as an axis title, though Vega-Lite's schema does not say so.
    for layer in spec["layer"]:
        layer["encoding"]["y"]["title"] = {"signal": "title"}
    return spec


def _time_chart(curves: Curves, rows: list[Row], budget_bytes: int | None) -> Spec:
    unit, factor = byte_unit(max(row["bytes"] for row in rows))
    base = _by_arm(curves, rows).transform_filter(_SHOWN)
    base = base.transform_calculate(level=f"datum.bytes / {factor}").encode(
        x=alt.X("s:Q", title="Time (s)", axis=alt.Axis(tickCount=6)),
        y=alt.Y("level:Q", title=f"{COUNTERS['tree_memory_bytes'].label} ({unit})"),
        detail="run:N",
    )
    tooltip = ["arm:N", "run:N", "s:Q", alt.Tooltip("level:Q", title=unit, format=",.1f")]
    layers = [
        base.mark_line(strokeWidth=1.3).encode(strokeDash=_dashes(curves)),
        base.mark_circle(size=200, opacity=0).encode(tooltip=tooltip),
    ]
    if budget_bytes:
        layers += _budget(budget_bytes, str(factor), "true")
    return _finish(layers, {}, "container", 220)


def small_svg(curves: Curves, counter: str, budget_bytes: int | None, step_name: str) -> str:
    """Before and after alone, as medians. Growth is drawn from set-up, or a small leak is flat."""
    arms = [series.arm for series in curves.series[:2]]
    rows = [
        {"arm": row["arm"], "x": row["x"], "level": row[counter][1]}
        for row in curves.rows
        if row["arm"] in arms and counter in row and row["x"] <= (curves.shared_x or row["x"])
    ]
    is_growth = not (budget_bytes or curves.x_names)
    starts = {row["arm"]: row["level"] if is_growth else 0 for row in reversed(rows)}
    rows = [row | {"level": row["level"] - starts[row["arm"]]} for row in rows]
    highest = max((abs(row["level"]) for row in rows), default=0)
    unit, factor = _unit_for(curves.counters[counter], highest)
    ticks = min(3, max((row["x"] for row in rows), default=1))
    x_title, short = "phase" if curves.x_names else step_name, "format(datum.value, '~s')"
    x_axis = alt.Axis(title=x_title, tickCount=ticks, labelExpr=short)
    y_axis = alt.Axis(
        title=f"{unit} added".removeprefix("count ") if is_growth else unit, tickCount=3
    )
    line = _by_arm(curves, rows).mark_line(strokeWidth=2.2)
    layers = [
        line.transform_calculate(shown=f"datum.level / {factor}").encode(
            x=alt.X("x:Q", axis=x_axis, scale=alt.Scale(nice=False)),
            y=alt.Y("shown:Q", axis=y_axis),
            strokeDash=_dashes(curves),
        )
    ]
    if budget_bytes:
        layers += _budget(budget_bytes, str(factor), "true")
    spec = _finish(layers, {}, 230, 104)
    spec["config"]["axis"] |= {"labelFontSize": 10, "titleFontSize": 10, "grid": False}
    return vl_convert.vegalite_to_svg(spec, vl_version=VEGA_LITE)


def rates_svg(rows: list[Row], title: str) -> str:
    """A bar for each version's rate, with its interval. One with no rate keeps its place."""
    order = [row["version"] for row in rows]
    x = alt.X("version:N", scale=alt.Scale(domain=order), title=None, axis={"labelOverlap": True})
    base = alt.Chart({"values": [row for row in rows if "rate" in row]}).encode(x=x)
    leaky, clean = (series.colour for series in PAIR_SERIES)
    colour = alt.Color("leaky:N", legend=None).scale(domain=[True, False], range=[leaky, clean])
    y = alt.Y("rate:Q", title=title)
    layers = [
        base.mark_bar(opacity=0.75).encode(y=y, color=colour),
        base.mark_circle(size=36, opacity=1).encode(y=y, color=colour),
        base.mark_rule(color=_INK).encode(y="low:Q", y2="high:Q"),
    ]
    spec = _finish(layers, {}, 900, 300) | {"padding": 12}
    return vl_convert.vegalite_to_svg(spec, vl_version=VEGA_LITE)


def _unit_for(counter: Counter, highest: float) -> tuple[str, int]:
    return byte_unit(highest) if counter.unit == "bytes" else ("count", 1)


def _by_arm(curves: Curves, rows: list[Row]) -> alt.Chart:
    scale = alt.Scale(
        domain=[series.arm for series in curves.series],
        range=[series.colour for series in curves.series],
    )
    return alt.Chart({"values": rows}).encode(color=alt.Color("arm:N", scale=scale, legend=None))


def _dashes(curves: Curves) -> alt.StrokeDash:
    scale = alt.Scale(
        domain=[series.arm for series in curves.series],
        range=[list(series.dashes) for series in curves.series],
    )
    return alt.StrokeDash("arm:N", scale=scale, legend=None)


def _x_axis(curves: Curves) -> alt.Axis:
    if not curves.x_names:
        ticks = min(8, max(1, *(row["x"] for row in curves.rows)))
        return alt.Axis(title=curves.x_title, tickCount=ticks, format=",d")
    positions = list(range(len(curves.x_names)))
    words = "split(names[datum.value], ' ')"
    return alt.Axis(title=curves.x_title, values=positions, labelExpr=words)


def _budget(size_bytes: int, factor: str, when: str) -> list[alt.Chart]:
    base = alt.Chart({"values": [{"bytes": size_bytes}]}).transform_filter(when)
    base = base.transform_calculate(budget=f"datum.bytes / {factor}").encode(y="budget:Q")
    label = base.mark_text(text="budget", align="left", baseline="bottom", x=4, dy=-2, color=_INK)
    return [base.mark_rule(color=_INK, opacity=0.7), label]


def _finish(
    layers: list[alt.Chart], signals: dict[str, Any], width: int | str, height: int
) -> Spec:
    params = [alt.param(name=name, value=value) for name, value in signals.items()]
    params.append(alt.param(name="hidden", value=[]))
    chart = (
        alt.layer(*layers)
        .add_params(*params)
        .properties(width=width, height=height, background="transparent", padding=2)
        .properties(autosize=alt.AutoSizeParams(type="fit", contains="padding"))
        .configure(font="system-ui, sans-serif")
        .configure_view(stroke=None)
        .configure_axis(labelColor=_INK, titleColor=_INK, titleFontWeight="normal")
    )
    spec: Spec = chart.to_dict(validate=False)
    spec["config"]["axis"] |= {"gridColor": _INK, "gridOpacity": 0.12}
    spec["config"]["axis"] |= {"labelFontSize": 12, "titleFontSize": 12}
    return spec
