"""What the job of a run asks for, of this machine or of a cluster. A build asks for the same."""

import math

from leaklab.engine.spec import RunSpec
from leaklab.measure.process.limits import TRACING_MEMORY_BYTES
from leaklab.workflow.cluster import MIB, NodeKind
from leaklab.workflow.plan import memory_bytes_of

# A cluster's job also holds the supervisor, an installer and two Snakemakes.
JOB_MEMORY_BYTES = 1024 * MIB
ENVIRONMENT_S = 20 * 60


def memory_mb(spec: RunSpec, more_bytes: int = 0) -> int:
    """In SLURM's megabytes, which are MiB."""
    size_bytes = memory_bytes_of(spec.folder.case, spec.arm) + more_bytes
    if isinstance(spec.machine, NodeKind):
        size_bytes += JOB_MEMORY_BYTES
    return min(math.ceil(size_bytes / MIB), spec.machine.memory_bytes // MIB)


def traced_memory_mb(spec: RunSpec) -> int:
    return memory_mb(spec, TRACING_MEMORY_BYTES)


def minutes(spec: RunSpec) -> int:
    """A run may start over once, and fills the cache itself with whatever that lacks."""
    case, machine = spec.folder.case, spec.machine
    builds_s = sum(build.limits.time for build in case.builds_of(spec.arm))
    most_s = ENVIRONMENT_S + builds_s + case.limits.time * (2 + bool(case.prepare))
    allowed = machine.most_minutes if isinstance(machine, NodeKind) else math.inf
    return math.ceil(min(most_s / 60, allowed))


def gpu(spec: RunSpec) -> int:
    return int(spec.uses_gpu and not spec.skip_reason)


def partition(spec: RunSpec) -> str:
    return spec.machine.partition if isinstance(spec.machine, NodeKind) else ""


def other_kinds(spec: RunSpec) -> str:
    others = spec.machine.others if isinstance(spec.machine, NodeKind) else ()
    return f"--exclude={','.join(others)}" if others else ""


def threads(spec: RunSpec, cores: int | None) -> int:
    """Snakemake takes its `cores` at their word. A case that asks for some means real ones."""
    wanted, real = spec.folder.case.cores, spec.machine.cores
    if wanted == 1 or not cores or isinstance(spec.machine, NodeKind):
        return min(wanted, real)
    return math.ceil(wanted * max(1, cores / real))
