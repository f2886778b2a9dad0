"""The job that makes one run."""

import json
import sys
import time
from pathlib import Path

from leaklab.cases.folder import load_folder
from leaklab.environments.lockfile import Lock
from leaklab.errors import LeaklabError
from leaklab.measure.host import gpus
from leaklab.measure.result import write_run
from leaklab.measure.run import measure
from leaklab.measure.spec import RunSpec
from leaklab.units import counted
from leaklab.workflow.builds import build_once
from leaklab.workflow.plan import environment_for

HEARTBEAT_S = 30


def say(line: str) -> None:
    """One write, so that the lines of parallel jobs stay whole."""
    sys.stdout.write(f"{line}\n")
    sys.stdout.flush()


def make_run(job: str, output: Path) -> None:
    path, target, scale, arm, repeat, python, attempt = json.loads(job)
    folder = load_folder(Path(path))
    environment = environment_for(folder, arm, python)
    spec = RunSpec(folder, target, scale, arm, repeat, environment)
    if spec.fingerprint not in output.name:
        raise LeaklabError(f"{path}: has changed since the workflow started. Run it again.")
    error = ""
    if isinstance(environment, Lock) and (target != "cuda" or gpus()):
        name = folder.case.environment_of(arm)
        error = build_once(environment, lambda line: say(f"environment {name}: {line}"))
    steps = counted(folder.case.steps_of(arm, scale), folder.case.step_name)
    next_beat_s = time.monotonic() + HEARTBEAT_S

    def progress(steps_done: int, elapsed_s: float) -> None:
        nonlocal next_beat_s
        if time.monotonic() >= next_beat_s:
            next_beat_s += HEARTBEAT_S
            say(f"{spec.label}: {steps_done} of {steps} after {elapsed_s:.0f} s")

    record, samples = measure(spec, progress, attempt, error)
    write_run(output, record, samples)
    say(f"{spec.label}: {record.reason or f'{steps} in {record.duration_s:.0f} s'}")
