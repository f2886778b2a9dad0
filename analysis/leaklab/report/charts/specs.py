"""Specify the Vega-Lite charts: interactive ones for a case's page, and SVGs for the others."""

import textwrap
from collections.abc import Sequence
from typing import Any

import vl_convert

from leaklab.counters import COUNTERS, CounterInfo
from leaklab.report.charts.curves import NEWEST_SERIES, PAIR_SERIES, Curves, Row
from leaklab.report.charts.library import VEGA_LITE
from leaklab.units import byte_unit

Spec = dict[str, Any]

_INK = "currentColor"  # the page's text colour, light or dark
_SHOWN = "indexof(hidden, datum.arm) < 0"
_MARKED_POINTS = 30
_TITLE_COLUMNS = 90


def counter_choices(curves: Curves) -> dict[str, dict[str, object]]:
    """Return the values of the chart's signals that show each counter."""
    choices: dict[str, dict[str, object]] = {}
    for name, highest in curves.highest.items():
        counter = curves.counters[name]
        unit, factor = _unit_for(counter, highest)
        title = f"{counter.label} ({unit})"
        choices[name] = {"counter": name, "unit": unit, "factor": factor, "title": title}
    return choices


def interactive(
    curves: Curves,
    counter: str,
    timeline: list[Row],
    memory_budget_bytes: int | None,
    titles: Sequence[str],
) -> dict[str, object]:
    """Return what the page's scripts draw. `titles` head a chart that is saved."""
    return {
        "steps": _step_chart(curves, counter, memory_budget_bytes),
        "time": _time_chart(curves, timeline, memory_budget_bytes) if timeline else None,
        "choices": counter_choices(curves),
        "labels": {series.arm: series.label for series in curves.series},
        "xTitle": curves.x_title.partition(" (")[0],
        "sharedX": curves.shared_x,
        "titles": [textwrap.wrap(text, _TITLE_COLUMNS) for text in titles],
    }


def _step_chart(curves: Curves, counter: str, memory_budget_bytes: int | None) -> Spec:
    transforms = [{"filter": f"{_SHOWN} && isValid(datum[counter])"}]
    if curves.shared_x:
        transforms.append({"filter": f"length(hidden) > 0 || datum.x <= {curves.shared_x}"})
    for index, name in enumerate(("low", "median", "high")):
        value = f"(datum[counter][{index}] - (starts[datum.arm] || 0)) / factor"
        transforms += _calculated(**{name: value})
    x = _number("x", axis=_x_axis(curves), scale={"nice": False, "padding": 8})
    y = _number("median", scale={"zero": False})
    marked = len(curves.rows) <= _MARKED_POINTS * len(curves.series)

    def layer(mark: Spec, **encoding: object) -> Spec:
        return _layer(mark, transforms, color=_colours(curves), x=x, **encoding)

    # Unseen, and only there to stretch the axis.
    floor = [*transforms, *_calculated(floor="axis == 'zero' ? 0 : datum.low")]
    layers = [
        layer({"type": "area", "opacity": 0.2}, y=_number("low"), y2={"field": "high"}),
        layer({"type": "line"}, y=y, strokeDash=_dashes(curves), strokeWidth=_widths(curves, 2.2)),
        layer({"type": "circle", "size": 26 if marked else 0, "opacity": 1}, y=y),
        _layer({"type": "rule", "opacity": 0}, floor, y=_number("floor", aggregate="min")),
        *_budget(
            memory_budget_bytes, "factor", "counter == 'tree_memory_bytes' && axis != 'added'"
        ),
    ]
    # Vega takes a signal as an axis title, though Vega-Lite's schema does not say so.
    for one in layers:
        one["encoding"]["y"]["title"] = {"signal": "title + (axis == 'added' ? ', added' : '')"}
    signals = counter_choices(curves)[counter] | {"names": curves.x_names}
    signals |= {"axis": "fit", "starts": {}}
    return _chart(_controls_first(curves, curves.rows), layers, signals, "container", 300)


