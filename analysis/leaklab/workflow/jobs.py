"""Do the jobs that are processes of their own, on this machine or on a cluster's node."""

import json
import os
import signal
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import leaklab
from leaklab.environments.lockfile import read_lock
from leaklab.errors import LeaklabError
from leaklab.experiment.cases.folder import load_folder
from leaklab.files import reserve_disk_space, write_atomically
from leaklab.runner.cases import CaseExperiment, CaseRun
from leaklab.runner.counters.host import Machine, describe_host
from leaklab.runner.display import CaseDisplay
from leaklab.runner.executor import LocalExecutor
from leaklab.runner.request import RunRequest
from leaklab.runner.setup.workspace import SetupError, Workspace
from leaklab.store.layout import Layout
from leaklab.store.reading import read_run
from leaklab.store.runs import timestamp, write_record, write_run
from leaklab.store.traces import Trace, TraceRecord
from leaklab.verdict.model import GROWING
from leaklab.watchdog import exit_with_parent
from leaklab.workflow.locking import show, without_traceback
from leaklab.workflow.replacing import copy_if_finished

if TYPE_CHECKING:  # it would have every job import NumPy
    from leaklab.workflow.planning.plan import PlannedRun

# This holds the process id of the Snakemake that starts a job.
PARENT_VARIABLE = "LEAKLAB_SNAKEMAKE"
RESULT_BYTES = 4 * 2**20


def describe_job(run: "PlannedRun", baselines: Sequence[Path]) -> str:
    """Return the JSON from which a job finds its run again."""
    source = run.spec.source
    pythons = {arm: one for arm, one in source.environments.items() if isinstance(one, Path)}
    job: dict[str, object] = {"folder": source.folder.path, "target": source.target}
    job |= {"scale": source.scale, "extras": source.extras, "repeats": source.repeats}
    job |= {"cores": source.machine.cores, "gpus": source.machine.gpus, "name": run.spec.name}
    job |= {"run": run.path, "next_attempt": run.next_attempt, "baselines": baselines}
    return json.dumps(job | {"pythons": pythons}, default=str)


def do_job(job: Namespace) -> None:
    """Do the job of one rule. It ends when its Snakemake does, even if that was killed."""
    exit_with_parent(signal.SIGTERM)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # its shell has it ignored until now
    if os.getppid() != int(os.environ[PARENT_VARIABLE]):
        raise KeyboardInterrupt

    def say(line: str) -> None:
        show(line)
        with suppress(OSError), job.log.open("a", encoding="utf-8", errors="replace") as stream:
            stream.write(f"{line}\n")

    with without_traceback():
        if job.rule == "report":
            from leaklab.report.render import render  # pandas is slow to import

            render(Layout(Path(job.subject)), job.output)
        else:
            vars(job).update(json.loads(job.subject))
            do = {"measure": _measure, "trace": _trace}.get(job.rule, _fill_cache)
            do(_run_of(job), job, CaseDisplay(say))


def _run_of(job: Namespace) -> CaseRun:
    folder = load_folder(Path(job.folder)).on(job.target)
    environments = {
        arm: Path(job.pythons[arm])
        if arm in job.pythons
        else read_lock(folder, folder.case.environment_of(arm))
        for arm in folder.case.arms
    }
    choices = ((*job.extras,), job.repeats, Machine(job.cores, 0, job.gpus))
    source = CaseExperiment(folder, job.target, job.scale, environments, *choices)
    if job.target == "cuda" and not source.uses_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # a node's GPU is not ours unless we asked
    run = next((run for run in source.runs() if run.name == job.name), None)
    # On a cluster the job's own Snakemake plans again, and only the output has the first name.
    is_stored = job.output.name.startswith(f"{Path(job.run).stem}.") and Path(job.run).exists()
    is_renamed = job.rule in ("measure", "trace") and not job.output.name.startswith(job.name)
    if run is None or (is_renamed and not is_stored):
        raise LeaklabError(f"{folder.path}: has changed since the workflow started. Run again.")
    return run


def _earlier_failure(job: Namespace) -> str:
    """An environment or a build is tried only once in a call."""
    return next(filter(None, (path.read_text() for path in job.needs)), "")


def _fill_cache(run: CaseRun, job: Namespace, display: CaseDisplay) -> None:
    failure = _earlier_failure(job)
    if not (failure or (job.rule == "build" and run.request_here().arm.skip_reason)):
        try:
            run.fill_cache(job.rule, display.say)
        except SetupError as error:
            display.say(str(error))
            failure = json.dumps([str(error).partition(": ")[2], error.reason])
    write_atomically(job.output, failure)


def _measure(run: CaseRun, job: Namespace, display: CaseDisplay) -> None:
    @contextmanager
    def workspace_of(request: RunRequest) -> Iterator[Workspace]:
        if failure := _earlier_failure(job):
            raise SetupError(*json.loads(failure))
        with run.source.workspace_of(request) as workspace:
            yield workspace

    copy_if_finished(job.output, Path(job.next_attempt))  # it is there if Snakemake forces this job
    request = replace(run.request_here(), attempt=int(job.output.stem.rpartition("-")[2]))
    paths = zip(request.baselines, map(Path, job.baselines), strict=True)
    baselines = {key: read_run(path) for key, path in paths if path.exists()}
    executor = LocalExecutor(workspace_of, display, runs=baselines)
    with reserve_disk_space(job.output.parent, RESULT_BYTES):
        executor.execute([request])
    write_run(job.output, executor.runs[request.key])


def _trace(run: CaseRun, job: Namespace, display: CaseDisplay) -> None:
    from leaklab.explain.run import make_trace  # NumPy is slow to import

    def say(line: str) -> None:
        display.say(f"{' '.join(run.request.key[:3])}: {line}")

    started, started_s, found = timestamp(), time.monotonic(), Trace("none", "it showed no leak")
    verdict = json.loads(job.verdicts.read_bytes())["arms"][run.arm]
    if verdict["verdict"] == "leak" or any(t["shape"] in GROWING for t in verdict["families"]):
        say("tracing")
        workspace = run.source.workspace_of(run.request)
        found = make_trace(run.request, workspace, read_run(Path(job.run)), say)
        say(f"traced in {time.monotonic() - started_s:.0f} s" if found.last_step else found.note)
    record = TraceRecord(
        leaklab=leaklab.__version__,
        started=started,
        reproduction_sha256=run.request.program.sha256,
        host=describe_host(),
        trace=found,
    )
    write_record(job.output, record)
