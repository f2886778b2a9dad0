"""The job that makes one run, and the one that traces its arm."""

import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from leaklab.cases.folder import load_folder
from leaklab.errors import LeaklabError
from leaklab.measure.run import measure
from leaklab.measure.samples import Sample, write_run
from leaklab.measure.spec import RunSpec
from leaklab.workflow.builds import build_once
from leaklab.workflow.plan import environment_for

HEARTBEAT_S = 30


def say(line: str) -> None:
    """One write, so that the lines of parallel jobs stay whole."""
    sys.stdout.write(f"{line}\n")
    sys.stdout.flush()


def _spec(job: str, extras: Sequence[str], output: Path) -> tuple[RunSpec, int]:
    """With the number of the attempt."""
    path, target, scale, arm, repeat, python, attempt = json.loads(job)
    folder = load_folder(Path(path)).on(target)
    environment = environment_for(folder, arm, python)
    spec = RunSpec(folder, target, scale, arm, repeat, environment, tuple(extras))
    if spec.fingerprint not in output.name:
        raise LeaklabError(f"{path}: has changed since the workflow started. Run it again.")
    return spec, attempt


def trace_arm(job: str, extras: Sequence[str], runs: Sequence[Path], output: Path) -> None:
    from leaklab.workflow.tracing import make_trace  # pandas is slow to import

    spec, _ = _spec(job, extras, output)
    name = f"{spec.folder.name} {spec.target} {spec.arm}"
    make_trace(spec, runs, output, lambda line: say(f"{name}: {line}"))


def make_run(job: str, extras: Sequence[str], output: Path) -> None:
    spec, attempt = _spec(job, extras, output)
    case, unmet = spec.folder.case, build_once(spec, say)
    words, rule = case.step_words, None
    if case.steps_of(spec.arm, spec.scale) is None:
        from leaklab.verdict.stopping import StopWhenClear  # pandas is slow to import

        rule = StopWhenClear(case.scales[spec.scale].time_budget)
    next_beat_s = time.monotonic() + HEARTBEAT_S

    def progress(levels: Sequence[Sample], elapsed_s: float) -> None:
        nonlocal next_beat_s
        if time.monotonic() >= next_beat_s:
            next_beat_s += HEARTBEAT_S
            done = words.span(levels[-1].step if levels else 0)
            say(f"{spec.label}: {done} after {elapsed_s:.0f} s")

    record, samples = measure(spec, progress, rule, attempt, unmet)
    write_run(output, record.model_dump_json(), samples)
    done = f"{words.span(record.steps)} in {record.duration_s:.0f} s"
    say(f"{spec.label}: {record.reason or done}")
