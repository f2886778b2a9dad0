"""Count all objects a few steps apart: which containers grow, and which reference counts fall.

No sample is taken meanwhile, since counting fills the heap.
"""

import operator
import sys
from array import array
from collections import Counter
from itertools import compress
from typing import Any, Callable, Dict, Iterable, List, Set, Tuple

from .holders import Holders, frame_locals, size_of
from .trimming import Candidate
from .walk import CONTAINERS, Objects, address, all_objects, instances, length, referents_of_all

# A drift must show in this many intervals in a row. A container is watched for the second number.
DRIFT_INTERVALS, GROWTH_INTERVALS = 4, 2
# A count takes about a second for each million objects. Larger heaps are not counted.
MAX_OBJECTS, MAX_REFERENCES = 1_500_000, 20_000_000
OBJECT_BYTES, REFERENCE_BYTES = 400, 48
MOST_NAMED, MOST_CANDIDATES = 3, 4
_SINGLETONS = (None, True, False, (), Ellipsis, NotImplemented)


class Count:
    """In arrays, so that it holds no reference to anything."""

    def __init__(self, objects: Objects, references: "array[int]") -> None:
        self.addresses = array("q", objects)
        self.counts = array("q", map(sys.getrefcount, objects.values()))
        self.references = references
        containers = instances(list(objects.values()), CONTAINERS)
        self.containers = array("q", map(address, containers))
        self.lengths = array("q", map(length, containers))

    def references_to(self, wanted: Iterable[int]) -> Dict[int, int]:
        """Count the references to each of these addresses."""
        return Counter(filter(set(wanted).__contains__, self.references))


def _changes(keys: Any, values: Any, old_keys: Any, old_values: Any) -> Dict[int, int]:
    old = dict(zip(old_keys, old_values))
    changed = compress(zip(keys, values), map(operator.ne, map(old.get, keys), values))
    return {key: value - old[key] for key, value in changed if key in old}


def _is_steady(changes: Tuple[int, ...]) -> bool:
    sizes = [abs(change) for change in changes]
    return min(changes) * max(changes) > 0 and max(sizes) < 2 * min(sizes)


