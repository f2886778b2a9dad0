"""Put a case's question to its runs."""

from collections.abc import Sequence

from leaklab.cases.fields import ScaleName
from leaklab.cases.model import Case
from leaklab.engine.caveats import with_caveats, with_later_attempt, with_only_arm
from leaklab.results.runs import Run, RunRecord
from leaklab.results.store import StoredCell
from leaklab.verdict.growth.caches import DeclaredCache
from leaklab.verdict.judge import (
    Question,
    budget_question,
    growth_question,
    judge_arm,
    judge_newest,
    judge_pair,
    level_question,
    retention_question,
)
from leaklab.verdict.model import ArmRuns, ArmVerdict, PairVerdict, Verdicts


def judge_case(
    case: Case, scale: ScaleName, runs: Sequence[Run], reruns: Sequence[RunRecord] = ()
) -> Verdicts:
    """Every arm needs a run. `reruns` only show whether an arm's outputs are the same each time."""
    arms = {
        name: ArmRuns(
            name,
            tuple(run for run in runs if run.record.arm == name),
            tuple(record for record in reruns if record.arm == name),
        )
        for name in case.arms
    }
    question = growth_question(case.step_words)
    if case.budget:
        question = budget_question(arms[case.budget.reference], case.budget.factor, case.step_name)
    elif case.phase and (allowance_bytes := case.scales[scale].allowance):
        question = retention_question(case.phase, allowance_bytes)
    elif case.question != "growth":  # made from flags, with no threshold
        question = level_question("peak" if case.question == "budget" else "retention")
    verdicts = {
        name: judge_arm(arm, _with_caches(question, case, name)) for name, arm in arms.items()
    }
    pairs, shown = {}, set()
    for name, comparison in case.comparisons.items():
        before, after = arms[comparison.before], arms[comparison.after]
        pair = judge_pair(before, verdicts[before.name], after, verdicts[after.name], question)
        pairs[name] = with_caveats(pair, case, comparison, (before, after))
        if pair.verdict != "not-run":
            shown |= {before.name, after.name}
    # What was measured is shown, also where the arm to compare it with was not run.
    for name, comparison in case.comparisons.items():
        for arm in {comparison.before, comparison.after} - shown:
            if not arms[arm].not_run:
                shown.add(arm)
                pairs[name] = with_only_arm(pairs[name], arms[arm], verdicts[arm])
    newest = None
    if case.newest_arm:
        before, after = arms[case.first_comparison.before], arms[case.newest_arm]
        newest = judge_newest(verdicts[before.name], after, verdicts[after.name], question)
        newest = with_caveats(newest, case, case.first_comparison, (before, after))
    return Verdicts(verdicts, pairs, question.threshold_bytes, newest)


def _with_caches(question: Question, case: Case, arm: str) -> Question:
    declared = [
        DeclaredCache(name, cache.entries, cache.entry_size, cache.entries_per_step)
        for name, cache in case.caches.items()
        if arm in (cache.arms or case.arms)
    ]
    return growth_question(case.step_words, declared) if declared else question


def judge_cell(stored: StoredCell, runs: Sequence[Run] = ()) -> Verdicts:
    """Its `runs` are read, unless the caller has them already."""
    verdicts = _judge_stored(stored, runs)
    if stored.later:
        return with_later_attempt(verdicts, stored, stored.later, _judge_stored(stored.later))
    return verdicts


def _judge_stored(stored: StoredCell, runs: Sequence[Run] = ()) -> Verdicts:
    case = stored.cell.definition
    if stored.has_run:
        return judge_case(case, stored.cell.scale, runs or stored.read_runs())
    pair = PairVerdict("not-run", stored.cell.not_run or stored.records[0].reason)
    arms = dict.fromkeys(case.arms, ArmVerdict("not-run", "was not run"))
    return Verdicts(arms, dict.fromkeys(case.comparisons, pair))
