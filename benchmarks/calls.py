"""Run leaklab, or a peer, on one program."""

import functools
import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from leaklab.environments import cache
from leaklab.environments.on_demand import NO_OPTIONS, environment_holding
from leaklab.experiment.model import RunLimits
from leaklab.runner.process.launch import Launch, Reproduction
from leaklab.runner.setup.scratch import scratch_folder
from leaklab.runner.supervisor import supervise

HERE = Path(__file__).resolve().parent
PSLEAK = "psleak==0.1.7"
PACKAGES = (
    *(PSLEAK, "pytest-memray==1.11.0", "pyperformance==1.14.0", "setuptools"),
    *("pyarrow==21.0.0", "polars==1.23.0", "duckdb==1.4.1", "cachetools==6.2.1"),
)
# A peer is bounded like any leaking program. One that passes a bound has not decided.
PEER_BYTES, PEER_PROCESSES = 8 * 2**30, 5000
# It has this long, and time for this many steps more. psleak takes about 3,700 for a leak.
PEER_S, PEER_STEPS = 60, 5000

Answer = dict[str, Any]
"""leaklab's JSON, or a peer's `verdict` alone, with `took_s`."""


@functools.cache
def python() -> Path:
    return environment_holding(
        Path(sys.executable), [*map(Requirement, PACKAGES)], NO_OPTIONS, (), print
    )[0]


@functools.cache
def import_path() -> str:
    """Ours, and psleak's C tests, which only its source package has. It builds them itself."""

    def build(folder: Path) -> None:
        download = ["pip", "download", "--quiet", "--no-deps", "--no-binary=psleak", PSLEAK]
        subprocess.run([sys.executable, "-m", *download], cwd=folder, check=True)
        shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder, filter="data")
        own_build = ["tests/build_ext.py", "--quiet", "build_ext", f"--build-lib={folder}/lib"]
        subprocess.run([python(), *own_build], cwd=next(folder.glob("*/")), check=True)

    built = cache.cached("benchmark", f"{PSLEAK}-{sys.implementation.cache_tag}", build)
    return f"{HERE}{os.pathsep}{built / 'lib'}"


def leaklab(*arguments: object) -> Answer:
    """Timed from command to answer."""
    started_s = time.monotonic()
    command = [sys.executable, "-m", "leaklab", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    failure = {"verdict": "error", "reason": f"It exited with {done.returncode}: {done.stderr}"}
    found = json.loads(done.stdout) if done.stdout else failure
    return {**found, "took_s": time.monotonic() - started_s}


def on_program(
    command: str, name: str, seed: int, *flags: object, step_s: float | None = None
) -> Answer:
    with scratch_folder() as scratch:
        script = scratch / f"{name}.py"
        script.write_text(f"import programs\n\nstep = programs.build({name!r}, {seed}, {step_s})\n")
        path = f"--env=PYTHONPATH={import_path()}"
        return leaklab(command, script, "--python", python(), path, *flags)


def ask(tool: str, name: str, seed: int, *flags: object, step_s: float | None = None) -> Answer:
    if tool == "leaklab":
        return on_program("check", name, seed, *flags, step_s=step_s)
    with scratch_folder() as scratch:
        variables = os.environ | {"TMPDIR": str(scratch), "PYTHONUNBUFFERED": "1"}
        variables["PYTHONPATH"] = import_path()
        variables["BENCHMARK_FILE_PREFIX"] = prefix = f"leaklab-benchmark-{uuid.uuid4().hex}"
        if tool in ("psleak", "LeakSanitizer"):
            variables["PYTHONMALLOC"] = "malloc"
        if tool == "LeakSanitizer":
            variables |= {"LD_PRELOAD": "liblsan.so.0", "LSAN_OPTIONS": "leak_check_at_exit=0"}
        peer = Reproduction(HERE / "peers.py", (tool, name, str(seed), str(step_s)))
        limits = RunLimits(
            PEER_BYTES, PEER_PROCESSES, PEER_S + PEER_STEPS * (0.1 if step_s is None else step_s)
        )
        started_s = time.monotonic()
        outcome = supervise(Launch(peer, python(), scratch, variables, limits, None))
    for left in Path("/dev/shm").glob(f"{prefix}*"):
        left.unlink()
    said = outcome.log_tail.split()[-1] if outcome.status == "finished" else "inconclusive"
    return {"verdict": said, "reason": outcome.reason, "took_s": time.monotonic() - started_s}
