"""Make the rows that the charts draw, thinned so that a page stays small."""

import itertools
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from leaklab.counters import COUNTERS, CounterInfo
from leaklab.experiment.cases.model import OwnCounter
from leaklab.experiment.model import Metric
from leaklab.report.labels import role_label
from leaklab.store.samples import OWN_PREFIX, own_counters
from leaklab.tables.findings import Finding, JudgedCell
from leaklab.tables.samples import at_steps, step_peaks
from leaklab.verdict.growth.series import Floats

MAX_POINTS = 64
UNLIKE_FACTOR = 3

Row = dict[str, Any]


@dataclass(frozen=True)
class Line:
    """An arm as it is drawn. Before and after differ in their dashes as well as their colours."""

    arm: str
    colour: str
    dashes: tuple[int, ...]
    role: str | None = None
    """Before or after, where the arm may have another name. A control has none."""
    is_control: bool = False

    @property
    def label(self) -> str:
        return role_label(self.role, self.arm) if self.role else self.arm


# Told apart with any kind of colour blindness, and legible on white and on near-black.
_BEFORE, _AFTER = ("#d9620a", (7, 4)), ("#1f83d6", (1, 0))
PAIR_SERIES = (Line("before", *_BEFORE), Line("after", *_AFTER))
_CONTROLS = (("#868b94", (2, 3)), ("#c56fa6", (2, 6)), ("#a08a00", (12, 3)))
NEWEST_SERIES = Line("newest", "#12a27b", (9, 3, 2, 3))
# Six colours and five kinds of dashes give thirty arms a look of their own.
_COLOURS = ("#1f83d6", "#d9620a", "#12a27b", "#c56fa6", "#a08a00", "#868b94")
_DASHES = ((1, 0), (7, 4), (2, 3), (9, 3, 2, 3), (12, 3))
RANKED_LOOKS = [(_COLOURS[i % 6], _DASHES[i % 5]) for i in range(30)]


@dataclass(frozen=True)
class Curves:
    series: list[Line]
    x_title: str
    x_names: list[str]
    """The phases, where the positions on the x axis stand for them."""
    rows: list[Row]
    """For each arm and position, each counter's lowest, median and highest value over the runs.
    The highest is that of all samples since the position before, so thinning loses no peak."""
    highest: dict[str, float]
    """For each counter that was seen."""
    counters: dict[str, CounterInfo]
    """The words for those."""
    beside: list[str]
    """Those of the program's own that get a chart each."""
    shared_x: int
    """How far both arms go, if one goes so much further that the other would not show."""


def curves_of(judged: JudgedCell, finding: Finding) -> Curves:
    """Return the curves of a case's comparison and of its controls."""
    case = judged.case
    before, after = finding.comparison.before, finding.comparison.after
    pair = (Line(before, *_BEFORE, "before"), Line(after, *_AFTER, "after"))
    series = [one for one in pair if not judged.stored.why_not_run(one.arm)]
    controls = [arm for arm in judged.controls if not judged.stored.why_not_run(arm)]
    others = [arm for arm in controls if arm != case.moving_arm]
    series += [
        Line(arm, *_CONTROLS[i % len(_CONTROLS)], is_control=True) for i, arm in enumerate(others)
    ]
    series += [
        replace(NEWEST_SERIES, arm=arm, is_control=True) for arm in controls if arm not in others
    ]
    return curves_from(series, judged.samples, case.metric(judged.stored.cell.scale), case.counters)


def curves_from(
    series: list[Line],
    arms: Mapping[str, pd.DataFrame],
    metric: Metric,
    declared: Mapping[str, OwnCounter],
) -> Curves:
    """Return the curves of these arms, by step or by phase as the metric asks."""
    tables, wording = {}, metric.wording
    for one in series:
        samples = arms[one.arm]
        if metric.phase:
            tables[one.arm] = _by_phase(samples)
        else:
            points = step_peaks(samples) if metric.kind == "peak" else at_steps(samples)
            tables[one.arm] = points.assign(x=points["step"])
    table = pd.concat([points.assign(arm=arm) for arm, points in tables.items()], ignore_index=True)
    names = []
    if metric.phase:
        names = list(table.sort_values("order", kind="stable")["x"].unique())
        table["x"] = table["x"].map(names.index)
    own = {name: name.removeprefix(OWN_PREFIX) for name in own_counters(table.columns)}
    described = COUNTERS | {name: _own_counter(word, declared) for name, word in own.items()}
    tops = np.fmax.reduce(table[[*described]].to_numpy(float), initial=np.nan)
    highest = {
        name: float(top) for name, top in zip(described, tops, strict=True) if not math.isnan(top)
    }
    counters = {name: described[name] for name in highest}
    beside = [name for name, word in own.items() if name in counters and word.lower() in declared]
    x_title = "Phase" if names else f"{wording.name.capitalize()} (0 is set-up)"
    if wording.tick_s:
        x_title = f"Tick of {wording.tick_s:g} s"
    lengths = [tables[one.arm]["x"].max() for one in series[:2]] if metric.kind == "growth" else [0]
    shared_x = int(min(lengths)) if 0 < UNLIKE_FACTOR * min(lengths) < max(lengths) else 0
    rows = _spread(table, list(highest), shared_x)
    return Curves(series, x_title, names, rows, highest, counters, beside, shared_x)


