"""Which nodes a cell gets, on a cluster with more kinds than a test can start."""

import pytest

from leaklab.runner.counters.host import Machine
from leaklab.workflow.planning import cluster

GIB = 2**30
LISTING = """\
a1|main*|16|64000|1-12:00:00|(null)|intel
a2|main*|16|63990|1-12:00:00|(null)|intel
b1|main*|16|64000|1-12:00:00|(null)|amd
fat|main*|64|512000|1-12:00:00|(null)|amd
g1|gpu|16|64000|30:00|gpu:a100:4(S:0-1),shard:8|amd
g2|gpu|16|64000|30:00|gpu:a100:4(S:0),shard:8|amd
g3|gpu|16|64000|30:00|gpu:a100:4(S:0),shard:8|amd
"""


@pytest.mark.parametrize(
    ("partitions", "needs", "nodes", "others", "minutes"),
    [
        ((), Machine(1, GIB, 0), "a1 a2", "b1 fat", 2160),
        ((), Machine(1, 100 * GIB, 0), "fat", "a1 a2 b1", 2160),
        ((), Machine(32, GIB, 0), "fat", "a1 a2 b1", 2160),
        ((), Machine(1, GIB, 1), "a1 a2", "b1 fat", 2160),
        (("main", "gpu"), Machine(1, GIB, 0), "a1 a2", "b1 fat", 2160),
        (("main", "gpu"), Machine(1, GIB, 1), "g1 g2 g3", "", 30),
    ],
)
def test_a_cell_gets_the_most_numerous_kind_that_fits(
    monkeypatch, partitions, needs, nodes, others, minutes
):
    monkeypatch.setattr(cluster, "_sinfo", lambda: LISTING)
    kind = cluster.choose(cluster.node_kinds(partitions), needs)
    assert (" ".join(kind.nodes), " ".join(kind.others)) == (nodes, others)
    assert (kind.most_minutes, kind.gpus) == (minutes, 4 if nodes[0] == "g" else 0)
