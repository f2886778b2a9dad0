"""The rows that the charts draw, thinned so that a page stays small."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from leaklab.cases.model import OwnCounter
from leaklab.counters import COUNTERS, Counter
from leaklab.measure.samples import OWN_PREFIX, own_counters
from leaklab.report.findings import Finding, JudgedCell
from leaklab.units import StepWords
from leaklab.verdict.model import ArmRuns
from leaklab.verdict.tables import at_steps, step_peaks

MAX_POINTS = 64
UNLIKE_FACTOR = 3

Row = dict[str, Any]


@dataclass(frozen=True)
class Series:
    """An arm as it is drawn. Before and after differ in their dashes as well as their colours."""

    arm: str
    colour: str
    dashes: tuple[int, ...]


# Told apart with any kind of colour blindness, and legible on white and on near-black.
_BEFORE, _AFTER = ("#d9620a", (7, 4)), ("#1f83d6", (1, 0))
PAIR_SERIES = (Series("before", *_BEFORE), Series("after", *_AFTER))
_CONTROLS = (("#868b94", (2, 3)), ("#12a27b", (9, 3, 2, 3)), ("#c56fa6", (2, 6)))


@dataclass(frozen=True)
class Curves:
    series: list[Series]
    x_title: str
    x_names: list[str]
    """The phases, where the positions on the x axis stand for them."""
    rows: list[Row]
    """For each arm and position, each counter's lowest, median and highest value over the runs."""
    highest: dict[str, float]
    """For each counter that was seen."""
    counters: dict[str, Counter]
    """The words for those."""
    beside: list[str]
    """Those of the program's own that get a chart each."""
    shared_x: int
    """How far both arms go, if one goes so much further that the other would not show."""


def curves_of(judged: JudgedCell, finding: Finding) -> Curves:
    case = judged.stored.cell.definition
    pair = (Series(finding.comparison.before, *_BEFORE), Series(finding.comparison.after, *_AFTER))
    series = [one for one in pair if not judged.arms[one.arm].not_run]
    controls = [arm for arm in judged.controls if not judged.arms[arm].not_run]
    series += [Series(arm, *_CONTROLS[i % len(_CONTROLS)]) for i, arm in enumerate(controls)]
    return curves_from(series, judged.arms, case.question, case.step_words, case.counters)


def curves_from(
    series: list[Series],
    arms: Mapping[str, ArmRuns],
    question: str,
    words: StepWords,
    declared: Mapping[str, OwnCounter],
) -> Curves:
    tables = {}
    for one in series:
        samples = arms[one.arm].samples
        if question == "retention":
            tables[one.arm] = _by_phase(samples)
        else:
            points = step_peaks(samples) if question == "budget" else at_steps(samples)
            tables[one.arm] = points.assign(x=points["step"])
    table = pd.concat([points.assign(arm=arm) for arm, points in tables.items()], ignore_index=True)
    names = []
    if question == "retention":
        names = list(table.sort_values("order", kind="stable")["x"].unique())
        table["x"] = table["x"].map(names.index)
    own = {name: name.removeprefix(OWN_PREFIX) for name in own_counters(table.columns)}
    described = COUNTERS | {name: _own_counter(word, declared) for name, word in own.items()}
    counters = {name: counter for name, counter in described.items() if table[name].notna().any()}
    highest = {name: float(table[name].max()) for name in counters}
    beside = [name for name, word in own.items() if name in counters and word.lower() in declared]
    x_title = "Phase" if names else f"{words.name.capitalize()} (0 is set-up)"
    if words.tick_s:
        x_title = f"Tick of {words.tick_s:g} s"
    lengths = [tables[one.arm]["x"].max() for one in series[:2]] if question == "growth" else [0]
    shared_x = int(min(lengths)) if 0 < UNLIKE_FACTOR * min(lengths) < max(lengths) else 0
    rows = _spread(table, list(highest), shared_x)
    return Curves(series, x_title, names, rows, highest, counters, beside, shared_x)


def _own_counter(name: str, declared: Mapping[str, OwnCounter]) -> Counter:
    words = declared.get(name.lower()) or OwnCounter(label=name)
    meaning = words.meaning or "The program reports it, and it is not judged."
    return Counter(words.label, "bytes" if name.lower().endswith("_bytes") else "count", meaning)


def _by_phase(samples: pd.DataFrame) -> pd.DataFrame:
    first = samples[samples["kind"].isin(["ready", "phase"]) & (samples["step"] <= 1)]
    return first.assign(x=first["phase"].fillna("set up"), order=first.groupby("repeat").cumcount())


def _thinned(points: pd.DataFrame, shared_x: int) -> pd.DataFrame:
    """Evenly spaced positions of the longest run. Other runs give their latest sample at each."""
    runs = [run.sort_values("x") for _, run in points.groupby("repeat")]
    sampled = np.unique(max(runs, key=lambda run: run["x"].max())["x"])
    ends = [end for end in (sampled[-1], shared_x) if end] or [0]
    wanted = np.concatenate([np.linspace(0, end, MAX_POINTS) for end in ends])
    kept = np.unique(sampled[np.searchsorted(sampled, wanted).clip(max=len(sampled) - 1)])
    return pd.concat(
        pd.merge_asof(pd.DataFrame({"x": kept[kept <= run["x"].max()]}), run, on="x")
        for run in runs
    )


def _spread(table: pd.DataFrame, counters: list[str], shared_x: int) -> list[Row]:
    rows: list[Row] = []
    for arm, points in table.groupby("arm", sort=False):
        spread = _thinned(points, shared_x).groupby("x")[counters].agg(["min", "median", "max"])
        for x, values in zip(
            spread.index, spread.to_numpy().reshape(len(spread), -1, 3), strict=True
        ):
            seen = {
                name: [round(value) for value in three]
                for name, three in zip(counters, values, strict=True)
                if not math.isnan(three[0])
            }
            rows.append({"arm": arm, "x": int(x), **seen})
    return rows


def timeline_of(arms: Mapping[str, ArmRuns], curves: Curves) -> list[Row]:
    """Each run's memory against the clock. Of samples that lie close, the highest is kept."""
    rows: list[Row] = []
    for one in curves.series:
        samples = arms[one.arm].samples.dropna(subset="tree_memory_bytes")
        for repeat, run in samples.groupby("repeat"):
            window = run["time_s"] // (max(run["time_s"].max(), 1) / MAX_POINTS)
            peaks = run.loc[run.groupby(window)["tree_memory_bytes"].idxmax()]
            rows += [
                {"arm": one.arm, "run": repeat, "s": round(time_s, 2), "bytes": int(size)}
                for time_s, size in zip(peaks["time_s"], peaks["tree_memory_bytes"], strict=True)
            ]
    return rows