def _time_chart(curves: Curves, rows: list[Row], memory_budget_bytes: int | None) -> Spec:
    unit, factor = byte_unit(max(row["bytes"] for row in rows))
    line = _layer(
        {"type": "line"},
        [{"filter": _SHOWN}, *_calculated(level="datum.bytes / factor")],
        color=_colours(curves),
        x=_number("s", title="Time (s)", axis={"tickCount": 6}),
        y=_number("level", title=f"{COUNTERS['tree_memory_bytes'].label} ({unit})"),
        detail=_name("run"),
        strokeDash=_dashes(curves),
        strokeWidth=_widths(curves, 1.3),
    )
    layers = [line, *_budget(memory_budget_bytes, "factor")]
    signals = {"unit": unit, "factor": factor}
    return _chart(_controls_first(curves, rows), layers, signals, "container", 220)


def _controls_first(curves: Curves, rows: list[Row]) -> list[Row]:
    """Lines are drawn in the order of their rows, and a control often runs where after does."""
    order = [series.arm for series in (*curves.series[2:], *curves.series[:2])]
    return sorted(rows, key=lambda row: order.index(row["arm"]))


def small_svg(curves: Curves, counter: str, memory_budget_bytes: int | None, step_name: str) -> str:
    """Draw the medians of both arms. Growth starts from set-up, or a small leak is flat."""
    arms = [series.arm for series in curves.series[:2]]
    rows = [
        {"arm": row["arm"], "x": row["x"], "level": row[counter][1]}
        for row in curves.rows
        if row["arm"] in arms and counter in row and row["x"] <= (curves.shared_x or row["x"])
    ]
    is_growth = not (memory_budget_bytes or curves.x_names)
    starts = {row["arm"]: row["level"] if is_growth else 0 for row in reversed(rows)}
    rows = [row | {"level": row["level"] - starts[row["arm"]]} for row in rows]
    highest = max((abs(row["level"]) for row in rows), default=0)
    unit, factor = _unit_for(curves.counters[counter], highest)
    x_axis = {
        "title": "phase" if curves.x_names else step_name,
        "tickCount": min(3, max((row["x"] for row in rows), default=1)),
        "labelExpr": "format(datum.value, '~s')",
    }
    y_title = f"{unit} added".removeprefix("count ") if is_growth else unit
    line = _layer(
        {"type": "line", "strokeWidth": 2.2},
        _calculated(shown=f"datum.level / {factor}"),
        color=_colours(curves),
        x=_number("x", axis=x_axis, scale={"nice": False}),
        y=_number("shown", axis={"title": y_title, "tickCount": 3}),
        strokeDash=_dashes(curves),
    )
    spec = _chart(rows, [line, *_budget(memory_budget_bytes, str(factor))], {}, 230, 104)
    spec["config"]["axis"] |= {"labelFontSize": 10, "titleFontSize": 10, "grid": False}
    return vl_convert.vegalite_to_svg(spec, vl_version=VEGA_LITE)


def rates_svg(rows: list[Row], title: str) -> str:
    """Draw a bar for each version's rate, with its interval. One with none keeps its place."""
    order = [row["version"] for row in rows]
    x = _name("version", scale={"domain": order}, title=None, axis={"labelOverlap": True})
    scale = {"domain": [True, False], "range": [series.colour for series in PAIR_SERIES]}
    colour, y = _name("leaky", legend=None, scale=scale), _number("rate", title=title)
    layers = [
        _layer({"type": "bar", "opacity": 0.75}, [], x=x, y=y, color=colour),
        _layer({"type": "circle", "size": 36, "opacity": 1}, [], x=x, y=y, color=colour),
        _layer({"type": "rule", "color": _INK}, [], x=x, y=_number("low"), y2={"field": "high"}),
    ]
    spec = _chart([row for row in rows if "rate" in row], layers, {}, 900, 300)
    return vl_convert.vegalite_to_svg(spec | {"padding": 12}, vl_version=VEGA_LITE)


