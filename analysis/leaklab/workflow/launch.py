"""Run the Snakefile from any folder, as `leaklab run` does."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from leaklab.environments import cache
from leaklab.errors import LeaklabError
from leaklab.experiment.cases.archive import warnings_of
from leaklab.files import bundled_root, hash_value, require_disk_space, write_atomically
from leaklab.runner.process import cgroup
from leaklab.units import counted
from leaklab.watchdog import exit_with_parent
from leaklab.workflow.attempts import forced_file, with_retries
from leaklab.workflow.locking import ERROR_PREFIX, WORK, output_lock
from leaklab.workflow.planning.plan import Plan, make_plan
from leaklab.workflow.settings import Settings

LOG_TAIL_LINES = 15
# Snakemake gets this long to cancel what it has submitted to a cluster.
INTERRUPT_GRACE_S = 30


def run_workflow(settings: Settings, jobs: int, *, force: bool, slurm: bool) -> Plan:
    """Bring the report up to date, and return what was planned. Jobs print their own progress."""
    if slurm and not find_spec("snakemake_executor_plugin_slurm"):
        raise LeaklabError("--slurm needs leaklab's slurm extra: pip install 'leaklab[slurm]'")
    if slurm and shlex.quote(sys.executable) != sys.executable:
        raise LeaklabError(
            f"{sys.executable}: Snakemake's SLURM executor cannot start a Python whose path needs "
            "quotes. Install leaklab in a folder with a plain name."
        )
    cgroup.delegated()
    plan = with_retries(make_plan(settings, slurm=slurm), force=force)
    forced = forced_file(settings.layout)
    with output_lock(plan.layout), cache.in_use():
        write_atomically(forced, json.dumps([str(run.path) for run in plan.runs if force]))
        paths = [run.path for run in plan.runs if not run.spec.skip_reason]
        work = f"{sum(not path.exists() for path in paths)} of {counted(len(paths), 'run')}"
        warnings = warnings_of(cell.folder for cell in plan.cells)
        print(f"{warnings}{work} to measure, {jobs} at a time.", flush=True)
        returncode, lines = _call(_command(settings, jobs, force=force, slurm=slurm), slurm=slurm)
        if returncode != 0:
            require_disk_space(plan.layout.root, Path.cwd())
            ours = [one.removeprefix(ERROR_PREFIX) for one in lines if one.startswith(ERROR_PREFIX)]
            last = "FAILED: the workflow stopped. Snakemake's log is in .snakemake/log."
            raise LeaklabError("\n".join([*(dict.fromkeys(ours) or lines[-LOG_TAIL_LINES:]), last]))
        forced.unlink()
    return plan


def _command(settings: Settings, jobs: int, *, force: bool, slurm: bool) -> list[str]:
    config = json.dumps(settings.model_dump(mode="json") | {"run": {"force": force}})
    root, config_file = bundled_root(), WORK / f"config-{hash_value(config)[:8]}.json"
    write_atomically(config_file, config)
    cluster = [f"--profile={root / 'profiles/slurm'}", f"--jobs={jobs}"]
    return [
        *(sys.executable, "-P", "-m", "snakemake", "--nocolor", f"--configfile={config_file}"),
        *(f"--snakefile={root / 'Snakefile'}", f"--workflow-profile={root / 'profiles/default'}"),
        *(cluster if slurm else [f"--cores={jobs}"]),
    ]


def _call(command: list[str], *, slurm: bool) -> tuple[int, list[str]]:
    """Local jobs end with their Snakemake. Those on a cluster must be cancelled by it."""
    ending = signal.SIGINT if slurm else signal.SIGKILL

    def end_with_us() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell has its background jobs ignore it
        exit_with_parent(ending)

    # Snakemake fails on a user with no name, as containers have them.
    variables = {"USER": str(os.getuid()), **os.environ}
    with tempfile.TemporaryFile("a+", errors="replace", dir=WORK) as log:
        snakemake = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stderr=log, env=variables, preexec_fn=end_with_us
        )
        try:
            snakemake.wait()
        except KeyboardInterrupt:
            snakemake.send_signal(ending)
            try:
                snakemake.wait(INTERRUPT_GRACE_S)
            except subprocess.TimeoutExpired:
                snakemake.kill()
            raise
        log.seek(0)
        return snakemake.returncode, log.read().splitlines()
