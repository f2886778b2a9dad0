"""Give the Snakefile its plan, its params and resources, and the bodies of its local rules."""

import compileall
import logging
import math
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.logging import logger

from leaklab.environments import cache
from leaklab.errors import InputError, LeaklabError
from leaklab.experiment.cases.archive import warnings_of
from leaklab.files import code_sha256, hash_value
from leaklab.runner.cases import CaseRun
from leaklab.runner.counters.host import require_linux, this_machine
from leaklab.runner.process.endings import TRACING_MEMORY_BYTES
from leaklab.store.layout import CELL_FILE, trace_beside
from leaklab.store.reading import read_stored
from leaklab.store.store import StoredCell, read_cell
from leaklab.tables.judging import judge_cell
from leaklab.tables.outcomes import closing_line, read_summary, restricted
from leaklab.verdict.model import Verdicts
from leaklab.workflow.attempts import with_retries
from leaklab.workflow.cells import judge
from leaklab.workflow.graph import Graph, Wildcards
from leaklab.workflow.jobs import PARENT_VARIABLE, describe_job
from leaklab.workflow.locking import output_lock, show, without_traceback
from leaklab.workflow.planning.cluster import MIB, NodeKind
from leaklab.workflow.planning.plan import make_plan, memory_bytes_of
from leaklab.workflow.progress import Progress
from leaklab.workflow.settings import load_settings

_JUDGE = (
    *("verdict", "tables/judging.py", "tables/caveats.py", "workflow/cells.py"),
    *("store/definitions.py", "masking.py", "counters.py", "units.py"),
)
# A cluster's job also holds the supervisor, an installer and two Snakemakes.
JOB_MEMORY_BYTES = 1024 * MIB
ENVIRONMENT_S = 20 * 60


