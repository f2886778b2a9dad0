"""Choose the kind of SLURM node that a cell runs on, from what `sinfo` lists."""

import math
import re
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from leaklab.errors import InputError, LeaklabError
from leaklab.files import capture
from leaklab.runner.counters.host import Machine

# Node, partition, CPUs, memory, time limit, generic resources, and last the features.
_FORMAT = "%N|%P|%c|%m|%l|%G|%f"
_ANSWER_S = 120
MIB = 2**20


@dataclass(frozen=True)
class NodeKind(Machine):
    """The nodes of a partition that SLURM describes alike."""

    partition: str
    most_minutes: float
    nodes: tuple[str, ...]
    others: tuple[str, ...]
    """The rest of the partition. SLURM has no way to ask for one node out of a list."""


def node_kinds(partitions: Sequence[str]) -> list[NodeKind]:
    """Group the nodes. Those that are down count too, so a resumed call chooses alike."""
    rows = [line.split("|", 6) for line in _sinfo().splitlines()]
    known = dict.fromkeys(row[1].removesuffix("*") for row in rows)
    wanted = partitions or [row[1][:-1] for row in rows if row[1].endswith("*")][:1]
    if not wanted or set(wanted) - known.keys():
        raise InputError(f"The setting partitions: name one or more of {', '.join(known)}.")
    groups: dict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    for node, starred, cores, memory, limit, resources, features in rows:
        if (partition := starred.removesuffix("*")) in wanted:
            # Nodes of one make differ in their sockets' notes, and in memory by a few MiB.
            alike = (re.sub(r"\(.*?\)", "", resources), features, str(round(int(memory) / 1024)))
            groups[partition, cores, limit, *alike][node] = int(memory) * MIB
    kinds = []
    for (partition, cores, limit, resources, *_), nodes in groups.items():
        others = {node for key in groups if key[0] == partition for node in groups[key]} - {*nodes}
        machine = (int(cores), min(nodes.values()), _gpus(resources))
        names = (tuple(sorted(nodes)), tuple(sorted(others)))
        kinds.append(NodeKind(*machine, partition, _minutes(limit), *names))
    return kinds


def choose(kinds: Sequence[NodeKind], needs: Machine) -> NodeKind:
    """Choose the most numerous kind that fits best, and leave GPUs free where that can be."""
    return min(
        kinds,
        key=lambda kind: (
            kind.gpus < needs.gpus,
            kind.cores < needs.cores,
            max(0, needs.memory_bytes - kind.memory_bytes),
            bool(kind.gpus) and not needs.gpus,
            -len(kind.nodes),
            kind.nodes,
            kind.partition,
        ),
    )


def _sinfo() -> str:
    command = ["sinfo", "--Node", "--noheader", f"--format={_FORMAT}"]
    try:
        done = capture(command, timeout=_ANSWER_S)
    except (OSError, subprocess.TimeoutExpired):
        done = subprocess.CompletedProcess(command, 1, "", "It is missing, or does not answer.")
    if done.returncode or not done.stdout.strip():
        raise LeaklabError(
            f"sinfo lists no nodes. {done.stderr.strip()}\nStart this on a cluster's login node."
        )
    return done.stdout


def _gpus(resources: str) -> int:
    """From a list such as gpu:a100:4,shard:8."""
    parts = (resource.split(":") for resource in resources.split(","))
    return sum(int(p[-1]) if p[-1].isdecimal() else 1 for p in parts if p[0] == "gpu")


def _minutes(limit: str) -> float:
    """From [days-][hours:]minutes:seconds, or a word for no limit."""
    found = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", limit)
    if not found:
        return math.inf
    days, hours, minutes = (int(number or 0) for number in found.groups())
    return (days * 24 + hours) * 60 + minutes
