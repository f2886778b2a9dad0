"""Put a question to an arm and to a pair, and let failures and behaviour overrule the answer."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from leaklab.results.runs import RunRecord
from leaklab.units import StepWords
from leaklab.verdict import budget, levels, retention
from leaklab.verdict.behaviour import compare_outputs, left_out
from leaklab.verdict.growth.caches import DeclaredCache
from leaklab.verdict.growth.pairs import compare_growth
from leaklab.verdict.growth.question import judge_growth
from leaklab.verdict.model import ArmRuns, ArmVerdict, PairVerdict

_ENDED_BY_A_LIMIT = ("memory-limit", "gpu-out-of-memory", "process-limit", "timeout")


@dataclass(frozen=True)
class Question:
    """All that a verdict is told of a case. Its name and its expected verdict are not."""

    judge: Callable[[ArmRuns], ArmVerdict]
    compare: Callable[[ArmVerdict, ArmVerdict], PairVerdict]
    threshold_bytes: int | None = None


def growth_question(words: StepWords, declared: Sequence[DeclaredCache] = ()) -> Question:
    return Question(
        partial(judge_growth, words=words, declared=declared), partial(compare_growth, words=words)
    )


def retention_question(phase: str, allowance_bytes: int) -> Question:
    return Question(
        partial(retention.judge_retention, phase=phase, allowance_bytes=allowance_bytes),
        partial(retention.compare_retention, allowance_bytes=allowance_bytes),
        allowance_bytes,
    )


def level_question(asked: levels.LevelQuestion) -> Question:
    return Question(partial(levels.judge_level, question=asked), levels.compare_levels)


def budget_question(reference: ArmRuns, factor: float, step_name: str) -> Question:
    if reference.not_run:
        missing = f"no budget, because {reference.name} was not run"
        return Question(
            lambda _: ArmVerdict("inconclusive", f"has {missing}"),
            lambda *_: PairVerdict("inconclusive", f"There is {missing}. {reference.not_run}"),
        )
    budget_bytes = budget.budget_from(reference, factor)
    if budget_bytes is None:
        reason = f"has no budget, because {reference.name} did not finish"
        return Question(
            lambda _: ArmVerdict("error", reason), lambda *_: PairVerdict("error", reason)
        )
    return Question(
        partial(budget.judge_budget, budget_bytes=budget_bytes, step_name=step_name),
        partial(budget.compare_budget, budget_bytes=budget_bytes),
        budget_bytes,
    )


def judge_arm(arm: ArmRuns, question: Question) -> ArmVerdict:
    """A run that a limit ended can show a leak, but never that there is none.

    Any other failure is an error whatever the samples show, though the reason still gives them.
    """
    if arm.not_run:
        return ArmVerdict("not-run", "was not run")
    failed = [record for record in arm.records if record.failed]
    if not failed:
        return _with_its_ending(question.judge(arm), arm)
    reason = failed[0].reason + _how_often(failed, arm)
    if all(record.ready for record in arm.records):
        verdict = question.judge(arm)
        if verdict.verdict == "leak":
            reason = f"{verdict.reason}, and {reason}"
            if all(record.status in _ENDED_BY_A_LIMIT for record in failed):
                return dataclasses.replace(verdict, reason=reason)
    return ArmVerdict("error", reason, arm.steps)


def _with_its_ending(verdict: ArmVerdict, arm: ArmRuns) -> ArmVerdict:
    ending = _ending(arm) if verdict.verdict == "inconclusive" else ""
    return (
        dataclasses.replace(verdict, reason=f"{verdict.reason}; it {ending}") if ending else verdict
    )


def _ending(arm: ArmRuns) -> str:
    limit = next(filter(None, (r.near_limit for r in arm.records if not r.failed)), None)
    return f"was stopped short of {limit}" if limit else ""


def judge_pair(
    before: ArmRuns, was: ArmVerdict, after: ArmRuns, now: ArmVerdict, question: Question
) -> PairVerdict:
    if reason := before.not_run or after.not_run:
        return PairVerdict("not-run", reason)
    if was.verdict == "error":
        return PairVerdict("error", f"Before {was.reason}.")
    if _breaks(before, after):
        return PairVerdict("breaks-behaviour", f"After {after.records[0].reason}; before did not.")
    if now.verdict == "error":
        return PairVerdict("error", f"After {now.reason}.")

    outputs, step = compare_outputs(before, after)
    pair = dataclasses.replace(question.compare(was, now), outputs=outputs)
    for name, arm in (("Before", before), ("After", after)):
        if pair.verdict == "inconclusive" and _ending(arm) not in pair.reason:
            pair = dataclasses.replace(pair, reason=f"{pair.reason} {name} {_ending(arm)}.")
    if outputs == "different":
        reason = f"After computes something else, first in step {step}. {pair.reason}"
        return dataclasses.replace(pair, verdict="breaks-behaviour", reason=reason)
    if outputs == "not-compared":
        reason = f"{pair.reason} Of the outputs, this was not compared: {left_out(before, after)}."
        return dataclasses.replace(pair, reason=reason)
    if outputs == "unsure" and pair.verdict in ("fixed", "reduced"):
        doubt = f"The outputs differ in step {step}, and these runs cannot rule out chance."
        return dataclasses.replace(pair, verdict="inconclusive", reason=f"{doubt} {pair.reason}")
    return pair


def judge_newest(
    was: ArmVerdict, newest: ArmRuns, now: ArmVerdict, question: Question
) -> PairVerdict:
    """Outputs are not compared: releases that lie years apart may differ in them by design."""
    if newest.not_run or was.verdict == "not-run":
        return PairVerdict("not-run", newest.not_run or "The arm with the bug was not run.")
    if was.verdict == "error":
        return PairVerdict("error", f"Before {was.reason}.")
    if now.verdict == "error":
        return PairVerdict("error", f"After {now.reason}.")
    return question.compare(was, now)


def _crashes(arm: ArmRuns) -> list[RunRecord]:
    return [r for r in arm.records if r.failed_in_step and r.status in ("raised", "crashed")]


def _breaks(before: ArmRuns, after: ArmRuns) -> bool:
    """Every run of after dies in a step that every run of before got through."""
    crashes = _crashes(after)
    if len(crashes) < len(after.records) or _crashes(before):
        return False
    latest = max(record.steps for record in crashes)
    return all(r.steps > latest or (r.steps == latest and not r.failed) for r in before.records)


def _how_often(failed: Sequence[RunRecord], arm: ArmRuns) -> str:
    return f" ({len(failed)} of {len(arm.records)} runs)" if len(failed) < len(arm.records) else ""
