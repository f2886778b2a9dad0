"""Read a process's memory, and keep the words that may be pointers."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Addresses = NDArray[np.int64]

PAGE_BYTES, WORD_BYTES = 4096, 8
SLAB_BYTES = 2**20
HEAD_WORDS = 6
# A word is kept if it points into a region of this size that has any mapping.
_REGION_BITS = 28
_MAPPING = re.compile(r"^(\w+)-(\w+) r(.).. \w+ \S+ \d+ *(.*)$", re.MULTILINE)
# Reading a device's mapping can have effects.
_DEVICE = re.compile(r"/dev/(?!zero|shm/)|anon_inode:|\[v")
# A Python int has digits of 30 bits. Their number is stored as it is, or times 8 since 3.12.
_DIGIT_BITS, _TAG_BITS = 30, 3


@dataclass(frozen=True)
class Ranges:
    """Ranges of addresses that are sorted and do not overlap."""

    starts: Addresses
    ends: Addresses

    @classmethod
    def of(cls, parts: "list[Ranges]") -> "Ranges":
        """Join several sets of ranges."""
        starts = np.concatenate([np.zeros(0, np.int64), *(part.starts for part in parts)])
        ends = np.concatenate([np.zeros(0, np.int64), *(part.ends for part in parts)])
        order = np.argsort(starts, kind="stable")
        return cls(starts[order], ends[order])

    def index(self, addresses: Addresses) -> Addresses:
        """Return the number of the range that has each address, or -1."""
        found = np.searchsorted(self.starts, addresses, "right") - 1
        return np.where(addresses < np.append(self.ends, 0)[found], found, -1)


@dataclass(frozen=True)
class Pointers:
    """Words whose value may be an address in the process, sorted by where they are."""

    places: Addresses
    values: Addresses

    def at(self, places: Addresses) -> Addresses:
        """Return the pointer at each place, or 0 where there is none."""
        found = np.minimum(np.searchsorted(self.places, places), len(self.places) - 1)
        return np.where(self.places[found] == places, self.values[found], 0)


@dataclass(frozen=True)
class Snapshot:
    pointers: Pointers
    in_integers: Pointers
    """Addresses that Python ints hold, as ctypes makes them."""
    pages: Addresses
    page_heads: Addresses
    """The first words of each of those pages, where allocators have their headers."""


class ProcessMemory:
    """Raises OSError if the kernel does not let us read the process."""

    def __init__(self, pid: int) -> None:
        self._folder = Path(f"/proc/{pid}")
        found = _MAPPING.findall((self._folder / "maps").read_text(errors="replace"))
        mappings = [
            (int(start, 16), int(end, 16), name)
            for start, end, mode, name in found
            if (mode == "w" or not name) and not _DEVICE.match(name)
        ]
        self.readable = _merged([(start, end) for start, end, _ in mappings])
        self.main_heap = _merged([(a, b) for a, b, name in mappings if name == "[heap]"])
        self._memory = os.open(self._folder / "mem", os.O_RDONLY)

    def close(self) -> None:
        """Close the process's memory file."""
        os.close(self._memory)

    def words(self, address: int, size_bytes: int) -> Addresses:
        """Read so many bytes, or those up to the end of the mapping."""
        return np.frombuffer(os.pread(self._memory, size_bytes, address), np.int64)

    def snapshot(self) -> Snapshot:
        """Read each page that has been touched, a slab at a time."""
        columns: list[tuple[Addresses, ...]] = []
        lowest, highest = self.readable.starts[0], self.readable.ends[-1]
        is_mapped = np.zeros((highest >> _REGION_BITS) + 1, bool)
        for start, end in zip(self.readable.starts, self.readable.ends, strict=True):
            is_mapped[start >> _REGION_BITS : (end >> _REGION_BITS) + 1] = True
        for start, size_bytes in self._touched():
            # A page more, for an int that lies across the slab's end.
            read = self.words(start, size_bytes + PAGE_BYTES)
            words = read[: size_bytes // WORD_BYTES]
            at = np.flatnonzero((words >= lowest) & (words < highest))
            at = at[is_mapped[words[at] >> _REGION_BITS]]
            digits_at, integers = _integers(read, at)
            heads = words.reshape(-1, PAGE_BYTES // WORD_BYTES)[:, :HEAD_WORDS].copy()
            pages = start + PAGE_BYTES * np.arange(len(heads))
            places = (start + WORD_BYTES * index for index in (at, digits_at))
            columns.append((*places, words[at], integers, pages, heads))
        at, digits_at, values, integers, pages, heads = map(
            np.concatenate, zip(*columns, strict=True)
        )
        return Snapshot(Pointers(at, values), Pointers(digits_at, integers), pages, heads)

    def _touched(self) -> Iterator[tuple[int, int]]:
        """The page map's two top bits say that a page is in RAM, or swapped out."""
        with (self._folder / "pagemap").open("rb") as pagemap:
            for start, end in _slabs(self.readable, PAGE_BYTES * SLAB_BYTES // WORD_BYTES):
                pagemap.seek(start // PAGE_BYTES * WORD_BYTES)
                entries = pagemap.read((end - start) // PAGE_BYTES * WORD_BYTES)
                is_touched = np.frombuffer(entries, np.uint64) >> np.uint64(62) > 0
                edges = np.flatnonzero(np.diff(is_touched, prepend=False, append=False))
                edges = start + PAGE_BYTES * edges
                for first, last in _slabs(Ranges(edges[::2], edges[1::2]), SLAB_BYTES):
                    yield first, last - first


def _slabs(ranges: Ranges, size_bytes: int) -> Iterator[tuple[int, int]]:
    for start, end in zip(ranges.starts.tolist(), ranges.ends.tolist(), strict=True):
        for first in range(start, end, size_bytes):
            yield first, min(first + size_bytes, end)


def _merged(ranges: list[tuple[int, int]]) -> Ranges:
    starts, ends = {start for start, _ in ranges}, {end for _, end in ranges}
    return Ranges(*(np.array(sorted(edges), np.int64) for edges in (starts - ends, ends - starts)))


def _integers(words: Addresses, pointers_at: Addresses) -> tuple[Addresses, Addresses]:
    """Decode what may be an int: the pointer to its type, its size, and one or two digits."""
    at = pointers_at[pointers_at < len(words) - 2]
    at = at[words[at + 1].view(np.uint64) <= 2 << _TAG_BITS]
    sizes, digits = words[at + 1], words[at + 2]
    has_one, has_two = ((sizes == count) | (sizes == count << _TAG_BITS) for count in (1, 2))
    values = (digits & 0xFFFFFFFF) | (digits >> 32 << _DIGIT_BITS) * has_two
    return at[has_one | has_two] + 2, values[has_one | has_two]