class Rules(Graph):
    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        """A job on a cluster plans again, and takes the attempts that the call has chosen."""
        self._workflow, is_main, settings = workflow, workflow.is_main_process, dict(config)
        # `leaklab run` holds the locks itself, and has exit codes of its own.
        self._command, self._locks = settings.pop("run", {}), ExitStack()
        declared = workflow.global_resources.keys()
        slurm = "on_slurm" in declared or workflow.remote_exec
        with without_traceback():
            require_linux()
            plan = make_plan(load_settings(settings), slurm=slurm)
            if is_main:
                plan = with_retries(plan, force=self._command.get("force", False))
            super().__init__(plan, lambda: workflow.dag_settings.forcerun, retry=is_main)
        layout = self.layout = plan.layout
        self.rendered_by_hand = [*filter(Path.exists, [layout.rendered_by_hand])]
        self.embedded = self.work / "embedded"
        self.no_failures = [] if self._command else [self.work / "no-failures"]
        self.asked_for, self.is_called_by_leaklab = plan.comparisons, bool(self._command)
        self._progress: Progress | None = None
        self._other_cells = sorted({*layout.results.glob(f"*/*/*/{CELL_FILE}")} - {*self.cells})
        if is_main:
            sys.stderr.write(warnings_of(cell.folder for cell in plan.cells))
        machine = this_machine()
        # Installers download one at a time, and one that waits would hold a core for nothing.
        # Go builds share their objects, and two at once would both compile all of them.
        available = {"mem_mb": machine.memory_bytes >> 20, "gpu": machine.gpus, "go_builds": 1}
        for name, most in (available | {"installers": max(1, machine.cores // 2)}).items():
            if most and not slurm and name not in declared:
                workflow.register_resource(name, most)
        # Jobs call the leaklab that planned them, whether or not it is on PATH.
        python = shlex.quote(sys.executable).replace("{", "{{").replace("}", "}}")
        function = f'leaklab() {{{{ exec {python} -P -m leaklab "$@"; }}}}'
        self.shell_prefix = (
            f"set -euo pipefail; trap '' INT; export {PARENT_VARIABLE}={os.getpid()}; {function}; "
        )

    def lock_output(self) -> None:
        """Hold the report's folder and the cache until Snakemake exits."""
        with without_traceback():
            for lock in () if self._command else (output_lock(self.layout), cache.in_use()):
                self._locks.enter_context(lock)

    def compile_bytecode(self) -> None:
        """In an editable install, PYTHONDONTWRITEBYTECODE would have each job compile leaklab."""
        if sys.dont_write_bytecode and self.pending:
            compileall.compile_dir(Path(__file__).parents[1], quiet=2, rx=re.compile("/bundled/"))

    def show_progress(self) -> None:
        """In a terminal, the bar takes the place of Snakemake's lines, which its log still has."""
        workflow, output = self._workflow, self._workflow.output_settings
        if os.isatty(1) and os.isatty(2) and not (output.verbose or output.printshellcmds):
            for handler in (one for one in logger.handlers if one.name == "DefaultStreamHandler"):
                handler.addFilter(lambda record: record.levelno > logging.INFO)
        cores = (
            min(workflow.cores, this_machine().cores)
            if workflow.local_exec
            else workflow.nodes or 1
        )
        self._progress = Progress(self.plan, cores)
        self._progress.start()

    def stop_showing_progress(self) -> None:
        """Remove the bar."""
        if self._progress:
            self._progress.stop()

    def job(self, wildcards: Wildcards, output: object) -> str:
        """Describe a job's run. Snakemake does not track a param that takes `output`."""
        return describe_job(self.run(wildcards), self.baselines_of(wildcards))

    def threads(self, wildcards: Wildcards) -> int:
        """Return the threads that a job asks for."""
        return _threads_of(self.run(wildcards).spec, self._workflow.resource_settings.cores)

    def priority(self, wildcards: Wildcards) -> int:
        """Return a job's priority, which for an environment or a build is that of its first run."""
        return -self.order[self.run(wildcards).path]

    def go_builds(self, wildcards: Wildcards) -> int:
        """Return 1 for a build of Go modules, and else 0."""
        return int(bool(getattr(self.run(wildcards).spec.environment, "go", ())))

    def resources(self, *, gpu: bool = True, traced: bool = False) -> dict[str, object]:
        """Return the functions that give a job's resources from its wildcards."""

        def function_for(name: str) -> Callable[[Wildcards], object]:
            return lambda wildcards: _resources_of(self.run(wildcards).spec, traced=traced)[name]

        names = ["mem_mb", "runtime", "slurm_partition", "slurm_extra", *["gpu"] * gpu]
        return {name: function_for(name) for name in names}

    # Snakemake's `code` trigger does not see the modules that a rule calls, so these are params.

    def judge_sha256(self, wildcards: Wildcards) -> str:
        """Hash all that decides a cell's verdicts, beside its runs."""
        cell, settings = self.cell(wildcards), self.plan.settings
        return hash_value(
            [
                code_sha256(*_JUDGE),
                [path.stat().st_mtime_ns for path in self.damaged[cell.path] if path.exists()],
                [cell.folder.case.model_dump(mode="json"), cell.folder.files_sha256],
                [[run.path.name, run.spec.skip_reason] for run in cell.runs],
                [settings.repeats, settings.explain, settings.python, cell.machine.gpus],
            ]
        )

    def aggregate_sha256(self, wildcards: Wildcards) -> str:
        """Hash all that decides the tables, beside the verdicts."""
        traces = {*self.traces, *filter(Path.exists, map(trace_beside, self.runs))}
        files = [*map(str, self.cells), *sorted(map(str, traces))]
        others = [[str(path), path.stat().st_mtime_ns] for path in self._other_cells]
        return hash_value([code_sha256("tables", "explain/explanation.py"), files, others])

    def report_sha256(self, wildcards: Wildcards) -> str:
        """Hash the code and the templates that make the pages."""
        return code_sha256("__init__.py", "report", "explain/changes.py")

    # These are called from `run:`. A process for each cell takes longer to start than to judge.

    def judge(self, wildcards: Wildcards, output: str) -> None:
        """Store a cell, and write its verdicts."""
        with _as_a_failed_job():
            judge(self.cell(wildcards), self.plan.settings, Path(output))

    def aggregate(self) -> None:
        """Write the tables of this call's cells, and of those that earlier calls have stored."""
        from leaklab.tables.aggregate import write_tables  # pandas is slow to import
        from leaklab.tables.findings import JudgedCell

        with _as_a_failed_job():
            cells = (read_cell(cell.path) for cell in self.plan.cells)
            verdicts = (read_stored(path, Verdicts) for path in self.verdicts)
            judged = [*map(JudgedCell, cells, verdicts)]
            if others := [JudgedCell(*found) for found in _judged(self._other_cells)]:
                judged = sorted([*judged, *others], key=lambda one: one.stored.key[:2])
            write_tables(self.layout, judged)

    def check(self) -> None:
        """Fail if a run has failed. To the other rules that is a result, so the report renders."""
        with _as_a_failed_job():
            summary = restricted(read_summary(self.layout), self.asked_for)
            if summary["failures"]:
                raise LeaklabError(closing_line(summary, self.layout))


def _judged(cell_files: Iterable[Path]) -> Iterator[tuple[StoredCell, Verdicts]]:
    """A cell that this call was not asked for must not stop it."""
    for path in cell_files:
        try:
            yield (stored := read_cell(path.parent)), judge_cell(stored)
        except InputError as error:
            show(f"Left out of the report: {error}")


@contextmanager
def _as_a_failed_job() -> Iterator[None]:
    try:
        with without_traceback():
            yield
    except SystemExit:
        raise WorkflowError("The job failed.") from None


def _resources_of(run: CaseRun, *, traced: bool) -> dict[str, object]:
    """Return Snakemake's resources for a run or its build. SLURM's megabytes are MiB."""
    case, machine = run.source.folder.case, run.source.machine
    node = machine if isinstance(machine, NodeKind) else None
    size_bytes = memory_bytes_of(case, run.arm) + TRACING_MEMORY_BYTES * traced
    size_bytes += JOB_MEMORY_BYTES if node else 0
    # A run may start over once, and fills the cache itself with whatever that lacks.
    builds_s = sum(build.limits.time for build in case.builds_of(run.arm))
    most_s = ENVIRONMENT_S + builds_s + case.limits.time * (2 + bool(case.prepare))
    return {
        "mem_mb": min(math.ceil(size_bytes / MIB), machine.memory_bytes // MIB),
        "runtime": math.ceil(min(most_s / 60, node.most_minutes if node else math.inf)),
        "gpu": int(run.source.uses_gpu and not run.skip_reason),
        "slurm_partition": node.partition if node else "",
        "slurm_extra": f"--exclude={','.join(node.others)}" if node and node.others else "",
    }


def _threads_of(run: CaseRun, cores: int | None) -> int:
    """Return the threads that give a run its real cores, whatever `--cores` claims."""
    wanted, machine = run.request.program.cores, run.source.machine
    if wanted == 1 or not cores or isinstance(machine, NodeKind):
        return min(wanted, machine.cores)
    return math.ceil(wanted * max(1, cores / machine.cores))
