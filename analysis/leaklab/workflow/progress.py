"""Follow a running workflow. Show each verdict as it is known, and how much is left."""

import os
import shutil
import threading
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean

from leaklab.errors import LeaklabError
from leaklab.store.reading import read_run
from leaklab.store.runs import RunRecord
from leaklab.tables.caveats import with_caveats
from leaklab.tables.effects import effect_of
from leaklab.verdict.judge import judge_runs
from leaklab.verdict.model import ArmRuns
from leaklab.workflow.locking import CLEAR_LINE, show
from leaklab.workflow.planning.plan import Plan, PlannedCell, PlannedRun

LOOK_S, BAR_WIDTH = 0.5, 24
# A job takes about this much longer than its run.
START_S = 0.5


class Progress(threading.Thread):
    """It looks for the files that jobs leave, so it also follows those on a cluster."""

    def __init__(self, plan: Plan, cores: int) -> None:
        super().__init__(daemon=True)
        self._cores, self._stopped, self._has_a_bar = cores, threading.Event(), os.isatty(1)
        self._pending = [run for run in plan.runs if not (run.is_skipped or run.path.exists())]
        self._count, self._made = len(self._pending), list[RunRecord]()
        asked_for = plan.comparisons
        self._undecided = [
            (cell, name)
            for cell in plan.cells
            for name in cell.folder.case.comparisons
            if (*cell.key, name) in asked_for
            and not any(run.is_skipped for run in _runs_for(cell, name))
            and not all(run.path.exists() for run in _runs_for(cell, name))
        ]

    def run(self) -> None:
        while self._pending and not self._stopped.wait(LOOK_S):
            self._look()
        self._draw("")

    def stop(self) -> None:
        """Return once the bar is gone."""
        self._stopped.set()
        self.join()

    def _look(self) -> None:
        finished = [run for run in self._pending if run.path.exists()]
        self._pending = [run for run in self._pending if not any(run is one for one in finished)]
        self._made += filter(None, (run.stored() for run in finished))
        waiting = {run.path for run in self._pending}
        for cell, name in [*self._undecided] if finished else ():
            if waiting.isdisjoint(run.path for run in _runs_for(cell, name)):
                self._undecided = [u for u in self._undecided if u[0] is not cell or u[1] != name]
                with suppress(LeaklabError):  # the rule `judge` has the last word, and says why
                    show(_verdict_line(cell, name) + f" [{self._status()}]" * (not self._has_a_bar))
        filled = BAR_WIDTH * (self._count - len(self._pending)) // self._count
        self._draw(f"[{'#' * filled:-<{BAR_WIDTH}}] {self._status()}")

    def _draw(self, line: str) -> None:
        with suppress(OSError):
            if self._has_a_bar:
                os.write(
                    1, f"{CLEAR_LINE}{line[: shutil.get_terminal_size().columns - 1]}".encode()
                )

    def _status(self) -> str:
        done = f"{self._count - len(self._pending)} of {self._count} runs"
        if not (self._made and self._pending):
            return done
        left_s = seconds_left(self._pending, self._made, self._cores)
        return (
            f"{done}, about {f'{left_s / 60:.0f} min' if left_s > 90 else f'{left_s:.0f} s'} left"
        )


def seconds_left(pending: Sequence[PlannedRun], made: Sequence[RunRecord], cores: int) -> float:
    """Expect each run to take as long as its case's have, or else as those of the average case."""
    durations: dict[str, list[float]] = {}
    for record in made:
        durations.setdefault(record.case, []).append(record.duration_s + START_S)
    by_case = {case: fmean(values) for case, values in durations.items()}
    usual_s = fmean(by_case.values())
    return sum(
        by_case.get(run.spec.request.key.case, usual_s)
        * min(1, run.spec.request.program.cores / min(cores, len(pending)))
        for run in pending
    )


def _runs_for(cell: PlannedCell, comparison: str) -> list[PlannedRun]:
    case = cell.folder.case
    one = case.comparisons[comparison]
    arms = (one.before, one.after, case.budget and case.budget.reference)
    return [run for run in cell.runs if run.spec.arm in arms]


def _verdict_line(cell: PlannedCell, name: str) -> str:
    case = cell.folder.case
    one, target = case.comparisons[name], cell.target
    runs = [read_run(run.path) for run in _runs_for(cell, name)]
    metric = cell.runs[0].spec.request.experiment.metric
    verdicts = judge_runs(runs, metric, {name: case.all_comparisons[name]})
    arms = ArmRuns.by_name(runs)
    both = (arms[one.before], arms[one.after])
    pair = with_caveats(verdicts.comparisons[name], case, one.evidence, both)
    verdicts.comparisons[name] = pair
    return (
        f"=> {cell.folder.name} {target} {name}: {pair.verdict}, {effect_of(case, verdicts, name)}"
    )
