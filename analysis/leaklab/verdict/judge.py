"""Give the verdicts on an experiment's runs. This is the one judge of every entry point.

It is told the metric and the comparisons, and never a case's name or its expected verdict. Failures
and changed behaviour overrule what the metric says.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from leaklab.experiment.model import Comparison, Metric
from leaklab.store.runs import LimitStatus, Run, RunRecord
from leaklab.verdict.behaviour import compare_outputs, left_out
from leaklab.verdict.growth.pairs import compare_growth
from leaklab.verdict.growth.question import judge_growth
from leaklab.verdict.growth.wording import has_garbage, has_resident_growth
from leaklab.verdict.levels import compare_levels, judge_levels, memory_budget_bytes
from leaklab.verdict.model import ArmRuns, ArmVerdict, PairVerdict, Verdicts

_OUTSIDE = "outside its own view of the working folder"


def judge_runs(
    runs: Sequence[Run], metric: Metric, comparisons: Mapping[str, Comparison]
) -> Verdicts:
    """Judge each arm and each comparison. Every arm that is compared needs a run."""
    arms, judge = ArmRuns.by_name(runs), Judge(metric, metric.allowance_bytes)
    if metric.reference_arm:
        reference = arms[metric.reference_arm]
        threshold_bytes = memory_budget_bytes(reference, metric.memory_budget_factor)
        judge = Judge(metric, threshold_bytes, reference)
    verdicts = {name: judge.arm(arm) for name, arm in arms.items()}
    pairs = {}
    for name, one in comparisons.items():
        was, now = ((arms[arm], verdicts[arm]) for arm in (one.before, one.after))
        pairs[name] = judge.pair(*was, *now, compares_behaviour=one.compares_behaviour)
    return Verdicts(verdicts, pairs, judge.threshold_bytes)


@dataclass(frozen=True)
class Judge:
    metric: Metric
    threshold_bytes: int | None = None
    reference: ArmRuns | None = None
    """The arm whose peak sets the threshold, if one does."""

    def arm(self, arm: ArmRuns) -> ArmVerdict:
        """Judge one arm. A run that a limit ended can show a leak, but never that there is none.

        Any other failure is an error whatever the samples show, though the reason still gives them.
        """
        if arm.not_run:
            return ArmVerdict("not-run", "was not run")
        if not (failed := [record for record in arm.records if record.failed]):
            verdict = self._by_metric(arm)
            ending = _ending(arm) if verdict.verdict == "inconclusive" else ""
            return replace(verdict, reason=f"{verdict.reason}; it {ending}") if ending else verdict
        reason = failed[0].reason
        if len(failed) < len(arm.records):
            reason += f" ({len(failed)} of {len(arm.records)} runs)"
        are_ready = all(record.ready for record in arm.records)
        if are_ready and (verdict := self._by_metric(arm)).verdict == "leak":
            reason = f"{verdict.reason}, and {reason}"
            if all(record.status in get_args(LimitStatus) for record in failed):
                return replace(verdict, reason=reason)
        return ArmVerdict("error", reason, arm.steps)

    def _by_metric(self, arm: ArmRuns) -> ArmVerdict:
        if self.metric.kind == "growth":
            return self._growth(arm)
        if self.reference and self.threshold_bytes is None:
            missing = f"has no budget, because {self.reference.name}"
            if self.reference.not_run:
                return ArmVerdict("inconclusive", f"{missing} was not run")
            return ArmVerdict("error", f"{missing} did not finish")
        return judge_levels(arm, self.metric, self.threshold_bytes)

    def _growth(self, arm: ArmRuns) -> ArmVerdict:
        """A leak that ends with what its own first run has left behind would pass for fixed."""

        def judged(*runs: Run) -> ArmVerdict:
            declared = self.metric.caches_by_arm.get(arm.name, ())
            return judge_growth(replace(arm, runs=runs), self.metric.wording, declared)

        first, *later = arm.runs
        effect = first.record.shared_effect
        if effect and later and _grows(judged(first)) and not _grows(judged(*later)):
            reason = f"grows only in its first run, which was seen to {effect}, {_OUTSIDE}"
            return ArmVerdict("inconclusive", reason, arm.steps)
        return judged(*arm.runs)

    def compare(self, was: ArmVerdict, now: ArmVerdict) -> PairVerdict:
        """Compare two judged arms by the metric alone."""
        if self.metric.kind == "growth":
            return compare_growth(was, now, self.metric.wording)
        if self.reference and self.reference.not_run:
            missing = f"There is no budget, because {self.reference.name} was not run."
            return PairVerdict("inconclusive", f"{missing} {self.reference.not_run}")
        return compare_levels(was, now, self.metric, self.threshold_bytes)

    def pair(
        self,
        before: ArmRuns,
        was: ArmVerdict,
        after: ArmRuns,
        now: ArmVerdict,
        *,
        compares_behaviour: bool = True,
    ) -> PairVerdict:
        """Give the verdict on a fix, from the runs and the verdicts of its two arms."""
        if reason := before.not_run or after.not_run:
            return PairVerdict("not-run", reason)
        if was.verdict == "error":
            return PairVerdict("error", f"Before {was.reason}.")
        if compares_behaviour and _breaks(before, after):
            return PairVerdict(
                "breaks-behaviour", f"After {after.records[0].reason}; before did not."
            )
        if now.verdict == "error":
            return PairVerdict("error", f"After {now.reason}.")
        pair = self.compare(was, now)
        for name, arm in (("Before", before), ("After", after)):
            if pair.verdict == "inconclusive" and _ending(arm) not in pair.reason:
                pair = replace(pair, reason=f"{pair.reason} {name} {_ending(arm)}.")
        pair = _with_shared_state(pair, before, after)
        return _with_outputs(pair, before, after) if compares_behaviour else pair


def _grows(verdict: ArmVerdict) -> bool:
    return verdict.grows or has_garbage(verdict) or has_resident_growth(verdict)


def _ending(arm: ArmRuns) -> str:
    limit = next(filter(None, (r.near_limit for r in arm.records if not r.failed)), None)
    return f"was stopped short of {limit}" if limit else ""


def _in_doubt(pair: PairVerdict, doubt: str) -> PairVerdict:
    return replace(
        pair, verdict="inconclusive", reason=f"{doubt} {pair.reason}", share_removed=None
    )


def _with_shared_state(pair: PairVerdict, before: ArmRuns, after: ArmRuns) -> PairVerdict:
    """The after arm starts from whatever the before arm has left outside its own view.

    So a fix counts only if a second run of the before arm, which has that same start, still leaks.
    """
    of_before, of_after = (arm.records[0].shared_effect for arm in (before, after))
    if pair.verdict == "not-reproduced" and of_after and not of_before:
        seen = f"The after arm was seen to {of_after}, {_OUTSIDE}"
        return _in_doubt(pair, f"{seen}, which the before arm may have read.")
    if pair.verdict in ("fixed", "reduced") and of_before and len(before.runs) == 1:
        pair = _in_doubt(pair, f"The before arm was seen to {of_before}, {_OUTSIDE}.")
        return replace(pair, needs_second_before_run=True)
    return pair


def _with_outputs(pair: PairVerdict, before: ArmRuns, after: ArmRuns) -> PairVerdict:
    outputs, step = compare_outputs(before, after)
    pair = replace(pair, outputs=outputs)
    if outputs == "different":
        reason = f"The after arm computes something else, first in step {step}. {pair.reason}"
        return replace(pair, verdict="breaks-behaviour", reason=reason)
    if outputs == "not-compared":
        left = f"Of the outputs, this was not compared: {left_out(before, after)}."
        return replace(pair, reason=f"{pair.reason} {left}")
    if outputs == "unsure" and pair.verdict in ("fixed", "reduced"):
        doubt = f"The outputs differ in step {step}, and these runs cannot rule out chance."
        pair = _in_doubt(pair, doubt)
    # Only a second run of the before arm can tell another result from a random one.
    return replace(pair, needs_second_before_run=True) if outputs == "unsure" else pair


def _crashes(arm: ArmRuns) -> list[RunRecord]:
    return [r for r in arm.records if r.ready and r.status in ("raised", "crashed")]


def _breaks(before: ArmRuns, after: ArmRuns) -> bool:
    """Every run of the after arm dies in a step that every run of the before arm got through."""
    crashes = _crashes(after)
    if len(crashes) < len(after.records) or _crashes(before):
        return False
    latest = max(record.steps for record in crashes)
    return all(r.steps > latest or (r.steps == latest and not r.failed) for r in before.records)
