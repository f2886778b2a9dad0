"""Make the runs of a verification that no earlier call has stored."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from leaklab.environments import cache
from leaklab.errors import InputError, LeaklabError
from leaklab.experiment.model import Experiment
from leaklab.runner.cases import CaseExperiment, CaseRun
from leaklab.runner.counters.host import describe_host
from leaklab.runner.display import Display
from leaklab.runner.driver import run_experiment
from leaklab.runner.executor import LocalExecutor
from leaklab.runner.request import RunRequest
from leaklab.runner.setup.workspace import SetupError
from leaklab.store.layout import Layout
from leaklab.store.reading import DamagedError, read_run
from leaklab.store.runs import METHOD, Run, write_run
from leaklab.workflow.planning.plan import attempts_in


def runs_of(source: CaseExperiment, report: Layout, display: Display, *, force: bool) -> list[Run]:
    """Return the experiment's runs. Those of the report and of earlier calls are reused."""
    planned = {run.request.key: run for run in source.runs()}
    cell = report.cell(source.folder.name, source.scale, source.target)
    stored = attempts_in(cell)

    def keep(request: RunRequest, run: Run) -> None:
        is_reusable = run.record.status == "finished" and not run.record.own_interpreter
        if is_reusable and request.key in planned:
            with suppress(OSError):  # a cache that cannot be written must not cost the verdict
                write_run(_path_in_the_cache(planned[request.key]), run)

    executor = LocalExecutor(source.workspace_of, display, keep)
    for key, run in () if force else planned.items():
        paths = (*reversed(stored.get(run.name, ())), _path_in_the_cache(run))
        if not run.skip_reason and (found := _first_reusable(paths)):
            executor.runs[key] = found
    if reused := len(executor.runs):
        display.say(f"{source.folder.name} {source.target}: {reused} of {len(planned)} runs stored")
    to_make = (run for key, run in planned.items() if key not in executor.runs)
    _set_up([run for run in to_make if not run.skip_reason], display)
    experiment = source.experiment_here()
    return run_experiment(experiment if source.repeats else _open_ended(experiment), executor)[0]


def _open_ended(experiment: Experiment) -> Experiment:
    """Start with the case's number of runs, and allow more, as changed outputs need them."""
    stopping = experiment.stopping
    arms = (replace(arm, repeats=arm.repeats or stopping.repeats) for arm in experiment.arms)
    return replace(experiment, arms=tuple(arms), stopping=replace(stopping, repeats=None))


def _set_up(runs: list[CaseRun], display: Display) -> None:
    """The user's arms come first, so that a patch that does not apply costs no measuring."""
    arms = {run.arm: run for run in runs}.values()
    for run in sorted(arms, key=lambda run: not run.request.program.added_files):
        for stage in ("environment", "build"):
            try:
                run.fill_cache(stage, display.say)
            except SetupError as error:
                is_the_patch = stage == "build" and run.arm not in run.source.based_on.values()
                kind = InputError if is_the_patch else LeaklabError
                base = run.source.based_on[run.arm]
                hint = f"\nIt goes on top of the arm {base}; --before ARM names another."
                hint *= "cannot be applied" in str(error)
                raise kind(f"{error}{hint}") from None


def _path_in_the_cache(run: CaseRun) -> Path:
    return cache.cache_root() / "runs" / run.source.folder.name / f"{run.name}-1.json"


def _first_reusable(paths: Iterable[Path]) -> Run | None:
    """A run of another machine would bring that machine's differences into the verdict."""
    here = describe_host()
    for path in paths:
        with suppress(DamagedError):
            record = (run := read_run(path)).record
            host = record.host
            is_alike = (host.cpu, host.libc, host.gpus) == (here.cpu, here.libc, here.gpus)
            is_whole = record.status == "finished" and record.method == METHOD
            if is_alike and is_whole and not record.own_interpreter:
                return run
    return None
