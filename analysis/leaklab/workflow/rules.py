"""What the Snakefile asks of leaklab: the plan of a call, and its jobs' params and resources."""

import atexit
import json
import os
import shlex
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError

from leaklab.cases.archive import warnings_of
from leaklab.engine.spec import RunSpec
from leaklab.errors import EXIT_FAILED, InputError
from leaklab.files import code_sha256, hash_value, write_atomically
from leaklab.measure.host import require_linux, this_machine
from leaklab.results.layout import CELL_FILE, trace_beside
from leaklab.results.reading import read_stored
from leaklab.results.store import StoredCell, read_cell
from leaklab.tables.closing import closing_line, read_summary, restricted
from leaklab.units import counted
from leaklab.verdict.model import Verdicts
from leaklab.workers import killed_worker_as_error, workers_for
from leaklab.workflow import resources
from leaklab.workflow.attempts import with_retries
from leaklab.workflow.calls import (
    STARTER_VARIABLE,
    asked_file,
    calling,
    forced_file,
    show,
    without_traceback,
)
from leaklab.workflow.cells import judge
from leaklab.workflow.cluster import MIB
from leaklab.workflow.graph import Graph, Wildcards
from leaklab.workflow.jobs import arguments_of
from leaklab.workflow.keeping import keep_a_copy
from leaklab.workflow.plan import make_plan
from leaklab.workflow.settings import load_settings

_JUDGE = (
    "verdict",
    "engine/judge.py",
    "engine/caveats.py",
    "workflow/cells.py",
    "results/definitions.py",
    "masking.py",
    "counters.py",
    "units.py",
)


