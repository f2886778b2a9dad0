"""Name the files that the rules make, and which of them each job needs."""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from leaklab.environments.lockfile import Lock
from leaklab.store.layout import CELL_FILE, trace_beside
from leaklab.workflow.attempts import status_file
from leaklab.workflow.locking import work_folder
from leaklab.workflow.planning.choices import CITED_FIX, CONTROLS, stage_of
from leaklab.workflow.planning.cluster import NodeKind
from leaklab.workflow.planning.plan import Plan, PlannedCell, PlannedRun, traced_runs
from leaklab.workflow.replacing import damaged_files

_RULES = ("environment", "build", "measure", "judge")
Wildcards = Mapping[str, Any]


class Graph:
    def __init__(
        self, plan: Plan, forced_rules: Callable[[], Collection[str]], *, retry: bool
    ) -> None:
        self.plan, self._forced_rules = plan, forced_rules
        self.work = work_folder(plan.layout)
        self._cells = {(cell.folder.name, cell.target): cell for cell in plan.cells}
        self._status = functools.cache(lambda s, key: status_file(self.work / s, key, retry=retry))
        runs = [run for run in plan.runs if not run.is_skipped]
        self.runs = {run.path for run in runs}
        self.traces = [
            trace_beside(run.path)
            for cell in plan.cells
            for run in traced_runs(cell, plan.settings)
        ]
        self.verdicts = [self.verdicts_of(cell) for cell in plan.cells]
        self.cells = [cell.path / CELL_FILE for cell in plan.cells]
        pending = [run for run in runs if not run.path.exists()]
        runs = _most_telling_first(plan, runs)
        self.order = {run.path: place for place, run in enumerate(runs)}
        self._users = {
            path.stem.rpartition("-")[0]: run for run in runs[::-1] for path in self._set_up(run)
        }
        wanted = (*(p for run in pending for p in (run.path, *self._set_up(run))), *self.verdicts)
        self.pending = [run.path for run in pending]
        self._crowded_out = [run.path for run in pending if _is_crowded_out(run)]
        self.damaged = {cell.path: damaged_files(cell) for cell in plan.cells}
        self._to_make = {path for path in (*wanted, *self.traces) if not path.exists()}
        self._to_make.update(*self.damaged.values())

    def cell(self, wildcards: Wildcards) -> PlannedCell:
        """Return the cell that a job belongs to."""
        return self._cells[wildcards["case"], wildcards["target"]]

    def run(self, wildcards: Wildcards) -> PlannedRun:
        """Return a job's run, or for an environment or a build, the first run that needs it."""
        if key := wildcards.get("key"):
            return self._users[key]
        arm, repeat, _ = str(wildcards.get("run")).split(".")
        runs = self.cell(wildcards).runs
        return next(r for r in runs if (r.spec.arm, r.spec.request.repeat) == (arm, int(repeat)))

    def baselines_of(self, wildcards: Wildcards) -> list[Path]:
        """Return the files of the runs whose leaks a job's run must rule out."""
        spec = self.run(wildcards).spec
        runs = self._cells[spec.source.folder.name, spec.source.target].runs
        paths = {run.spec.request.key: run.path for run in runs}
        return [paths[key] for key in spec.request.baselines]

    def verdicts_of(self, cell: PlannedCell) -> Path:
        """Return the file of a cell's verdicts."""
        return self.work / "verdicts" / f"{cell.path.relative_to(self.plan.layout.results)}.json"

    def lock(self, wildcards: Wildcards) -> list[str]:
        """Return the lock that an `environment` job installs."""
        spec = self.run(wildcards).spec
        folder = spec.source.folder
        return _ancient([folder.lock_path(folder.case.environment_of(spec.arm))])

    def case_files(self, wildcards: Wildcards) -> list[str]:
        """Return the files that a job's run can read."""
        return _ancient(self.run(wildcards).spec.source.folder.files)

    def environment(self, wildcards: Wildcards) -> list[str]:
        """Return the environment that a `build` job waits for."""
        environment, build = self._set_up(self.run(wildcards))
        return self._edges("environment", [environment], build)

    def environment_and_build(self, wildcards: Wildcards) -> list[str]:
        """Return the environment and the build that a `measure` job waits for."""
        run = self.run(wildcards)
        needs = zip(_RULES, self._set_up(run), strict=False)
        return [edge for rule, path in needs for edge in self._edges(rule, [path], run.path)]

    def baselines(self, wildcards: Wildcards) -> list[str]:
        """Return the runs that a `measure` job waits for."""
        run, own = self.run(wildcards), self.baselines_of(wildcards)
        made = [path for path in own if path in self.runs]
        is_control = stage_of(run.spec.source.folder.case, run.spec.arm) == CONTROLS
        first = self._crowded_out if is_control and run.path in self._to_make else []
        return self._edges("measure", [*dict.fromkeys([*made, *first])], run.path)

    def runs_of_cell(self, wildcards: Wildcards) -> list[Path]:
        """Return the runs that a `judge` job waits for."""
        return [run.path for run in self.cell(wildcards).runs if run.path in self.runs]

    def judged_run(self, wildcards: Wildcards) -> list[str]:
        """Return the run that a `trace` job waits for."""
        path = self.run(wildcards).path
        return self._edges("measure", [path], trace_beside(path))

    def its_verdicts(self, wildcards: Wildcards) -> list[str]:
        """Return the verdicts that a `trace` job waits for."""
        verdicts = self.verdicts_of(self.cell(wildcards))
        return self._edges("judge", [verdicts], trace_beside(self.run(wildcards).path))

    def _set_up(self, run: PlannedRun) -> list[Path]:
        """Its environment and its build. In an interpreter of the user's, each run builds anew."""
        spec = run.spec
        if not isinstance(spec.environment, Lock) or spec.skip_reason:
            return []
        builds = [self._status("builds", build.key)] if (build := spec.request.arm.build) else []
        return [self._status("environments", spec.environment.key), *builds]

    def _edges(self, rule: str, inputs: Sequence[Path], output: Path) -> list[str]:
        """The inputs from that rule, for a job whose output's name holds all that decides it.

        Such an output stands until it is forced. `ancient` alone cannot say so: Snakemake redoes
        every job whose ancient input is missing and about to be made.
        """
        is_forced = {*_RULES[: _RULES.index(rule) + 1]} & {*self._forced_rules()}
        if is_forced or output in self._to_make:
            return [*map(str, inputs)]
        return _ancient(path for path in inputs if path not in self._to_make)


