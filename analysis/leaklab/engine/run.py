"""A request goes in, and a run comes out, whatever happens to it.

A bundle imports this with the standard library alone.
"""

import time
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import datetime, timezone

import leaklab
from leaklab.counters import EVERY_STEP_UP_TO
from leaklab.masking import mask, masked
from leaklab.measure.counters.shared import SharedLeftovers
from leaklab.measure.host import describe_host
from leaklab.measure.process.pace import Pace
from leaklab.measure.process.supervisor import Outcome, supervise
from leaklab.measure.request import RunRequest, SetupError, Workspace
from leaklab.measure.staging import staged
from leaklab.results.runs import METHOD, Baselines, Output, Run, RunRecord
from leaklab.results.samples import Progress
from leaklab.scrub import scrub

# A verdict needs these, however slow the steps are.
LEAST_SAMPLES_AT_BUDGET = 24


def make_run(
    request: RunRequest,
    workspace: AbstractContextManager[Workspace],
    progress: Progress = lambda *_: None,
    baselines: Baselines = lambda: (),
) -> Run:
    """It goes on until a leak of the `baselines` would show. A skipped one opens no workspace."""
    started, started_s = timestamp(), time.monotonic()
    outcome, kept = Outcome("not-run", request.skip), None
    if not request.skip:
        try:
            with workspace as opened, staged(request, opened, progress) as stage:
                outcome = supervise(
                    replace(stage.program, pace=_pace(request, baselines)), progress
                )
            kept = stage.folders.kept() if stage.folders else None
            if places := stage.places:
                reason, log = scrub(outcome.reason, places), scrub(outcome.log_tail, places)
                outcome = replace(outcome, reason=reason, log_tail=log)
        except SetupError as error:
            outcome = Outcome("no-environment", error.reason, str(error))
    record = _record(request, outcome, started, time.monotonic() - started_s)
    run = Run(record, outcome.samples, (), kept, mask(outcome.shared_effect))
    if request.removes_leaks and outcome.left != SharedLeftovers():
        from leaklab.engine.leftovers import leaks_shared_memory, remove_leaked  # they need NumPy

        if leaks_shared_memory(run):
            return replace(run, notes=tuple(remove_leaked(outcome.left)))
    return run


def timestamp() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")  # noqa: UP017 - Python 3.10


def _pace(request: RunRequest, baselines: Baselines) -> Pace | None:
    if request.stops == "by-itself":
        return None
    if request.steps:
        every_step = request.steps <= EVERY_STEP_UP_TO and not request.in_place
        return Pace(request.steps, every_step=every_step, samples_last_step=not request.in_place)
    if request.stops == "at-budget":
        return Pace(
            rule=lambda so_far: (
                so_far.stepping_s >= request.budget_s
                and len(so_far.levels) > LEAST_SAMPLES_AT_BUDGET
            )
        )
    from leaklab.verdict.stopping import StopEarlyIfClean, StopWhenClear  # they need NumPy

    if request.stops == "early-if-clean":
        return Pace(rule=StopEarlyIfClean(request.budget_s))
    return Pace(rule=StopWhenClear(request.budget_s, baselines, in_a_case=not request.in_place))


def _record(request: RunRequest, outcome: Outcome, started: str, duration_s: float) -> RunRecord:
    """All text that a program has given enters a result here, so here its secrets are masked."""
    samples = outcome.samples
    sampled = sum(sample.kind == "step" for sample in samples)
    used_gpu = any(s.counters.get(n) for s in samples for n in ("gpu_bytes", "gpu_reserved_bytes"))
    return RunRecord(
        method=METHOD,
        leaklab=leaklab.__version__,
        case=request.case,
        target="cuda" if used_gpu else request.target,
        scale=request.scale,
        arm=request.arm,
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
        outputs={step: Output(**digest) for step, digest in outcome.outputs.items()},
        log_tail=mask(outcome.log_tail),
        reproduction_sha256=request.reproduction_sha256,
        own_interpreter=request.own_interpreter,
        compiled_only=request.target == "cuda" and not (request.skip or request.has_gpu),
        host=describe_host(),
        packages=() if request.skip else request.packages,
        caches=masked(outcome.caches),
        census=masked(outcome.census),
        loop=masked(outcome.loop),
        near_limit=outcome.near_limit,
    )
