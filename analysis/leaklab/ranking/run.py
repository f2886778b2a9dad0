"""Measure many arms of one script, and rank them. An arm that fails stops no other.

Growth is measured first, as `check` does it. Levels and times come from further runs, in which
malloc is left as it is, all arms make the same steps, and the arms take turns.
"""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from leaklab.environments import cache
from leaklab.errors import EXIT_FAILED, LeaklabError
from leaklab.experiment.model import Experiment, RankedFigure
from leaklab.runner.display import Display
from leaklab.runner.driver import run_experiment
from leaklab.runner.executor import LocalExecutor
from leaklab.scripts.installing import install, names_of
from leaklab.scripts.script import Installed, Script
from leaklab.store.runs import FORMAT, Run, RunRecord
from leaklab.tables.summary import ranking_entry
from leaklab.verdict.model import ArmRuns, ArmVerdict, Ranking
from leaklab.verdict.ranking import rank_arms

# A timed run steps for this share of the time budget, and at least so often.
TIMED_SHARE, LEAST_TIMED_STEPS = 0.1, 8


@dataclass(frozen=True)
class RankedScript:
    script: Script
    ranking: Ranking
    runs: Sequence[Run]
    """The timed ones."""
    names: Mapping[str, tuple[str, ...]]
    """Of what each arm has: versions, commits, patches and variables."""
    logs: Mapping[str, str]
    """The last output of each arm that failed."""

    @property
    def exit_code(self) -> int:
        return EXIT_FAILED if any(arm.problem for arm in self.ranking.arms) else 0

    def as_json(self) -> dict[str, Any]:
        """Return the public JSON. Keys may be added to it, and none may change."""
        return {"format": FORMAT, **ranking_entry(self.ranking)}


def rank_script(script: Script, by: RankedFigure, repeats: int, display: Display) -> RankedScript:
    """Install, measure and rank the script's arms."""
    script = replace(script, has_own_view=True)
    with cache.in_use():
        installed, logs = _installed(script, display)
        failures = dict.fromkeys(logs, "cannot be installed")

        def measured(experiment: Experiment) -> tuple[list[Run], dict[str, ArmVerdict]]:
            executor = LocalExecutor(
                lambda r: nullcontext(installed[r.arm.name].workspace), display
            )
            runs, verdicts = run_experiment(experiment, executor)
            return runs, verdicts.arms

        whole = script.experiment(installed, {})
        records, growth = list[RunRecord](), dict[str, ArmVerdict]()
        if script.reproduction.script or script.options.sampling:
            runs, growth = measured(replace(whole, metric=replace(whole.metric, kind="growth")))
            # A script with no steps is refused there, and is run from start to end.
            records = [run.record for run in runs if run.record.status != "refused"]
        for record in (record for record in records if record.failed):
            failures[record.arm], logs[record.arm] = record.reason, record.log_tail
        steps = script.options.steps or _timed_steps(records, script.options.budget)
        timed = replace(
            whole,
            arms=tuple(arm for arm in whole.arms if arm.name not in failures),
            metric=replace(whole.metric, kind="peak", is_timed=True),
            stopping=replace(whole.stopping, steps=steps, repeats=repeats),
        )
        runs = measured(timed)[0]
        names = {name: names_of(script, name, one) for name, one in installed.items()}
    logs |= {run.record.arm: run.record.log_tail for run in runs if run.record.failed}
    ranking = rank_arms([*ArmRuns.by_name(runs).values()], growth, by, failures)
    return RankedScript(script, ranking, runs, names, logs)


def _installed(script: Script, display: Display) -> tuple[dict[str, Installed], dict[str, str]]:
    """Return the arms that can be installed, and why the others cannot."""
    installed, errors = {}, dict[str, LeaklabError]()
    for name in script.arms:
        try:
            installed[name] = install(script, name, display.say)
        except LeaklabError as error:
            errors[name] = error
    if not installed:
        raise next(iter(errors.values()))
    return installed, {name: str(error) for name, error in errors.items()}


def _timed_steps(records: Sequence[RunRecord], budget_s: float) -> int | None:
    """None has a script whose loop comes to an end run as it was written."""
    finished = [record for record in records if not record.failed and record.step_time_s]
    if not finished or any(r.loop and (r.loop.ended or r.loop.written_passes) for r in finished):
        return None
    affordable = TIMED_SHARE * budget_s / max(record.step_time_s or 0 for record in finished)
    return min(max(LEAST_TIMED_STEPS, round(affordable)), *(record.steps for record in finished))
