"""Turn one request into one run. Whatever happens to the program, there is a result."""

import time
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib.util import find_spec

import leaklab
from leaklab.masking import mask, masked
from leaklab.runner.counters.host import describe_host
from leaklab.runner.counters.shared import SharedLeftovers
from leaklab.runner.process.pace import Pace
from leaklab.runner.request import RunRequest
from leaklab.runner.setup.staging import staged
from leaklab.runner.setup.workspace import SetupError, Workspace
from leaklab.runner.supervisor import Outcome, supervise
from leaklab.scrub import scrub
from leaklab.store.runs import METHOD, Output, Run, RunRecord, timestamp
from leaklab.store.samples import Baselines, Progress

# The statistics need NumPy, which the machine of a bundle may lack. A run there takes its whole
# time budget, and at least so many samples.
HAS_NUMPY, LEAST_SAMPLES_WITHOUT_NUMPY = bool(find_spec("numpy")), 24


def make_run(
    request: RunRequest,
    workspace: AbstractContextManager[Workspace],
    progress: Progress,
    baselines: Baselines,
) -> Run:
    """Make the run, until a leak of its baselines would show. A skipped one opens no workspace."""
    started, started_s = timestamp(), time.monotonic()
    outcome, kept = Outcome("not-run", request.arm.skip_reason), None
    if not request.arm.skip_reason:
        try:
            with workspace as opened, staged(request, opened, progress) as stage:
                outcome = supervise(replace(stage.launch, pace=_pace(request, baselines)), progress)
            kept = stage.folders.kept() if stage.folders else None
            if places := stage.places:
                reason, log = scrub(outcome.reason, places), scrub(outcome.log_tail, places)
                outcome = replace(outcome, reason=reason, log_tail=log)
        except SetupError as error:
            outcome = Outcome("no-environment", error.reason, str(error))
    record = _record(request, outcome, started, time.monotonic() - started_s)
    run = Run(record, outcome.samples, (), kept)
    if HAS_NUMPY and outcome.left != SharedLeftovers():
        from leaklab.runner.leftovers import remove_if_leaked

        return replace(run, notes=remove_if_leaked(outcome.left, run))
    return run


def _pace(request: RunRequest, baselines: Baselines) -> Pace | None:
    stopping = request.experiment.stopping
    if request.runs_whole and request.program.script is None:
        return None
    if request.steps:
        return Pace(request.steps, None, request.samples_every_step)
    if not HAS_NUMPY:
        least, seconds = LEAST_SAMPLES_WITHOUT_NUMPY, stopping.time_budget_s
        return Pace(rule=lambda run: run.stepping_s >= seconds and len(run.step_samples) > least)
    from leaklab.verdict.stopping import StopWhenClear

    return Pace(
        rule=StopWhenClear(stopping.time_budget_s, baselines), time_budget_s=stopping.time_budget_s
    )


def _record(request: RunRequest, outcome: Outcome, started: str, duration_s: float) -> RunRecord:
    """All text that a program has given enters a result here, so here its secrets are masked."""
    samples, experiment, arm = outcome.samples, request.experiment, request.arm
    sampled = sum(sample.kind == "step" for sample in samples)
    used_gpu = any(s.counters.get(n) for s in samples for n in ("gpu_bytes", "gpu_reserved_bytes"))
    return RunRecord(
        method=METHOD,
        leaklab=leaklab.__version__,
        case=experiment.name,
        target="cuda" if used_gpu else experiment.target,
        scale=experiment.scale,
        arm=arm.name,
        repeat=request.repeat,
        attempt=request.attempt,
        started=started,
        duration_s=round(duration_s, 1),
        status=outcome.status,
        reason=mask(outcome.reason),
        ready=any(sample.kind != "time" for sample in samples),
        steps=outcome.steps,
        step_samples=None if sampled == outcome.steps else sampled,
        sample_rows=len(samples),
        step_time_s=outcome.step_time_s,
        outputs={step: Output(**digest) for step, digest in outcome.outputs.items()},
        log_tail=mask(outcome.log_tail),
        reproduction_sha256=request.program.sha256,
        own_interpreter=arm.own_interpreter,
        compiled_only=experiment.target == "cuda" and not (arm.skip_reason or request.has_gpu),
        host=describe_host(),
        packages=() if arm.skip_reason else arm.packages,
        caches=masked(outcome.caches),
        census=masked(outcome.census),
        scans=outcome.scans,
        why_not_scanned=outcome.why_not_scanned,
        loop=masked(outcome.loop),
        near_limit=outcome.near_limit,
        shared_effect=mask(outcome.shared_effect) if request.program.has_own_view else "",
    )
