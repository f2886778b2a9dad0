"""Run leaklab, or a peer, on one program."""

import functools
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from leaklab.environments.on_demand import environment_with
from leaklab.measure.launch import scratch_folder
from leaklab.measure.process.limits import RunLimits
from leaklab.measure.process.program import Program, Reproduction
from leaklab.measure.process.supervisor import supervise

HERE = Path(__file__).resolve().parent
PACKAGES = ("psleak==0.1.7", "pytest-memray==1.11.0", "pyarrow==21.0.0")
# A peer is bounded like any leaking program. One that passes a bound has not decided.
PEER_LIMITS = RunLimits(memory=8 * 2**30, processes=5000, time=60)

Answer = dict[str, Any]
"""leaklab's JSON, or a peer's `verdict` alone, with `took_s`."""


@functools.cache
def python() -> Path:
    return environment_with(Path(sys.executable), [Requirement(p) for p in PACKAGES], print)


def leaklab(*arguments: object) -> Answer:
    """Timed from command to answer."""
    started_s = time.monotonic()
    command = [sys.executable, "-m", "leaklab", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return {**json.loads(done.stdout), "took_s": time.monotonic() - started_s}


def on_program(command: str, name: str, seed: int, *flags: object) -> Answer:
    with scratch_folder() as scratch:
        script = scratch / f"{name}.py"
        script.write_text(f"from programs import build\n\nstep = build({name!r}, {seed})\n")
        return leaklab(command, script, "--python", python(), f"--env=PYTHONPATH={HERE}", *flags)


def ask(tool: str, name: str, seed: int, *flags: object) -> Answer:
    if tool == "leaklab":
        return on_program("check", name, seed, *flags)
    with scratch_folder() as scratch:
        variables = os.environ | {"TMPDIR": str(scratch), "PYTHONUNBUFFERED": "1"}
        if tool == "psleak":
            variables["PYTHONMALLOC"] = "malloc"
        peer = Reproduction(HERE / "peers.py", (tool, name, str(seed)))
        started_s = time.monotonic()
        outcome = supervise(Program(peer, python(), scratch, variables, PEER_LIMITS, None))
    said = outcome.log_tail.split()[-1] if outcome.status == "finished" else "inconclusive"
    return {"verdict": said, "reason": outcome.reason, "took_s": time.monotonic() - started_s}
