"""What the Snakefile's rules ask for: paths, arguments and resources."""

import json
import math
import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

import leaklab
from leaklab.cases.fields import TargetName
from leaklab.cases.folder import CaseFolder
from leaklab.environments.lockfile import Lock
from leaklab.errors import LeaklabError
from leaklab.files import hash_files, hash_value
from leaklab.measure.gpu import gpus
from leaklab.measure.host import require_linux, usable_cores, usable_memory_bytes
from leaklab.measure.program import TRACING_MEMORY_BYTES
from leaklab.report.closing import closing_line, read_summary
from leaklab.report.layout import TRACE_SUFFIX, trace_beside
from leaklab.workflow.plan import PlannedRun, make_plan, with_retries
from leaklab.workflow.settings import load_settings

LOGS = Path(".snakemake/leaklab/logs")
_RUN = "{case}/{scale}/{target}/{run}"


class RunWildcards(Protocol):
    case: str
    target: TargetName
    run: str


def _place(folder: CaseFolder) -> str:
    """One spelling, which survives a move of the project: a changed parameter means a new run."""
    return os.path.relpath(folder.path.resolve())


class Rules:
    def __init__(self, config: Mapping[str, object]) -> None:
        try:
            require_linux()
            self._plan = plan = with_retries(make_plan(load_settings(config)))
        except LeaklabError as error:
            print(error, file=sys.stderr)
            sys.exit(error.exit_code)
        self._runs = {(r.spec.folder.name, r.spec.target, r.path.stem): r for r in plan.runs}
        self.results = [str(run.path) for run in plan.runs if not run.is_only_noted]
        self.traces = [str(trace_beside(run.path)) for run in plan.traced]
        self.index, self.summary = str(plan.layout.index), str(plan.layout.summary)
        self.stamp = str(plan.layout.stamp(self._report_sha256()))
        self.result = f"{plan.layout.results}/{_RUN}.json"
        self.trace = f"{plan.layout.results}/{_RUN}{TRACE_SUFFIX}"
        self.trace_log = f"{LOGS}/{_RUN}.trace.log"
        self.report_log = f"{LOGS}/report.log"
        self.measure_log = f"{LOGS}/{_RUN}.log"
        self.extras = ",".join(plan.settings.extras)
        self.machine_mb = usable_memory_bytes() // 10**6
        self.machine_gpus = len(gpus())
        # Jobs call the leaklab that planned them, whether or not it is on PATH.
        python = shlex.quote(sys.executable).replace("{", "{{").replace("}", "}}")
        self.shell_prefix = f'set -euo pipefail; leaklab() {{{{ {python} -P -m leaklab "$@"; }}}}; '

    def report_job(self, wildcards: object = None) -> str:
        """A function, because Snakemake reads the braces in a plain string as wildcards."""
        return self._plan.settings.model_dump_json()

    def measure_job(self, wildcards: RunWildcards) -> str:
        run = self._run(wildcards)
        spec = run.spec
        python = None if isinstance(spec.environment, Lock) else str(spec.environment)
        folder = _place(spec.folder)
        return json.dumps(
            [folder, spec.target, spec.scale, spec.arm, spec.repeat, python, run.attempt]
        )

    def runs_of_arm(self, wildcards: RunWildcards) -> list[str]:
        first = self._run(wildcards)
        runs = next(cell.runs for cell in self._plan.cells if cell.path == first.cell)
        return [str(run.path) for run in runs if run.spec.arm == first.spec.arm]

    def trace_memory_mb(self, wildcards: RunWildcards) -> int:
        return min(self.memory_mb(wildcards) + TRACING_MEMORY_BYTES // 10**6, self.machine_mb)

    def memory_mb(self, wildcards: RunWildcards) -> int:
        spec = self._run(wildcards).spec
        case = spec.folder.case
        limits = (case.limits, *(build.limits for build in case.builds_of(spec.arm)))
        size_bytes = max(limit.memory for limit in limits)
        return min(size_bytes // 10**6 + 1, self.machine_mb)

    def gpu(self, wildcards: RunWildcards) -> int:
        spec = self._run(wildcards).spec
        return int(spec.uses_gpu and not spec.obstacle)

    def threads(self, wildcards: RunWildcards, cores: int) -> int:
        """Snakemake takes its `cores` at their word. A case that asks for some means real ones."""
        wanted = self._run(wildcards).spec.folder.case.cores
        return 1 if wanted == 1 else math.ceil(wanted * max(1, cores / usable_cores()))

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
        return hash_value([hash_files(package, code), self.report_job(), runs, cells])
