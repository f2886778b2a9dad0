"""Make the entries of summary.json. Its keys are public: add to them, and change none."""

from dataclasses import asdict
from typing import Any, get_args

from leaklab.experiment.model import RankedFigure
from leaklab.store.store import StoredCell
from leaklab.tables.effects import effect_of
from leaklab.tables.findings import Finding, JudgedCell
from leaklab.verdict.model import ArmVerdict, Estimate, Place, RankedArm, Ranking

_FAILURE_KEYS = (
    *("case", "target", "scale", "arm", "repeat"),
    *("status", "reason", "ready", "log_tail"),
)
Entry = dict[str, Any]


def failure_entries(stored: StoredCell) -> list[Entry]:
    """Return an entry for each failed run of a cell's latest attempt."""
    failed = (record for record in (stored.later or stored).records if record.failed)
    return [{key: getattr(record, key) for key in _FAILURE_KEYS} for record in failed]


def comparison_entry(judged: JudgedCell, finding: Finding) -> Entry:
    """Return the entry of one comparison."""
    cell, comparison, pair = judged.stored.cell, finding.comparison, finding.pair
    later = judged.verdicts.later.get(finding.name)
    return {
        "case": cell.case,
        "target": cell.target,
        "scale": cell.scale,
        "name": finding.name,
        "question": cell.definition.question,
        "evidence": comparison.evidence,
        "verdict": pair.verdict,
        "reason": pair.reason,
        "effect": effect_of(cell.definition, judged.verdicts, finding.name),
        "expected": comparison.expected,
        "share_removed": None if pair.share_removed is None else round(pair.share_removed, 6),
        "threshold_bytes": judged.verdicts.threshold_bytes,
        "outputs": pair.outputs,
        "compiled_only": finding.has_curves and judged.stored.compiled_only,
        "before": _arm(judged, comparison.before),
        "after": _arm(judged, comparison.after),
        "controls": [_arm(judged, name) for name in judged.controls],
        "later_attempt": later and asdict(later),
        "newest": judged.newest and asdict(judged.newest),
    }


def ranking_entry(ranking: Ranking) -> Entry:
    """Return the entry of a ranking."""
    arms = [*map(_ranked_arm, ranking.arms)]
    return {"by": ranking.by, "runs": ranking.runs, "steps": ranking.steps, "arms": arms}


def _ranked_arm(arm: RankedArm) -> Entry:
    figures = {one: _place(one, arm.places.get(one)) for one in get_args(RankedFigure)}
    return {"arm": arm.name, "problem": arm.problem or None, "outputs": arm.outputs, **figures}


def _place(figure: str, place: Place | None) -> Entry | None:
    if place is None:
        return None
    unit = "seconds" if figure == "time" else place.estimate.unit
    ranks = {"unit": unit, "rank": place.rank, "tied": place.is_tied}
    return estimate_entry(place.estimate, "value") | ranks


def _arm(judged: JudgedCell, name: str) -> Entry:
    verdict, found = judged.verdicts.arms[name], judged.explanation_of(name)
    return {
        "arm": name,
        "verdict": verdict.verdict,
        "reason": verdict.reason,
        "runs": sum(record.was_run for record in judged.stored.records_of(name)),
        **growth_entry(verdict),
        "share_explained": found and found.as_json()["share_explained"],
        "held": verdict.held and estimate_entry(verdict.held, "value"),
        "peak_bytes": verdict.peak_bytes,
        "passed_at_step": verdict.exceeded_at,
    }


def growth_entry(verdict: ArmVerdict) -> Entry:
    """Return the keys that describe an arm's growth."""
    trend = verdict.families[0] if verdict.families else None
    clean, observed = verdict.verdict == "no-leak", verdict.observed
    return {
        "steps": verdict.steps,
        "resource": trend and trend.resource,
        "shape": trend and trend.shape,
        "rate": trend and estimate_entry(trend.rate, "per_step"),
        "detectable_per_step": _rounded(trend.detectable) if trend and clean else None,
        "proof": trend and trend.proof,
        "lost_per_step": None if observed.lost_bytes is None else _rounded(observed.lost_bytes),
        "held_by": observed.held_by,
        "caches": [asdict(cache) for cache in observed.caches],
        "references": [{"object": d.object, "per_step": d.per_step} for d in observed.references],
        "garbage_per_step": observed.garbage_bytes,
        "resident_growth": observed.resident and _rounded(observed.resident.value),
    }


def _rounded(number: float) -> float:
    """Three decimals, or as many as a rare leak of handles needs."""
    return round(float(number), 3) if abs(number) >= 1 else float(f"{number:.4g}")


def estimate_entry(estimate: Estimate, key: str) -> Entry:
    """Return an estimate's rounded numbers, with its value under `key`."""
    numbers = {key: estimate.value, "low": estimate.low, "high": estimate.high}
    return {name: _rounded(number) for name, number in numbers.items()} | {"unit": estimate.unit}