def _is_crowded_out(run: PlannedRun) -> bool:
    """Tell whether it is a cited fix's, and needs all cores. Whatever its priority, Snakemake
    would hand each core that comes free to a smaller job, so the controls have to wait for it.
    """
    source, request = run.spec.source, run.spec.request
    # One that waits for other runs itself is left out, so that no cycle can come of this.
    if request.baselines or isinstance(source.machine, NodeKind):
        return False
    is_cited = stage_of(source.folder.case, run.spec.arm) == CITED_FIX
    return is_cited and 1 < source.machine.cores <= request.program.cores


def _most_telling_first(plan: Plan, runs: Sequence[PlannedRun]) -> list[PlannedRun]:
    """Cited fixes come first, on llvm before cuda, and controls come last.

    Among cases, those whose environment serves the most runs come first.
    """
    locks = [run.spec.environment for run in runs if isinstance(run.spec.environment, Lock)]
    uses = Counter(lock.key for lock in locks)
    served = {
        cell.path: max((uses[getattr(r.spec.environment, "key", "")] for r in cell.runs), default=0)
        for cell in plan.cells
    }
    places = {cell.path: place for place, cell in enumerate(plan.cells)}

    def order(run: PlannedRun) -> tuple[int, ...]:
        source, cell = run.spec.source, run.path.parent
        stage = stage_of(source.folder.case, run.spec.arm)
        return stage, source.target != "llvm", -served[cell], places[cell]

    return sorted(runs, key=order)


def _ancient(paths: Iterable[Path]) -> list[str]:
    """Snakemake would read braces in a name as a wildcard."""
    return [ancient(str(path)) for path in paths if not {"{", "}"} & {*str(path)}]