class Rules(Graph):
    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        """A job on a cluster plans again, and takes the attempts that the call has chosen."""
        # Snakemake fails on a user with no name, as containers have them.
        os.environ.setdefault("USER", str(os.getuid()))
        self._workflow, is_main = workflow, workflow.is_main_process
        settings = dict(config)
        command = settings.pop("run", {})  # from `leaklab run`
        self._workers: Executor | None = None
        self._of_the_judge = ExitStack()
        self._force, self._is_a_command = command.get("force", False), bool(command)
        self._has_results = False
        slurm = "on_slurm" in workflow.global_resources.keys() or workflow.remote_exec  # noqa: SIM118
        with without_traceback():
            require_linux()
            plan = make_plan(load_settings(settings), slurm=slurm)
            if is_main:
                plan = with_retries(plan, force=self._force)
            super().__init__(plan, lambda: workflow.dag_settings.forcerun, retry=is_main)
        layout = self.layout = plan.layout
        self.tables = [layout.samples, layout.verdicts, layout.arms, layout.trends, layout.summary]
        self.tables += [layout.junit, layout.benchmark, layout.bencher]
        self.rendered_by_hand = [*filter(Path.exists, [layout.rendered_by_hand])]
        self._asked = {cell.key for cell in plan.cells}
        self._other_cells = sorted({*layout.results.glob(f"*/*/*/{CELL_FILE}")} - {*self.cells})
        self._call, self._has_failed_before = uuid.uuid4().hex, self._must_fail
        warnings = warnings_of(cell.folder for cell in plan.cells)
        if is_main and not command:
            sys.stderr.write(warnings)
        elif is_main:  # whose standard error goes to a log
            runs = [run.path for run in plan.runs if not run.spec.skip_reason]
            work = f"{sum(not path.exists() for path in runs)} of {counted(len(runs), 'run')}"
            show(f"{warnings}{work} to measure, {command['jobs']} at a time.")
            with without_traceback():
                write_atomically(asked_file(layout), json.dumps([*self._asked]))
        machine = this_machine()
        for name, most in {"mem_mb": machine.memory_bytes // MIB, "gpu": machine.gpus}.items():
            if most and not slurm and name not in workflow.global_resources.keys():  # noqa: SIM118
                workflow.register_resource(name, most)
        # Jobs call the leaklab that planned them, whether or not it is on PATH.
        python = shlex.quote(sys.executable).replace("{", "{{").replace("}", "}}")
        function = f'leaklab() {{{{ exec {python} -P -m leaklab "$@"; }}}}'
        self.shell_prefix = f"export {STARTER_VARIABLE}={os.getpid()}; {function}; "

    def start(self) -> None:
        """A dry run does not come here."""
        stack, forced = ExitStack(), forced_file(self.layout)
        atexit.register(stack.close)
        with without_traceback():
            stack.enter_context(calling(self.layout))
            self._workers = self._of_the_judge.enter_context(workers_for(len(self.cells)))
            if self._force:
                write_atomically(forced, json.dumps([str(run.path) for run in self.plan.runs]))
            else:
                forced.unlink(missing_ok=True)
            jobs = self._workflow.dag.needrun_jobs()
            outputs = {Path(path) for job in jobs for path in job.output}
            self._has_results = bool(outputs & {*self.runs, self.layout.summary})
            for run in (run for run in self.plan.runs if run.path in outputs):
                keep_a_copy(run)

    def finish(self) -> None:
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.cancel()  # or Python waits a second for the scheduler's next wake-up
        if self.layout.summary.exists():
            summary = restricted(read_summary(self.layout), self._asked)
            print(closing_line(summary, self.layout), file=sys.stderr)
        if self._has_results and self._must_fail:
            sys.exit(EXIT_FAILED)

    @property
    def _must_fail(self) -> bool:
        """A failed run is a result to Snakemake. `leaklab run` has exit codes of its own."""
        records = () if self._is_a_command else (run.stored() for run in self.plan.runs)
        return any(record and record.failed for record in records)

    def arguments(self, wildcards: Wildcards, output: object) -> list[str]:
        """Snakemake does not track a param that takes `output`, and these may change freely."""
        return arguments_of(self.run(wildcards), self.baselines_of(wildcards))

    def threads(self, wildcards: Wildcards) -> int:
        return resources.threads(self.run(wildcards).spec, self._workflow.resource_settings.cores)

    def resources(self, *, gpu: bool = True, traced: bool = False) -> dict[str, object]:
        wanted: dict[str, Callable[[RunSpec], object]] = {
            "mem_mb": resources.traced_memory_mb if traced else resources.memory_mb,
            "runtime": resources.minutes,
            "slurm_partition": resources.partition,
            "slurm_extra": resources.other_kinds,
        } | ({"gpu": resources.gpu} if gpu else {})
        return {name: self._of_the_run(function) for name, function in wanted.items()}

    def _of_the_run(self, function: Callable[[RunSpec], object]) -> Callable[[Wildcards], object]:
        return lambda wildcards: function(self.run(wildcards).spec)

    # Snakemake's `code` trigger does not see the modules that a rule calls, so these are params.

    def judge_sha256(self, wildcards: Wildcards) -> str:
        cell, settings = self.cell(wildcards), self.plan.settings
        return hash_value(
            [
                code_sha256(*_JUDGE),
                self.damaged[cell.path] and self._call,
                [cell.folder.case.model_dump(mode="json"), cell.folder.files_sha256],
                [[run.path.name, run.spec.skip_reason] for run in cell.runs],
                [settings.repeats, settings.explain, settings.python, cell.machine.gpus],
            ]
        )

    def aggregate_sha256(self, wildcards: Wildcards) -> str:
        traces = {*self.traces, *filter(Path.exists, map(trace_beside, self.runs))}
        files = [*map(str, self.cells), *sorted(map(str, traces))]
        others = [[str(path), path.stat().st_mtime_ns] for path in self._other_cells]
        # With nothing to do, Snakemake would not come to `finish`.
        again = self._has_failed_before and self._call
        return hash_value([code_sha256("tables", "explain/explanation.py"), files, others, again])

    def report_sha256(self, wildcards: Wildcards) -> str:
        return code_sha256("__init__.py", "report", "explain/changes.py")

    # These two are called from `run:`. A process for each cell takes longer to start than to judge.

    def judge(self, wildcards: Wildcards, output: str) -> None:
        with _as_a_failed_job():
            arguments = self.cell(wildcards), self.plan.settings, Path(output)
            if self._workers:
                self._workers.submit(judge, *arguments).result()
            else:
                judge(*arguments)

    def aggregate(self) -> None:
        from leaklab.engine.judge import judge_cell
        from leaklab.tables.aggregate import write_tables  # pandas is slow to import
        from leaklab.tables.findings import JudgedCell

        self._of_the_judge.close()
        with _as_a_failed_job():
            cells = (read_cell(cell.path) for cell in self.plan.cells)
            verdicts = (read_stored(path, Verdicts) for path in self.verdicts)
            judged = [*map(JudgedCell, cells, verdicts)]
            if others := [*_readable(path.parent for path in self._other_cells)]:
                with workers_for(len(others)) as workers:
                    judged += map(JudgedCell, others, workers.map(judge_cell, others))
                judged.sort(key=lambda one: one.stored.key[:2])
            write_tables(self.layout, judged)


def _readable(folders: Iterable[Path]) -> Iterator[StoredCell]:
    """A cell that this call was not asked for must not stop it."""
    for folder in folders:
        try:
            stored = read_cell(folder)
            stored.read_runs()
        except InputError as error:
            show(f"Left out of the report: {error}")
        else:
            yield stored


@contextmanager
def _as_a_failed_job() -> Iterator[None]:
    try:
        with without_traceback(), killed_worker_as_error():
            yield
    except SystemExit:
        raise WorkflowError("The job failed.") from None
