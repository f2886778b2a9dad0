"""Run an experiment to its verdicts: carry out its plan, judge, and add runs while in doubt."""

from collections.abc import Sequence
from itertools import groupby

from leaklab.experiment.model import Experiment
from leaklab.runner.counters.host import this_machine
from leaklab.runner.executor import LocalExecutor
from leaklab.runner.plan import further_runs, may_run_side_by_side, plan_runs
from leaklab.runner.request import RunRequest
from leaklab.store.runs import Run
from leaklab.verdict.judge import judge_runs
from leaklab.verdict.model import Verdicts


def run_experiment(experiment: Experiment, executor: LocalExecutor) -> tuple[list[Run], Verdicts]:
    """Return the experiment's runs and verdicts. Runs that the executor already has are reused."""

    def judged() -> tuple[list[Run], Verdicts]:
        runs = _runs_of(experiment, executor)
        return runs, judge_runs(runs, experiment.metric, experiment.comparisons)

    requests = [request for request in plan_runs(experiment) if request.key not in executor.runs]
    if may_run_side_by_side(requests, this_machine()):
        executor.execute(requests, jobs=len(requests))
        runs, verdicts = judged()
        # Runs share the machine's ports, so a failure or other outputs prove nothing here.
        outputs = {pair.outputs for pair in verdicts.comparisons.values()}
        if "unsure" in outputs or any(run.record.failed for run in runs):
            executor.display.say("Measuring again, one at a time: a run failed, or outputs differ.")
        else:
            requests = []
    _take_turns(experiment, requests, executor)
    while requests := further_runs(experiment, *(outcome := judged())):
        _take_turns(experiment, requests, executor)
    return outcome


def _runs_of(experiment: Experiment, executor: LocalExecutor) -> list[Run]:
    keys = sorted(executor.runs)
    return [executor.runs[key] for arm in experiment.arms for key in keys if key.arm == arm.name]


def _take_turns(
    experiment: Experiment, requests: Sequence[RunRequest], executor: LocalExecutor
) -> None:
    """After a failure, an arm is repeated only if that could still change a verdict."""
    failed: set[str] = set()

    def is_needed(arm: str) -> bool:
        pairs = [{one.before, one.after} for one in experiment.comparisons.values()]
        return any(failed.isdisjoint(pair) for pair in [p for p in pairs if arm in p] or [{arm}])

    for _, group in groupby(requests, lambda request: request.repeat):
        turn = [one for one in group if one.repeat == 1 or is_needed(one.arm.name)]
        executor.execute(turn)
        failed |= {one.arm.name for one in turn if executor.runs[one.key].record.failed}
