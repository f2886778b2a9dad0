"""Run the Snakefile from any folder."""

import json
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from leaklab.cases.archive import bundled_root
from leaklab.errors import LeaklabError
from leaklab.files import require_room, write_atomically
from leaklab.keeper import end_with_parent
from leaklab.workflow.attempts import drop_damaged, with_retries
from leaklab.workflow.calls import State, calling, share
from leaklab.workflow.plan import Plan, make_plan
from leaklab.workflow.settings import Settings

LOG_TAIL_LINES = 15
# For jobs to clean up, and for those on a cluster to be cancelled.
INTERRUPT_GRACE_S = 30


def run_workflow(
    settings: Settings, at_once: int, announce: Callable[[Plan], None], *, force: bool, slurm: bool
) -> Plan:
    """Jobs print their progress to standard output. Snakemake's own account goes to a log."""
    if slurm and not find_spec("snakemake_executor_plugin_slurm"):
        raise LeaklabError("--slurm needs leaklab's slurm extra: pip install 'leaklab[slurm]'")
    if slurm and shlex.quote(sys.executable) != sys.executable:
        raise LeaklabError(
            f"{sys.executable}: Snakemake's SLURM executor cannot start a Python whose path needs "
            "quotes. Install leaklab in a folder with a plain name."
        )
    plan = make_plan(settings, slurm=slurm)
    with calling(plan.layout) as state:
        plan = with_retries(plan, force=force, forced=state.forced_runs())
        drop_damaged(plan)
        state.forced.unlink(missing_ok=True)
        if force:
            write_atomically(state.forced, json.dumps([str(run.path) for run in plan.runs]))
        announce(plan)
        _snakemake(plan, state, at_once, slurm=slurm)
        state.forced.unlink(missing_ok=True)
    return plan


def _snakemake(plan: Plan, state: State, at_once: int, *, slurm: bool) -> None:
    root, log_path, shared = bundled_root(), state.logs / "snakemake.log", share(plan)
    command = [sys.executable, "-P", "-m", "snakemake", "--nocolor"]
    command += [f"--snakefile={root / 'Snakefile'}"]
    command += [f"--workflow-profile={root / 'profiles' / 'default'}"]
    if slurm:
        command += [f"--profile={root / 'profiles' / 'slurm'}", f"--jobs={at_once}"]
    else:
        command += [f"--cores={at_once}"]
    with log_path.open("w") as log:
        snakemake = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stderr=log,
            preexec_fn=lambda: _end_with_us(slurm=slurm),
        )
    try:
        returncode = snakemake.wait()
    except KeyboardInterrupt:
        shared.unlink(missing_ok=True)
        _stop(snakemake)
        raise
    if returncode != 0:
        require_room(plan.layout.root, Path.cwd())
        lines = log_path.read_text(errors="replace").splitlines(keepends=True)
        tail = state.errors() or "".join(lines[-LOG_TAIL_LINES:])
        raise LeaklabError(f"{tail}FAILED: the workflow stopped. Its log is {log_path}")


def _end_with_us(*, slurm: bool) -> None:
    """An interrupt lets Snakemake cancel what it has submitted."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell has its background jobs ignore it
    end_with_parent(signal.SIGINT if slurm else signal.SIGKILL)


def _stop(snakemake: "subprocess.Popen[bytes]") -> None:
    snakemake.send_signal(signal.SIGINT)
    try:
        snakemake.wait(INTERRUPT_GRACE_S)
    except subprocess.TimeoutExpired:
        snakemake.kill()
        snakemake.wait()
