"""A real SLURM with one node, on loopback, for as long as a block or a command runs.

    python tests/cluster/one_node.py COMMAND...

It needs root, and Debian's slurmctld, slurmd, slurm-client and munge. All its files lie in a
temporary folder, so a SLURM that is set up on the machine is not touched.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

PATH = f"{os.environ['PATH']}:/usr/sbin"
CONFIGURATION = """
ClusterName=leaklab
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={0}
SlurmdPort={1}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MinJobAge=7200
GresTypes=gpu
NodeName=one NodeAddr=127.0.0.1 CPUs={cores} RealMemory={memory_mib} Gres=gpu:{gpus}
{more_nodes}
PartitionName=main Nodes=ALL Default=YES MaxTime=1-00:00:00
"""


def _free_ports():
    with socket.socket() as one, socket.socket() as other:
        for listener in (one, other):
            listener.bind(("127.0.0.1", 0))
        return one.getsockname()[1], other.getsockname()[1]


def _wait_until(ready, folder):
    end_s = time.monotonic() + 60
    while not ready():
        if time.monotonic() > end_s:
            sys.exit(f"SLURM did not start:\n{(folder / 'log').read_text()[-3000:]}")
        time.sleep(0.2)


@contextmanager
def one_node(gpus=0, more_nodes=""):
    """Gives the variables that lead SLURM's commands to it. Its GPUs exist in name only."""
    if os.getuid() or not all(shutil.which(n, path=PATH) for n in ("slurmd", "slurmctld", "sinfo")):
        sys.exit("This needs root, and: apt install slurmctld slurmd slurm-client munge")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        folder.chmod(0o755)
        log = stack.enter_context((folder / "log").open("w"))
        variables = os.environ | {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": PATH}
        text = CONFIGURATION.format(
            *_free_ports(),
            folder=folder,
            cores=len(os.sched_getaffinity(0)),
            memory_mib=psutil.virtual_memory().total >> 20,
            gpus=gpus,
            more_nodes=more_nodes,
        )
        (folder / "slurm.conf").write_text(text.replace(" Gres=gpu:0", ""))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\n" * gpus)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))

        def start(*command):
            # The daemons listen at the address of the host's name, so they get a name of their own.
            # Snakemake drops SLURM_CONF inside a job, so they see the folder in the usual place.
            script = 'hostname localhost && mount --bind "$0" /etc/slurm && exec "$@"'
            named = ["unshare", "--uts", "--mount", "sh", "-c", script, folder]
            daemon = subprocess.Popen(
                [*named, *command], env=variables, stdout=log, stderr=log, start_new_session=True
            )
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)

        def ask(*command):
            return subprocess.run(command, env=variables, capture_output=True, text=True).stdout

        def cancel_jobs():
            ask("scancel", "--partition=main")
            _wait_until(lambda: not ask("squeue", "--noheader"), folder)

        files = (f"--{n}-file={folder}/munge.{n}" for n in ("key", "pid", "seed"))
        start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        _wait_until((folder / "munge.socket").exists, folder)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "one")
        _wait_until(lambda: ask("sinfo", "-h", "--nodes=one", "-o%t").strip() == "idle", folder)
        stack.callback(cancel_jobs)
        yield variables


if __name__ == "__main__":
    with one_node() as variables:
        sys.exit(subprocess.run(sys.argv[1:], env=variables).returncode)
