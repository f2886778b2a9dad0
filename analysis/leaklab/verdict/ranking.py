"""Rank arms on growth, steady memory, peak and time per step.

An arm's rank on a figure is one more than the number of arms that are shown to be better. So arms
that these runs cannot tell apart share a rank.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import get_args

import numpy as np

from leaklab.experiment.model import Metric, RankedFigure
from leaklab.store.runs import Run
from leaklab.verdict.behaviour import compare_outputs
from leaklab.verdict.growth.pairs import MARGIN, family_of
from leaklab.verdict.intervals import mean_of
from leaklab.verdict.levels import LEAST_BYTES, change_between, levels_of
from leaklab.verdict.model import ArmRuns, ArmVerdict, Estimate, Level, Place, RankedArm, Ranking

FIGURES: tuple[RankedFigure, ...] = get_args(RankedFigure)
_TREE = "tree_memory_bytes"


def rank_arms(
    arms: Sequence[ArmRuns],
    growth: Mapping[str, ArmVerdict],
    by: RankedFigure,
    failures: Mapping[str, str] | None = None,
) -> Ranking:
    """Rank the arms whose runs finished, and list the others, and the `failures`, last."""
    most_steps = max((arm.steps for arm in arms), default=0)
    problems = {arm.name: problem for arm in arms if (problem := _problem_of(arm, most_steps))}
    whole = [arm for arm in arms if arm.name not in problems]
    places: dict[RankedFigure, dict[str, Place]] = {
        "growth": _growth_places({a.name: growth[a.name] for a in whole if a.name in growth}),
        "steady": _level_places(whole, _steady_bytes, LEAST_BYTES),
        "peak": _level_places(whole, _peak_bytes, LEAST_BYTES),
        "time": _level_places(whole, lambda run: run.record.step_time_s, 0),
    }
    ranked = [
        RankedArm(
            arm.name,
            {figure: found[arm.name] for figure, found in places.items() if arm.name in found},
            compare_outputs(whole[0], arm)[0],
        )
        for arm in whole
    ]

    def order(arm: RankedArm) -> list[float]:
        own = [arm.places.get(figure) for figure in (by, *FIGURES)]
        ranks = [(place and place.rank) or math.inf for place in own]
        is_level = own[0] and by != "growth"
        return [ranks[0], own[0].estimate.value if own[0] and is_level else 0, *ranks[1:]]

    left_out = {**problems, **(failures or {})}.items()
    failed = (RankedArm(name, {}, "none", problem) for name, problem in left_out)
    runs = min((len(arm.runs) for arm in whole), default=0)
    first = whole[0].name if whole else ""
    return Ranking(by, (*sorted(ranked, key=order), *failed), runs, most_steps, first)


def _problem_of(arm: ArmRuns, most_steps: int) -> str:
    if arm.not_run:
        return f"was not run. {arm.not_run}".rstrip(".")
    if failed := [record for record in arm.records if record.failed]:
        return failed[0].reason
    # Memory and time depend on how far a run has come.
    return f"stopped after {arm.steps:,} of {most_steps:,} steps" if arm.steps < most_steps else ""


def _peak_bytes(run: Run) -> float | None:
    return levels_of(run, Metric("peak")).get("peak")


def _steady_bytes(run: Run) -> float | None:
    """The median between steps, over the later half of a run that has more than one."""
    later = [size for step, size in run.curve(_TREE) if step > run.record.steps / 2]
    return median(later) if later and run.record.steps > 1 else None


def _level_places(
    arms: Sequence[ArmRuns], read: Callable[[Run], float | None], least: float
) -> dict[str, Place]:
    values = {arm.name: [*map(read, arm.runs)] for arm in arms}
    levels = {n: Level(n, tuple(filter(None, v)), _TREE) for n, v in values.items() if all(v)}
    repeated = {name: level for name, level in levels.items() if len(level.runs) > 1}
    ranks = _ranks(
        [*repeated], lambda a, b: change_between(levels[b], levels[a], least)[0] == "reduced"
    )
    places = {}
    for name, level in levels.items():
        ends = mean_of(np.array(level.runs)).bounds() if name in repeated else [level.mean] * 2
        places[name] = _place(name, Estimate(level.mean, *ends), ranks)
    return places


def _growth_places(arms: Mapping[str, ArmVerdict]) -> dict[str, Place]:
    """An arm with no leak has the range in which one could hide. An undecided one has no rank."""
    trends = {name: arm.families[0] for name, arm in arms.items() if arm.families}
    rates = {
        name: Estimate(0, 0, trend.detectable, trend.rate.unit)
        if arms[name].verdict == "no-leak"
        else trend.rate
        for name, trend in trends.items()
    }

    def is_better(one: str, other: str) -> bool:
        family = family_of(trends[other])
        same = next((trend for trend in arms[one].families if family_of(trend) == family), None)
        if not (arms[other].grows and same and (same.grows or not arms[one].grows)):
            return False
        most = same.rate.high if same.grows else same.detectable
        return most < (1 - MARGIN) * rates[other].low

    ranks = _ranks([n for n in rates if arms[n].grows or arms[n].verdict == "no-leak"], is_better)
    resources = {n: "" if trend.is_host_memory else trend.resource for n, trend in trends.items()}
    return {name: _place(name, rate, ranks, resources[name]) for name, rate in rates.items()}


def _ranks(names: Sequence[str], is_better: Callable[[str, str], bool]) -> dict[str, int]:
    return {n: 1 + sum(is_better(other, n) for other in names if other != n) for n in names}


def _place(name: str, estimate: Estimate, ranks: Mapping[str, int], resource: str = "") -> Place:
    rank = ranks.get(name)
    return Place(estimate, rank, [*ranks.values()].count(rank or 0) > 1, resource)
