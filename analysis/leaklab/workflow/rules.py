"""What the Snakefile's rules ask for: paths and resources."""

import atexit
import math
import os
import shlex
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

import leaklab
from leaklab.cases.fields import TargetName
from leaklab.errors import EXIT_FAILED, LeaklabError, message_of
from leaklab.files import hash_files, hash_value
from leaklab.measure.host import require_linux
from leaklab.measure.job import this_machine
from leaklab.measure.limits import TRACING_MEMORY_BYTES
from leaklab.report.closing import closing_line, read_summary
from leaklab.report.layout import TRACE_SUFFIX, trace_beside
from leaklab.workflow.attempts import drop_damaged, with_retries
from leaklab.workflow.calls import (
    PLAN_VARIABLE,
    STARTER_VARIABLE,
    State,
    calling,
    share,
    shared_plan,
)
from leaklab.workflow.cluster import MIB, NodeKind
from leaklab.workflow.plan import PlannedRun, make_plan, memory_bytes_of
from leaklab.workflow.settings import load_settings

_RUN = "{case}/{scale}/{target}/{run}"
# A cluster's job also holds the supervisor, an installer and two Snakemakes.
JOB_MEMORY_BYTES = 1024 * MIB
ENVIRONMENT_S = 20 * 60


class RunWildcards(Protocol):
    case: str
    target: TargetName
    run: str


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except (LeaklabError, OSError) as error:
        print(message_of(error), file=sys.stderr)
        sys.exit(getattr(error, "exit_code", EXIT_FAILED))


class Rules:
    def __init__(self, config: Mapping[str, object], *, slurm: bool) -> None:
        # Snakemake fails on a user with no name, as containers have them.
        os.environ.setdefault("USER", str(os.getuid()))
        with _without_traceback():
            require_linux()
            if PLAN_VARIABLE in os.environ:
                plan = shared_plan()
            else:
                plan = with_retries(make_plan(load_settings(config), slurm=slurm))
                drop_damaged(plan)
        self._plan, logs = plan, State.of(plan.layout).logs
        self._runs = {(r.spec.folder.name, r.spec.target, r.path.stem): r for r in plan.runs}
        self.results = [str(run.path) for run in plan.runs if not run.is_only_noted]
        self.traces = [str(trace_beside(run.path)) for run in plan.traced]
        self.index, self.summary = str(plan.layout.index), str(plan.layout.summary)
        self.stamp = str(plan.layout.stamp(self._report_sha256()))
        self.result = f"{plan.layout.results}/{_RUN}.json"
        self.trace = f"{plan.layout.results}/{_RUN}{TRACE_SUFFIX}"
        self.trace_log = f"{logs}/{_RUN}.trace.log"
        self.report_log = f"{logs}/report.log"
        self.measure_log = f"{logs}/{_RUN}.log"
        machine = this_machine()
        limits = {"mem_mb": machine.memory_bytes // MIB, "gpu": machine.gpus}
        self.shared = {} if plan.is_for_slurm else {k: most for k, most in limits.items() if most}
        """What jobs on this machine must share."""
        # Jobs call the leaklab that planned them, whether or not it is on PATH.
        python = shlex.quote(sys.executable).replace("{", "{{").replace("}", "}}")
        function = f'leaklab() {{{{ exec {python} -P -m leaklab "$@"; }}}}'
        self.shell_prefix = f"export {STARTER_VARIABLE}={os.getpid()}; {function}; "

    def start(self) -> None:
        """Where Snakemake itself is the command. A dry run does not come here."""
        if PLAN_VARIABLE not in os.environ:
            stack = ExitStack()
            atexit.register(stack.close)
            with _without_traceback():
                stack.enter_context(calling(self._plan.layout))
                shared = share(self._plan)

            def interrupt(*_: object) -> None:
                shared.unlink(missing_ok=True)
                raise KeyboardInterrupt

            # Snakemake's own answer to SIGTERM is to wait for its jobs, and that can hang.
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, interrupt)

    def runs_of_arm(self, wildcards: RunWildcards) -> list[str]:
        return [str(run.path) for run in self._plan.runs_of_arm(self._run(wildcards))]

    def memory_mb(self, wildcards: RunWildcards) -> int:
        return self._memory_mb(wildcards, 0)

    def trace_memory_mb(self, wildcards: RunWildcards) -> int:
        return self._memory_mb(wildcards, TRACING_MEMORY_BYTES)

    def _memory_mb(self, wildcards: RunWildcards, more_bytes: int) -> int:
        """In SLURM's megabytes, which are MiB."""
        spec = self._run(wildcards).spec
        size_bytes = memory_bytes_of(spec.folder.case, spec.arm) + more_bytes
        if self._plan.is_for_slurm:
            size_bytes += JOB_MEMORY_BYTES
        return min(math.ceil(size_bytes / MIB), spec.machine.memory_bytes // MIB)

    def minutes(self, wildcards: RunWildcards) -> int:
        """A run may start over once, and any job may be the one that builds and prepares."""
        spec = self._run(wildcards).spec
        case, machine = spec.folder.case, spec.machine
        builds_s = sum(build.limits.time for build in case.builds_of(spec.arm))
        most_s = ENVIRONMENT_S + builds_s + case.limits.time * (2 + bool(case.prepare))
        allowed = machine.most_minutes if isinstance(machine, NodeKind) else math.inf
        return math.ceil(min(most_s / 60, allowed))

    def gpu(self, wildcards: RunWildcards) -> int:
        spec = self._run(wildcards).spec
        return int(spec.uses_gpu and not spec.obstacle)

    def partition(self, wildcards: RunWildcards) -> str:
        machine = self._run(wildcards).spec.machine
        return machine.partition if isinstance(machine, NodeKind) else ""

    def other_kinds(self, wildcards: RunWildcards) -> str:
        machine = self._run(wildcards).spec.machine
        others = machine.others if isinstance(machine, NodeKind) else ()
        return f"--exclude={','.join(others)}" if others else ""

    def threads(self, wildcards: RunWildcards, cores: int | None) -> int:
        """Snakemake takes its `cores` at their word. A case that asks for some means real ones."""
        spec = self._run(wildcards).spec
        wanted, real = spec.folder.case.cores, spec.machine.cores
        if wanted == 1 or not cores or self._plan.is_for_slurm:
            return min(wanted, real)
        return math.ceil(wanted * max(1, cores / real))

    def say_result(self) -> None:
        if self._plan.layout.summary.exists():
            print(closing_line(read_summary(self._plan.layout), self._plan.layout), file=sys.stderr)

    def _run(self, wildcards: RunWildcards) -> PlannedRun:
        return self._runs[wildcards.case, wildcards.target, wildcards.run]

    def _report_sha256(self) -> str:
        """Snakemake cannot see the code and the templates that a rule's command uses."""
        package = Path(leaklab.__file__).parent
        code = [
            path
            for path in package.rglob("*")
            if path.is_file()
            and not {"__pycache__", "bundled"} & {*path.relative_to(package).parts}
        ]
        cells = [
            (cell.folder.name, cell.target, cell.folder.case.model_dump(mode="json"))
            for cell in self._plan.cells
        ]
        runs = [str(run.path) for run in self._plan.runs]
        settings = self._plan.settings.model_dump_json()
        return hash_value([hash_files(package, code), settings, runs, cells])
