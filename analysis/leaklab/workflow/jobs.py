"""The jobs of the Snakefile: make a run, trace its arm, and render the report."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from leaklab.cases.folder import load_folder
from leaklab.errors import LeaklabError, message_of
from leaklab.files import room_held
from leaklab.measure.run import measure
from leaklab.measure.samples import Sample, write_run
from leaklab.report.layout import trace_beside
from leaklab.workflow.builds import build_once
from leaklab.workflow.calls import State, end_with_the_call, shared_plan
from leaklab.workflow.plan import Plan, PlannedRun

HEARTBEAT_S = 30
RESULT_BYTES = 4 * 2**20


def do_job(kind: str, output: Path, log: Path) -> None:
    plan = shared_plan()
    end_with_the_call()

    def say(line: str) -> None:
        """One write, so that the lines of parallel jobs stay whole. No run is lost over one."""
        text = f"{line}\n".encode(errors="replace")
        with suppress(OSError):
            os.write(sys.stdout.fileno(), text)
        with suppress(OSError), log.open("ab") as stream:
            stream.write(text)

    try:
        _do(kind, plan, output, say)
    except (LeaklabError, OSError) as error:
        State.of(plan.layout).note_error(message_of(error))
        raise


def _do(kind: str, plan: Plan, output: Path, say: Callable[[str], None]) -> None:
    if kind == "report":
        from leaklab.workflow.collect import collect_and_render  # pandas is slow to import

        collect_and_render(plan)
        output.touch()
        return
    run = next(run for run in plan.runs if output in (run.path, trace_beside(run.path)))
    spec = run.spec
    if spec.target == "cuda" and not spec.uses_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # a node's GPU is not ours unless we asked
    if replace(spec, folder=load_folder(spec.folder.path).on(spec.target)).fingerprint != (
        spec.fingerprint
    ):
        raise LeaklabError(
            f"{spec.folder.path}: has changed since the workflow started. Run again."
        )
    if kind == "trace":
        from leaklab.workflow.tracing import make_trace

        name = f"{spec.folder.name} {spec.target} {spec.arm}"
        paths = [other.path for other in plan.runs_of_arm(run)]
        make_trace(spec, paths, output, lambda line: say(f"{name}: {line}"))
    else:
        _make_run(run, State.of(plan.layout), say)


def _make_run(run: PlannedRun, state: State, say: Callable[[str], None]) -> None:
    spec = run.spec
    case, unmet = spec.folder.case, build_once(spec, state.of_the_call, say)
    words, rule = case.step_words, None
    if case.steps_of(spec.arm, spec.scale) is None:
        from leaklab.verdict.stopping import StopWhenClear

        rule = StopWhenClear(case.scales[spec.scale].time_budget)
    next_beat_s = time.monotonic() + HEARTBEAT_S

    def progress(levels: Sequence[Sample], elapsed_s: float) -> None:
        nonlocal next_beat_s
        if time.monotonic() >= next_beat_s:
            next_beat_s += HEARTBEAT_S
            done = words.span(levels[-1].step if levels else 0)
            say(f"{spec.label}: {done} after {elapsed_s:.0f} s")

    with room_held(run.cell, RESULT_BYTES):
        record, samples = measure(spec, progress, rule, run.attempt, unmet)
    write_run(run.path, record.model_dump_json(), samples)
    done = f"{words.span(record.steps)} in {record.duration_s:.0f} s"
    say(f"{spec.label}: {record.reason or done}")
