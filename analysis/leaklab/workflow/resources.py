"""Work out what the job of a run asks for, of this machine or of a cluster."""

import math

from leaklab.runner.cases import CaseRun
from leaklab.runner.process.limits import TRACING_MEMORY_BYTES
from leaklab.workflow.cluster import MIB, NodeKind
from leaklab.workflow.plan import memory_bytes_of

# A cluster's job also holds the supervisor, an installer and two Snakemakes.
JOB_MEMORY_BYTES = 1024 * MIB
ENVIRONMENT_S = 20 * 60


def of_run(run: CaseRun, *, traced: bool) -> dict[str, object]:
    """Return Snakemake's resources for a run or its build. SLURM's megabytes are MiB."""
    case, machine = run.source.folder.case, run.source.machine
    node = machine if isinstance(machine, NodeKind) else None
    size_bytes = memory_bytes_of(case, run.arm) + TRACING_MEMORY_BYTES * traced
    size_bytes += JOB_MEMORY_BYTES if node else 0
    # A run may start over once, and fills the cache itself with whatever that lacks.
    builds_s = sum(build.limits.time for build in case.builds_of(run.arm))
    most_s = ENVIRONMENT_S + builds_s + case.limits.time * (2 + bool(case.prepare))
    return {
        "mem_mb": min(math.ceil(size_bytes / MIB), machine.memory_bytes // MIB),
        "runtime": math.ceil(min(most_s / 60, node.most_minutes if node else math.inf)),
        "gpu": int(run.source.uses_gpu and not run.skip_reason),
        "slurm_partition": node.partition if node else "",
        "slurm_extra": f"--exclude={','.join(node.others)}" if node and node.others else "",
    }


def threads(run: CaseRun, cores: int | None) -> int:
    """Return the threads that give a run its real cores, whatever `--cores` claims."""
    wanted, machine = run.request.program.cores, run.source.machine
    if wanted == 1 or not cores or isinstance(machine, NodeKind):
        return min(wanted, machine.cores)
    return math.ceil(wanted * max(1, cores / machine.cores))