def history_svg(rows: list[Row], title: str) -> str:
    """Draw a line for each role over the dates, with each figure's interval."""
    roles = [*PAIR_SERIES, NEWEST_SERIES]
    domain = [series.arm for series in roles]
    colours = {"domain": domain, "range": [series.colour for series in roles]}
    dashes = {"domain": domain, "range": [list(series.dashes) for series in roles]}
    x = _name("date", title=None, axis={"labelOverlap": True, "labelAngle": 0})
    shared = {"x": x, "color": _name("role", legend=None, scale=colours)}
    y = _number("value", title=title, axis={"titlePadding": 14})
    layers = [
        _layer({"type": "line"}, [], y=y, strokeDash=_name("role", legend=None, scale=dashes)),
        _layer({"type": "circle", "size": 40, "opacity": 1}, [], y=y),
        _layer({"type": "rule"}, [], y=_number("low"), y2={"field": "high"}),
    ]
    for layer in layers:
        layer["encoding"] |= shared
    return vl_convert.vegalite_to_svg(_chart(rows, layers, {}, 460, 190), vl_version=VEGA_LITE)


def _unit_for(counter: CounterInfo, highest: float) -> tuple[str, int]:
    return byte_unit(highest) if counter.unit == "bytes" else ("count", 1)


def _number(field: str, **options: object) -> Spec:
    return {"field": field, "type": "quantitative", **options}


def _name(field: str, **options: object) -> Spec:
    return {"field": field, "type": "nominal", **options}


def _calculated(**expressions: str) -> list[Spec]:
    return [{"calculate": expression, "as": name} for name, expression in expressions.items()]


def _layer(mark: Spec, transforms: list[Spec], **encoding: object) -> Spec:
    return {"mark": mark, "transform": transforms, "encoding": encoding}


def _by_arm(curves: Curves, looks: list[Any]) -> Spec:
    domain = [series.arm for series in curves.series]
    return _name("arm", legend=None, scale={"domain": domain, "range": looks})


def _colours(curves: Curves) -> Spec:
    return _by_arm(curves, [series.colour for series in curves.series])


def _dashes(curves: Curves) -> Spec:
    return _by_arm(curves, [list(series.dashes) for series in curves.series])


def _widths(curves: Curves, width: float) -> Spec:
    """A control is wider, and so shows on both sides of a line that covers it."""
    widths = [width * (1 + series.is_control) for series in curves.series]
    return _by_arm(curves, widths) | {"type": "ordinal"}


def _x_axis(curves: Curves) -> Spec:
    if not curves.x_names:
        ticks = min(8, max(1, *(row["x"] for row in curves.rows)))
        return {"title": curves.x_title, "tickCount": ticks, "format": ",d", "labelFlush": 30}
    positions = list(range(len(curves.x_names)))
    words = "split(names[datum.value], ' ')"
    return {"title": curves.x_title, "values": positions, "labelExpr": words}


def _budget(size_bytes: int | None, factor: str, when: str = "true") -> list[Spec]:
    transforms = [{"filter": when}, *_calculated(budget=f"datum.bytes / {factor}")]
    label = {"text": "budget", "align": "left", "baseline": "bottom", "x": 4, "dy": -2}
    marks: list[Spec] = [{"type": "rule", "opacity": 0.7}, {"type": "text", **label}]
    return [
        _layer(mark | {"color": _INK}, transforms, y=_number("budget"))
        | {"data": {"values": [{"bytes": size_bytes}]}}
        for mark in (marks if size_bytes else [])
    ]


def _chart(
    rows: list[Row], layers: list[Spec], signals: dict[str, Any], width: int | str, height: int
) -> Spec:
    signals = signals | {"hidden": []}
    axis = {"labelColor": _INK, "titleColor": _INK, "gridColor": _INK, "gridOpacity": 0.12}
    axis |= {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal"}
    return {
        "data": {"values": rows},
        "layer": layers,
        "params": [{"name": n, "value": value} for n, value in signals.items()],
        "width": width,
        "height": height,
        "autosize": {"type": "fit", "contains": "padding"},
        "background": "transparent",
        "padding": 2,
        # Vega's own labels for screen readers name each mark, and garble a title that is a signal.
        "config": {
            "aria": False,
            "mark": {"aria": False},
            "font": "system-ui, sans-serif",
            "view": {"stroke": None},
            "axis": axis,
        },
    }
