"""The jobs that run as processes of their own, on this machine or on a cluster's node."""

import json
import os
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import leaklab
from leaklab.cases.folder import load_folder
from leaklab.engine.run import make_run, timestamp
from leaklab.engine.spec import RunSpec
from leaklab.engine.workspaces import cache_build, cache_environment, workspace_of
from leaklab.environments import cache
from leaklab.environments.lockfile import Lock, read_lock
from leaklab.errors import LeaklabError
from leaklab.files import room_held, write_atomically
from leaklab.measure.host import Machine, describe_host
from leaklab.measure.request import SetupError
from leaklab.results.layout import Layout
from leaklab.results.reading import read_run
from leaklab.results.runs import progress_line, write_record, write_run
from leaklab.results.samples import Sample, Stall
from leaklab.results.traces import Trace, TraceRecord
from leaklab.units import counted
from leaklab.workflow.calls import end_with_the_call, show, without_traceback
from leaklab.workflow.plan import PlannedRun

HEARTBEAT_S = 30
RESULT_BYTES = 4 * 2**20


def arguments_of(run: PlannedRun, baselines: Sequence[Path]) -> list[str]:
    """The words from which a job makes the run's spec again."""
    spec, machine = run.spec, run.spec.machine
    flags = {"target": spec.target, "scale": spec.scale, "arm": spec.arm, "repeat": spec.repeat}
    flags |= {"cores": machine.cores, "gpus": machine.gpus, "run": run.path, "name": spec.name}
    if isinstance(spec.environment, Path):
        flags["python"] = spec.environment
    words = [str(spec.folder.path.absolute()), *(f"--{k}={value}" for k, value in flags.items())]
    return [
        *words,
        "--extras",
        *spec.extras,
        "--baseline-names",
        *spec.baselines,
        "--baselines",
        *(str(p.absolute()) for p in baselines),
    ]


def _spec(job: Namespace) -> RunSpec:
    folder = load_folder(job.folder).on(job.target)
    environment = job.python or read_lock(folder, folder.case.environment_of(job.arm))
    baselines = tuple(job.baseline_names)
    cell, machine = (folder, job.target, job.scale), Machine(job.cores, 0, job.gpus)
    spec = RunSpec(*cell, job.arm, job.repeat, environment, (*job.extras,), machine, baselines)
    if spec.target == "cuda" and not spec.uses_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # a node's GPU is not ours unless we asked
    # On a cluster the job's own Snakemake plans again, and only the output has the first name.
    is_stored = job.output.name.startswith(f"{job.run.stem}.") and job.run.exists()
    is_renamed = job.rule in ("measure", "trace") and not job.output.name.startswith(spec.name)
    if job.name != spec.name or (is_renamed and not is_stored):
        raise LeaklabError(f"{folder.path}: has changed since the workflow started. Run again.")
    return spec


def do_job(job: Namespace) -> None:
    end_with_the_call()

    def say(line: str) -> None:
        show(line)
        with suppress(OSError), job.log.open("a", encoding="utf-8", errors="replace") as stream:
            stream.write(f"{line}\n")

    with without_traceback():
        if job.rule == "report":
            from leaklab.report.render import render  # pandas is slow to import

            render(Layout(job.folder))
        else:
            {"measure": _measure, "trace": _trace}.get(job.rule, _fill_cache)(_spec(job), job, say)


def _earlier_failure(job: Namespace) -> str:
    """Of the environment or the build, which is tried only once in a call."""
    return next(filter(None, (path.read_text() for path in job.needs)), "")


def _fill_cache(spec: RunSpec, job: Namespace, say: Callable[[str], None]) -> None:
    lock, failure = spec.environment, _earlier_failure(job)
    assert isinstance(lock, Lock)
    name = f"environment {spec.folder.case.environment_of(spec.arm)}"
    doing = f"installing {counted(len(lock.conda) + len(lock.pip), 'package')}"
    make: Callable[[RunSpec], object] = cache_environment
    is_cached = cache.is_cached("environments", lock.key)
    if job.rule == "build":
        name, doing = spec.arm_label, "building"
        make, is_cached = cache_build, cache.is_cached("builds", spec.build_key)
    if not (failure or is_cached or (job.rule == "build" and spec.request_here().skip)):
        say(f"{name}: {doing}")
        started_s = time.monotonic()
        try:
            make(spec)
            say(f"{name}: ready in {time.monotonic() - started_s:.0f} s")
        except SetupError as error:
            say(f"{name}: {error}")
            failure = json.dumps([str(error), error.reason])
    write_atomically(job.output, failure)


def _measure(spec: RunSpec, job: Namespace, say: Callable[[str], None]) -> None:
    words, next_beat_s = spec.folder.case.step_words, time.monotonic() + HEARTBEAT_S

    told_s = None

    def progress(levels: Sequence[Sample], elapsed_s: float, stall: Stall | None) -> None:
        nonlocal next_beat_s, told_s
        if stall and stall.since_s != told_s:
            told_s, next_beat_s = stall.since_s, time.monotonic() + HEARTBEAT_S
            say(f"{spec.label}: {stall.told('`limits.time` in case.yaml')}")
        if time.monotonic() >= next_beat_s:
            next_beat_s += HEARTBEAT_S
            done = f"still {stall.place}" if stall else words.span(levels[-1].step if levels else 0)
            say(f"{spec.label}: {done} after {elapsed_s:.0f} s")

    request = replace(spec.request_here(), attempt=int(job.output.stem.rpartition("-")[2]))
    failure = _earlier_failure(job)
    workspace = workspace_of(spec, SetupError(*json.loads(failure)) if failure else None)
    baselines = [read_run(path) for path in job.baselines if path.exists()]
    with room_held(job.output.parent, RESULT_BYTES):
        run = make_run(request, workspace, progress, lambda: baselines)
    write_run(job.output, run)
    say(" ".join([progress_line(run.record, words) + "." * bool(run.notes), *run.notes]))


def _trace(spec: RunSpec, job: Namespace, say: Callable[[str], None]) -> None:
    from leaklab.engine.trace import make_trace  # NumPy is slow to import

    name = spec.arm_label
    started, started_s, found = timestamp(), time.monotonic(), Trace("none", "it showed no leak")
    if json.loads(job.verdicts.read_bytes())["arms"][spec.arm]["verdict"] == "leak":
        say(f"{name}: tracing")
        run, workspace = read_run(job.run), workspace_of(spec)
        found = make_trace(spec.request, workspace, run, lambda line: say(f"{name}: {line}"))
        took = f"traced in {time.monotonic() - started_s:.0f} s"
        say(f"{name}: {took if found.last_step else found.note}")
    record = TraceRecord(
        leaklab=leaklab.__version__,
        started=started,
        reproduction_sha256=spec.folder.files_sha256,
        host=describe_host(),
        trace=found,
    )
    write_record(job.output, record)
