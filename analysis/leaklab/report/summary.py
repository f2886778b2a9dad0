"""summary.json. Its keys are public: add to them, and change none."""

import json
from collections.abc import Sequence

from leaklab.report.findings import Finding, JudgedCell
from leaklab.verdict.model import ArmVerdict, Estimate

FORMAT = 1
_FAILURE_KEYS = {
    "case",
    "target",
    "scale",
    "arm",
    "repeat",
    "status",
    "ready",
    "reason",
    "log_tail",
}


Entries = tuple[list[dict[str, object]], list[dict[str, object]]]
"""Comparisons and failures."""


def entries_of(cells: Sequence[JudgedCell]) -> Entries:
    comparisons = [comparison_entry(cell, finding) for cell in cells for finding in cell.findings]
    failures = [
        record.model_dump(include=_FAILURE_KEYS)
        for cell in cells
        for record in cell.stored.records
        if record.failed
    ]
    return comparisons, failures


def summary_json(parts: Sequence[Entries]) -> str:
    comparisons, failures = ([entry for part in parts for entry in part[i]] for i in (0, 1))
    summary = {"format": FORMAT, "comparisons": comparisons, "failures": failures}
    return json.dumps(summary, indent=1, allow_nan=False) + "\n"


def comparison_entry(judged: JudgedCell, finding: Finding) -> dict[str, object]:
    cell, comparison, pair = judged.stored.cell, finding.comparison, finding.pair
    return {
        "case": cell.case,
        "target": cell.target,
        "scale": cell.scale,
        "name": finding.name,
        "question": cell.definition.question,
        "evidence": comparison.evidence,
        "verdict": pair.verdict,
        "reason": pair.reason,
        "expected": comparison.expected,
        "share_removed": None if pair.removed is None else round(pair.removed, 6),
        "threshold_bytes": judged.threshold_bytes,
        "outputs": pair.outputs,
        "compiled_only": finding.has_curves and judged.stored.compiled_only,
        "before": _arm(judged, comparison.before),
        "after": _arm(judged, comparison.after),
        "controls": [_arm(judged, name) for name in judged.controls],
    }


def _arm(judged: JudgedCell, name: str) -> dict[str, object]:
    verdict, found = judged.verdicts[name], judged.explanation_of(name)
    return {
        "arm": name,
        "verdict": verdict.verdict,
        "reason": verdict.reason,
        "runs": sum(record.was_run for record in judged.arms[name].records),
        **growth_entry(verdict),
        "share_explained": found and found.as_json()["share_explained"],
        "held": verdict.held and _estimate(verdict.held, "value"),
        "peak_bytes": verdict.peak_bytes,
        "passed_at_step": verdict.passed_at,
    }


def growth_entry(verdict: ArmVerdict) -> dict[str, object]:
    trend = verdict.families[0] if verdict.families else None
    clean = verdict.verdict == "no-leak"
    return {
        "steps": verdict.steps,
        "resource": trend and trend.resource,
        "shape": trend and trend.shape,
        "rate": trend and _estimate(trend.rate, "per_step"),
        "detectable_per_step": _rounded(trend.detectable) if trend and clean else None,
    }


def _rounded(number: float) -> float:
    """Three decimals, or as many as a rare leak of handles needs."""
    return round(float(number), 3) if abs(number) >= 1 else float(f"{number:.4g}")


def _estimate(estimate: Estimate, key: str) -> dict[str, object]:
    numbers = {key: estimate.value, "low": estimate.low, "high": estimate.high}
    return {name: _rounded(number) for name, number in numbers.items()} | {"unit": estimate.unit}
