"""Run the Snakefile from any folder."""

import json
import shlex
import signal
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from leaklab.cases.archive import bundled_root
from leaklab.errors import EXIT_BAD_INPUT, InputError, LeaklabError
from leaklab.files import hash_value, require_room, write_atomically
from leaklab.measure.process import cgroup
from leaklab.watchdog import end_with_parent
from leaklab.workflow.calls import ERROR_PREFIX, WORK, asked_file, forced_file
from leaklab.workflow.settings import Settings

LOG_TAIL_LINES = 15
# For jobs to clean up, and for those on a cluster to be cancelled.
INTERRUPT_GRACE_S = 30


def run_workflow(
    settings: Settings, at_once: int, *, force: bool, slurm: bool
) -> set[tuple[str, ...]]:
    """Return the case, scale and target of each cell that was asked for.

    Jobs print their progress to standard output. Snakemake's own account is in its log.
    """
    if slurm and not find_spec("snakemake_executor_plugin_slurm"):
        raise LeaklabError("--slurm needs leaklab's slurm extra: pip install 'leaklab[slurm]'")
    if slurm and shlex.quote(sys.executable) != sys.executable:
        raise LeaklabError(
            f"{sys.executable}: Snakemake's SLURM executor cannot start a Python whose path needs "
            "quotes. Install leaklab in a folder with a plain name."
        )
    config = json.dumps(
        settings.model_dump(mode="json") | {"run": {"force": force, "jobs": at_once}}
    )
    root, config_file = bundled_root(), WORK / f"config-{hash_value(config)[:8]}.json"
    layout = settings.layout
    write_atomically(config_file, config)
    command = [sys.executable, "-P", "-m", "snakemake", "--nocolor", f"--configfile={config_file}"]
    command += [f"--snakefile={root / 'Snakefile'}"]
    command += [f"--workflow-profile={root / 'profiles' / 'default'}"]
    if slurm:
        command += [f"--profile={root / 'profiles' / 'slurm'}", f"--jobs={at_once}"]
    else:
        command += [f"--cores={at_once}"]
    cgroup.delegated()
    returncode, lines = _call(command, slurm=slurm)
    ours = [line.removeprefix(ERROR_PREFIX) for line in lines if line.startswith(ERROR_PREFIX)]
    if returncode == EXIT_BAD_INPUT and ours:
        raise InputError("\n".join(ours))
    if returncode != 0:
        require_room(layout.root, Path.cwd())
        last = "FAILED: the workflow stopped. Snakemake's log is in .snakemake/log."
        raise LeaklabError("\n".join([*(dict.fromkeys(ours) or lines[-LOG_TAIL_LINES:]), last]))
    forced_file(layout).unlink(missing_ok=True)
    return {*map(tuple, json.loads(asked_file(layout).read_bytes()))}


def _call(command: list[str], *, slurm: bool) -> tuple[int, list[str]]:
    """With the lines of its standard error."""
    with tempfile.TemporaryFile("a+", errors="replace", dir=WORK) as log:
        snakemake = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stderr=log,
            preexec_fn=lambda: _end_with_us(slurm=slurm),
        )
        try:
            snakemake.wait()
        except KeyboardInterrupt:
            _stop(snakemake)
            raise
        log.seek(0)
        return snakemake.returncode, log.read().splitlines()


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
