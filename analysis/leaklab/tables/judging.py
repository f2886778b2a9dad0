"""Judge the stored runs of a cell, and add what limits the weight of each verdict."""

from collections.abc import Mapping, Sequence

from leaklab.experiment.cases.model import NEWEST_COMPARISON, Case
from leaklab.experiment.model import Metric
from leaklab.store.runs import Run
from leaklab.store.store import StoredCell
from leaklab.tables.caveats import with_caveats, with_later_attempt, with_only_arm
from leaklab.verdict.judge import Judge, judge_runs
from leaklab.verdict.model import ArmRuns, ArmVerdict, PairVerdict, Ranking, Verdicts
from leaklab.verdict.ranking import rank_arms


def judge_cell(stored: StoredCell, runs: Sequence[Run] = ()) -> Verdicts:
    """Return the cell's verdicts. Its runs are read, unless the caller has them already."""
    verdicts = _judge(stored, runs)
    if stored.later:
        return with_later_attempt(verdicts, stored, stored.later, _judge(stored.later))
    return verdicts


def _judge(stored: StoredCell, runs: Sequence[Run] = ()) -> Verdicts:
    case = stored.cell.definition
    if not stored.has_run:
        pair = PairVerdict("not-run", stored.cell.not_run or stored.records[0].reason)
        verdicts = dict.fromkeys(case.arms, ArmVerdict("not-run", "was not run"))
        return Verdicts(verdicts, dict.fromkeys(case.comparisons, pair))
    runs = runs or stored.read_runs()
    found = judge_runs(runs, case.metric(stored.cell.scale), case.all_comparisons)
    arms, pairs, shown = ArmRuns.by_name(runs), {}, set()
    for name, one in case.all_comparisons.items():
        evidence = case.comparisons.get(name, case.first_comparison).evidence
        both = (arms[one.before], arms[one.after])
        pairs[name] = with_caveats(found.comparisons[name], case, evidence, both)
        if pairs[name].verdict != "not-run" and name != NEWEST_COMPARISON:
            shown |= {one.before, one.after}
    # What was measured is shown, also where the arm to compare it with was not run.
    for name, comparison in case.comparisons.items():
        for arm in {comparison.before, comparison.after} - shown:
            if not arms[arm].not_run:
                shown.add(arm)
                pairs[name] = with_only_arm(pairs[name], arms[arm], found.arms[arm])
    newest = pairs.pop(NEWEST_COMPARISON, None)
    verdicts = {arm: found.arms[arm] for arm in case.arms}
    ranking = _ranking(case, arms, verdicts)
    return Verdicts(verdicts, pairs, found.threshold_bytes, newest, ranking=ranking)


def _ranking(
    case: Case, arms: Mapping[str, ArmRuns], verdicts: Mapping[str, ArmVerdict]
) -> Ranking | None:
    """Where the question is another, growth is read from the curves of its runs."""
    if case.ranking is None:
        return None
    ranked = [arms[name] for name in dict.fromkeys(case.ranking.arms)]
    if case.question != "growth":
        judge = Judge(Metric("growth", case.step_wording))
        verdicts = {arm.name: judge.arm(arm) for arm in ranked if arm.steps > 1}
    return rank_arms(ranked, verdicts, case.ranking.by)