class CensusTaker:
    def __init__(
        self,
        step: object,
        bounded: List[int],
        settle: Callable[[], None],
        weigh: Callable[[], "array[int]"],
        spare_bytes: int,
    ) -> None:
        self.step, self.bounded, self.settle, self.weigh = step, set(bounded), settle, weigh
        self.gained = array("q", [0] * len(weigh()))
        """What the steps have added to the figures that `weigh` returns."""
        self.spare_bytes = spare_bytes
        self.counts: List[Count] = []  # a None in place of the first would count as a reference
        self.drifts: Dict[int, Tuple[int, ...]] = {}
        self.singletons: Dict[int, int] = {}
        self.growths: Dict[int, Tuple[int, ...]] = {}
        self.new_objects: Tuple[int, ...] = ()
        self.candidates: List[Candidate] = []
        """The containers that gain the most bytes."""
        self.drifting: List[Tuple[Any, str, float]] = []
        """Each object whose count drifts, with its name and the change for each step."""

    def take(self, steps: int) -> Any:
        """Yield a batch of steps between counts, and return whether the counts could be made."""
        batch = steps, float("inf"), False
        for interval in range(DRIFT_INTERVALS + 1):
            if interval:
                yield from self._advance(batch)
            try:
                if not self._count(interval, steps):
                    break
            except Exception:  # it is too large, or a thread has changed a container
                return False
        del self.counts[:]
        return True

    def _advance(self, batch: Any) -> Any:
        """Our own code moves the singletons' counts, so they are read right around the steps."""
        before = self._settled_singletons()
        self.gained = array("q", map(operator.sub, self.gained, self.weigh()))
        yield batch
        changes = map(operator.sub, self._settled_singletons(), before)
        self.gained = array("q", map(operator.add, self.gained, self.weigh()))
        self.singletons = dict(zip(map(address, _SINGLETONS), changes))

    def _settled_singletons(self) -> "array[int]":
        """Nothing is looked up after settling: each empty slot of the type cache holds None."""
        lazily = map(sys.getrefcount, _SINGLETONS)
        self.settle()
        return array("q", lazily)

    def _fits(self, objects: int, references: int) -> bool:
        needed_bytes = objects * OBJECT_BYTES + references * REFERENCE_BYTES
        too_many = objects > MAX_OBJECTS or references > MAX_REFERENCES
        return not too_many and needed_bytes <= self.spare_bytes

    def _count(self, interval: int, steps: int) -> bool:
        """Whether another interval is needed."""
        roots = [sys.modules, self.step, *(value for _, value in frame_locals())]
        objects, references = all_objects(roots, fits=self._fits)
        self.counts.append(Count(objects, references))
        if not interval:
            return True
        before = self.counts.pop(0)
        self._compare(before, self.counts[0], interval)
        if interval == GROWTH_INTERVALS and self.growths:
            self.candidates = self._candidates(objects, set(before.addresses), steps)
        if interval == DRIFT_INTERVALS:
            self.drifting = self._drifting(objects, steps)
        return bool(self.drifts or (self.growths and interval < GROWTH_INTERVALS))

    def _compare(self, before: Count, now: Count, interval: int) -> None:
        """A drift is a change in an object's count that no reference to it accounts for."""
        first = interval == 1
        changed = _changes(now.addresses, now.counts, before.addresses, before.counts)
        changed.update(self.singletons)
        changed = {key: n for key, n in changed.items() if first or key in self.drifts}
        was, is_now = before.references_to(changed), now.references_to(changed)
        unaccounted = {key: change - is_now[key] + was[key] for key, change in changed.items()}
        if interval <= GROWTH_INTERVALS:  # while our own references to them still change
            unaccounted.update(self.singletons)
        drifts = {
            k: (*self.drifts.get(k, ()), unaccounted[k])
            for k in changed
            if unaccounted[k] * changed[k] > 0
        }
        self.drifts = {key: changes for key, changes in drifts.items() if _is_steady(changes)}
        grown = dict.fromkeys(self.growths.keys() & set(now.containers), 0)
        grown.update(_changes(now.containers, now.lengths, before.containers, before.lengths))
        self.growths = {
            key: (*self.growths.get(key, ()), change)
            for key, change in grown.items()
            if (
                change > 0 and key not in self.bounded
                if first
                else change >= 0 and key in self.growths
            )
        }
        self.new_objects += (len(now.addresses) - len(before.addresses),)

    def _candidates(self, objects: Objects, old: Set[int], steps: int) -> List[Candidate]:
        keys = sorted(self.growths, key=lambda key: sum(self.growths[key]))[-64:]
        sizes = {key: _new_bytes(objects[key], self.growths[key][-1], old) for key in keys}
        keys = sorted(keys, key=lambda key: (sizes[key], self.growths[key]), reverse=True)[
            :MOST_CANDIDATES
        ]
        holders = Holders.from_step(self.step, [objects[key] for key in keys])
        found = []
        for key in keys:
            entries_per_step = sum(self.growths[key]) / GROWTH_INTERVALS / steps
            name, owners = holders.name(objects[key]), holders.owners(objects[key])
            found.append(Candidate(objects[key], name, entries_per_step, owners))
            found[-1].bytes_per_step = sizes[key] / max(self.growths[key][-1], 1) * entries_per_step
            found[-1].is_growing = self.growths[key][-1] > 0
        return found

    def _drifting(self, objects: Objects, steps: int) -> List[Tuple[Any, str, float]]:
        rates = {key: sum(n) / len(n) / steps for key, n in self.drifts.items()}
        if max(self.new_objects) < 0:  # objects that go take their references along
            rates = {key: rate for key, rate in rates.items() if rate > 0}
        keys = sorted(rates, key=lambda key: (rates[key] > 0, -abs(rates[key])))[:MOST_NAMED]
        holders = Holders.from_step(self.step, [objects[key] for key in keys])
        return [(objects[key], holders.name(objects[key]), rates[key]) for key in keys]


def _new_bytes(container: Any, entries: int, old: Set[int]) -> int:
    total = entries * (1 if isinstance(container, bytearray) else 8)
    frontier, seen = [container], {address(container)}
    while frontier:
        new = {
            address(held): held for held in referents_of_all(frontier) if address(held) not in old
        }
        frontier = [held for key, held in new.items() if key not in seen]
        seen.update(new)
        total += sum(map(size_of, frontier))
    return total
