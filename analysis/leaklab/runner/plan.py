"""Decide which runs an experiment needs, in which order, and which of them waits for which.

Nothing here starts a run. Snakemake, the local executor and a bundle all carry out this plan.
"""

from collections.abc import Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from leaklab.experiment.model import Arm, Experiment
from leaklab.runner.counters.host import Machine
from leaklab.runner.request import RunRequest
from leaklab.store.runs import Run
from leaklab.verdict.model import Verdicts

# Levels are compared across runs. Unless the experiment sets their number, each arm gets the
# first number of runs, and the second if those decide nothing.
LEVEL_REPEATS, MAX_LEVEL_REPEATS = 3, 6


def plan_runs(experiment: Experiment) -> list[RunRequest]:
    """List the runs that are certain to be needed. Baselines come first, and others take turns."""
    default = 1 if experiment.metric.kind == "growth" else LEVEL_REPEATS
    requests: list[RunRequest] = []
    depth: dict[str, int] = {}
    for arm, befores in _baseline_arms(experiment):
        # The judge holds each after run against every before run, so all of them are baselines.
        baselines = tuple(request.key for request in requests if request.arm.name in befores)
        repeats = arm.repeats or experiment.stopping.repeats or default
        requests += [RunRequest(experiment, arm, n, baselines) for n in range(1, repeats + 1)]
        depth[arm.name] = max((depth[before] + 1 for before in befores), default=0)
    return sorted(requests, key=lambda request: (depth[request.arm.name], request.repeat))


def further_runs(
    experiment: Experiment, runs: Sequence[Run], verdicts: Verdicts
) -> list[RunRequest]:
    """List the runs that may settle what the finished ones have left in doubt."""
    if experiment.stopping.repeats or any(run.record.failed for run in runs):
        return []
    repeats_by_arm: dict[str, int] = {}
    for name, comparison in experiment.comparisons.items():
        pair = verdicts.comparisons[name]
        if experiment.metric.kind != "growth" and pair.verdict == "inconclusive":
            repeats_by_arm |= dict.fromkeys(
                (comparison.before, comparison.after), MAX_LEVEL_REPEATS
            )
        elif pair.needs_second_before_run:
            repeats_by_arm[comparison.before] = 2
    arms = tuple(replace(a, repeats=repeats_by_arm.get(a.name, a.repeats)) for a in experiment.arms)
    made = {(run.record.arm, run.record.repeat) for run in runs}
    wanted = plan_runs(replace(experiment, arms=arms))
    return [request for request in wanted if (request.arm.name, request.repeat) not in made]


def may_run_side_by_side(requests: Sequence[RunRequest], machine: Machine) -> bool:
    """Tell whether these runs fit on the machine together, and would not disturb each other."""
    # A clock's rates depend on the machine's load, and a server is likely to want its port.
    return (
        len(requests) > 1
        and sum(request.program.cores for request in requests) <= machine.cores
        and not machine.gpus
        and all(request.asks_growth and not request.program.sampling for request in requests)
        and sum(request.program.limits.memory for request in requests) <= machine.memory_bytes
    )


def _baseline_arms(experiment: Experiment) -> list[tuple[Arm, list[str]]]:
    """An after arm that stops by itself must run until its before arm's leak would show."""
    arms = {arm.name: arm for arm in experiment.arms}
    graph: dict[str, list[str]] = {name: [] for name in arms}
    for comparison in experiment.comparisons.values():
        befores = graph[comparison.after]
        stops_by_itself = RunRequest(experiment, arms[comparison.after]).steps is None
        if stops_by_itself and comparison.before not in befores:
            befores.append(comparison.before)
            try:
                TopologicalSorter(graph).prepare()
            except CycleError:  # two arms that are compared both ways
                befores.pop()
    return [(arms[name], graph[name]) for name in TopologicalSorter(graph).static_order()]
