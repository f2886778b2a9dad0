"""Mark the blocks that can be reached from outside the allocators, and add up the rest."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leaklab.runner.scan.blocks import CHUNK_HEADER_BYTES, malloc_blocks, python_blocks
from leaklab.runner.scan.memory import WORD_BYTES, Addresses, Pointers, ProcessMemory, Ranges

# With fewer blocks to follow, a plain loop is faster than NumPy. A linked list has one at a time.
NARROW_BLOCKS = 24
# The collector's header comes before an object. It was longer up to Python 3.7.
GC_HEADER_BYTES, GC_FLAGS = (16, 24, 32), 3
# Reading a list's length costs a call, which only a list with this much spare room is worth.
LONG_LIST_BYTES = 512


@dataclass(frozen=True)
class PythonTypes:
    """The addresses of `type` and `list` in the process, which its probe tells."""

    type: int
    list: int


@dataclass(frozen=True)
class Totals:
    lost_bytes: int
    lost_blocks: int
    live_bytes: int
    malloc_bytes: int
    """All of malloc's live blocks, to be checked against its own account."""


def find_lost(pid: int, types: PythonTypes | None) -> Totals:
    """Scan a process that stands still. Any word that looks like a pointer counts as one."""
    with closing(ProcessMemory(pid)) as memory:
        snapshot = memory.snapshot()
        malloc = malloc_blocks(memory, snapshot)
        python = python_blocks(snapshot, malloc.managed)
        live, pointers = Ranges.of([malloc.live, python.live]), snapshot.pointers
        holds = np.ones(len(pointers.places), bool)
        if types:
            holds &= _spare_room_of_lists(memory, pointers, live, types).index(pointers.places) < 0
            holds[_links_of_the_collector(pointers, types)] = False
    places = np.append(pointers.places[holds], snapshot.in_integers.places)
    values = np.append(pointers.values[holds], snapshot.in_integers.values)
    del snapshot, pointers
    targets = live.index(values)
    places, values, targets = (column[targets >= 0] for column in (places, values, targets))
    sources = live.index(places)
    # A chunk that was free still points to its own header, which is the end of the block before.
    sources[
        (sources >= 0)
        & (values == live.starts[sources] - WORD_BYTES)
        & (values % CHUNK_HEADER_BYTES == 0)
    ] = -1
    is_root = Ranges.of([malloc.managed, python.managed]).index(places) < 0
    is_lost = ~_reachable(len(live.starts), targets[is_root], sources, targets)
    lost_bytes = (live.ends - live.starts)[is_lost].sum()
    malloc_bytes = (malloc.live.ends - malloc.live.starts).sum()
    return Totals(
        int(lost_bytes), int(is_lost.sum()), int((live.ends - live.starts).sum()), int(malloc_bytes)
    )


def _links_of_the_collector(pointers: Pointers, types: PythonTypes) -> Addresses:
    """The collector lists every container in a ring, which keeps none of them alive."""
    places, values = pointers.places, pointers.values
    # A header is two pointers and then a count, and the next header points back to it.
    is_followed = np.diff(places) == WORD_BYTES
    at = np.flatnonzero(is_followed[:-1] & ~is_followed[1:])
    at = at[np.argsort(values[at])]  # sorted searches are several times faster
    at = at[pointers.at(values[at] + WORD_BYTES) & ~GC_FLAGS == places[at]]
    at.sort()
    is_object = np.zeros(len(at), bool)
    for header_bytes in GC_HEADER_BYTES:
        kind = places[at] + header_bytes
        for _ in ("its type", "the metaclass", "the metaclass's type"):
            kind = pointers.at(kind + WORD_BYTES)
        is_object |= kind == types.type
    return np.append(at[is_object], at[is_object] + 1)


def _spare_room_of_lists(
    memory: ProcessMemory, pointers: Pointers, live: Ranges, types: PythonTypes
) -> Ranges:
    """A list keeps the addresses of the items that were popped, and new blocks get those."""
    lists = pointers.places[pointers.values == types.list]
    lists = lists[live.index(lists) >= 0]
    items = pointers.at(lists + 2 * WORD_BYTES)
    blocks = live.index(items)
    is_long = (blocks >= 0) & (live.ends[blocks] - items >= LONG_LIST_BYTES)
    found = []
    for place, block in zip(lists[is_long].tolist(), blocks[is_long].tolist(), strict=True):
        references, _, length, first, room = memory.words(place - WORD_BYTES, 5 * WORD_BYTES)
        is_a_list = 0 < references < 2**16 and 0 <= length <= room < 2**40
        if is_a_list and 0 <= live.ends[block] - first - room * WORD_BYTES < 4096:
            found.append((first + length * WORD_BYTES, first + room * WORD_BYTES))
    return Ranges.of([Ranges(*np.array(found, np.int64).reshape(-1, 2).T)])


def _reachable(
    count: int, roots: Addresses, sources: Addresses, targets: Addresses
) -> NDArray[np.bool_]:
    """Search breadth first, along the pointers from the blocks `sources` to the `targets`."""
    targets = targets[np.argsort(sources, kind="stable")]
    firsts = np.cumsum(np.bincount(sources + 1, minlength=count + 1))
    is_marked, latest = np.zeros(count, bool), np.zeros(count, np.int64)
    marks, first_of, target_of = is_marked.data, firsts.data, targets.data
    found = roots
    while len(found := found[~is_marked[found]]):
        numbers = latest[found] = np.arange(len(found))
        blocks = found[latest[found] == numbers]  # each of them once
        is_marked[blocks] = True
        if len(blocks) < NARROW_BLOCKS:
            pending = blocks.tolist()
            while 0 < len(pending) < NARROW_BLOCKS:
                block = pending.pop()
                for target in target_of[first_of[block] : first_of[block + 1]]:
                    if not marks[target]:
                        marks[target] = True
                        pending.append(target)
            blocks = np.array(pending, np.int64)
        counts = firsts[blocks + 1] - firsts[blocks]
        offsets = np.repeat(firsts[blocks] - np.cumsum(counts) + counts, counts)
        found = targets[offsets + np.arange(len(offsets))]
    return is_marked