def _own_counter(name: str, declared: Mapping[str, OwnCounter]) -> CounterInfo:
    own = declared.get(name.lower()) or OwnCounter(label=name)
    meaning = own.meaning or "The program reports it, and it is not judged."
    return CounterInfo(own.label, "bytes" if name.lower().endswith("_bytes") else "count", meaning)


def _by_phase(samples: pd.DataFrame) -> pd.DataFrame:
    first = samples[samples["kind"].isin(["ready", "phase"]) & (samples["step"] <= 1)]
    return first.assign(x=first["phase"].fillna("set up"), order=first.groupby("repeat").cumcount())


def _thinned(x: Floats, shared_x: int) -> Floats:
    """Evenly spaced ones among the positions of a run."""
    sampled = np.unique(x)
    ends = [end for end in (sampled[-1], shared_x) if end] or [0]
    wanted = np.concatenate([np.linspace(0, end, MAX_POINTS) for end in ends])
    return np.unique(sampled[np.searchsorted(sampled, wanted).clip(max=len(sampled) - 1)])


def _spread(table: pd.DataFrame, counters: list[str], shared_x: int) -> list[Row]:
    """At positions of an arm's longest run. Its other runs give their latest sample at each."""
    rows: list[Row] = []
    everything, arms = table[["repeat", "x", *counters]].to_numpy(float), table["arm"].to_numpy()
    for arm in dict.fromkeys(arms):
        points = everything[arms == arm]
        points = points[np.argsort(points[:, 1], kind="stable")]
        runs = [points[points[:, 0] == repeat, 1:] for repeat in np.unique(points[:, 0])]
        kept = _thinned(max(runs, key=lambda run: run[-1, 0])[:, 0], shared_x)
        levels = np.full((len(runs), len(kept), len(counters)), np.nan)
        for level, run in zip(levels, runs, strict=True):
            latest = np.searchsorted(run[:, 0], kept, "right") - 1
            there = (latest >= 0) & (kept <= run[-1, 0])
            level[there] = run[latest[there], 1:]
        peaks = np.fmax.reduce(levels)
        windows = np.searchsorted(kept, points[:, 1]).clip(max=len(kept) - 1)
        np.fmax.at(peaks, windows, points[:, 2:])
        with warnings.catch_warnings(action="ignore"):  # of counters that no run has
            spread = np.stack([np.fmin.reduce(levels), np.nanmedian(levels, 0), peaks], axis=-1)
        whole, seen = np.nan_to_num(spread).round().astype(int), ~np.isnan(spread[..., 0])
        for x, values, known in zip(kept, whole.tolist(), seen.tolist(), strict=True):
            cells = itertools.compress(zip(counters, values, strict=True), known)
            rows.append({"arm": arm, "x": int(x), **dict(cells)})
    return rows


def timeline_of(arms: Mapping[str, pd.DataFrame], curves: Curves) -> list[Row]:
    """Return each run's memory against the clock, with the highest of close samples."""
    rows: list[Row] = []
    for one in curves.series:
        points = arms[one.arm][["repeat", "time_s", "tree_memory_bytes"]].to_numpy(float)
        points = points[~np.isnan(points[:, 2])]
        for repeat in np.unique(points[:, 0]):
            time_s, size = points[points[:, 0] == repeat, 1:].T
            window = time_s // (max(time_s.max(), 1) / MAX_POINTS)
            order = np.lexsort((-size, window))
            run = {"arm": one.arm, "run": int(repeat)}
            highest = order[np.unique(window[order], return_index=True)[1]]
            rows += [run | {"s": round(time_s[i], 2), "bytes": int(size[i])} for i in highest]
    return rows
