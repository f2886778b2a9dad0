"""Run the Snakefile from any folder."""

import fcntl
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from leaklab.cases.archive import bundled_root
from leaklab.errors import LeaklabError
from leaklab.workflow.plan import Plan
from leaklab.workflow.rules import LOGS

LOG_TAIL_LINES = 15
# Ctrl-C reaches the jobs by itself, and they get this long to clean up before they are told again.
INTERRUPT_GRACE_S = 2


def run_workflow(plan: Plan, cores: int, *, force: bool) -> None:
    """Jobs print their progress to standard output. Snakemake's own account goes to a log."""
    LOGS.mkdir(parents=True, exist_ok=True)
    log_path = LOGS / "snakemake.log"
    with (
        _alone_in(plan.layout.root),
        tempfile.NamedTemporaryFile("w", suffix=".json") as config,
        log_path.open("w") as log,
    ):
        config.write(plan.settings.model_dump_json())
        config.flush()
        command = [sys.executable, "-P", "-m", "snakemake", f"--cores={cores}", "--nocolor"]
        command += [f"--snakefile={bundled_root() / 'Snakefile'}", "--workflow-profile=none"]
        command += ["--nolock", "--rerun-incomplete", "--configfile", config.name]
        command += ["--forceall"] if force else []
        snakemake = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log)
        try:
            returncode = snakemake.wait()
        except KeyboardInterrupt:
            _stop(snakemake)
            raise
    if returncode != 0:
        lines = log_path.read_text(errors="replace").splitlines(keepends=True)
        tail = "".join(lines[-LOG_TAIL_LINES:])
        raise LeaklabError(f"{tail}FAILED: the workflow stopped. Its log is {log_path}")


@contextmanager
def _alone_in(output: Path) -> Iterator[None]:
    """In place of Snakemake's lock, which a killed run leaves behind."""
    output.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(output, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LeaklabError(
                f"{output}: another run is writing it. Wait, or use --output."
            ) from None
        yield
    finally:
        os.close(descriptor)


def _stop(snakemake: "subprocess.Popen[bytes]") -> None:
    try:
        snakemake.wait(INTERRUPT_GRACE_S)
    except subprocess.TimeoutExpired:
        # Left to itself, Snakemake waits for the running jobs to finish.
        jobs = psutil.Process(snakemake.pid).children(recursive=True)
        snakemake.terminate()
        for process in jobs:
            with suppress(psutil.Error):
                process.terminate()
        snakemake.wait()
        psutil.wait_procs(jobs, INTERRUPT_GRACE_S)
