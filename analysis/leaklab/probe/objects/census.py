"""Count all objects a few steps apart: which container grows, and which reference count drifts.

It runs after the last sample, since counting changes the heap.
"""

import dis
import operator
import sys
import types
from array import array
from collections import Counter
from contextlib import suppress
from itertools import compress
from typing import Any, Callable, Dict, Iterable, List, Set, Tuple

from .holders import Holders, frame_locals, size_of
from .walk import CONTAINERS, Objects, address, all_objects, instances, length, referents_of_all

# A drift must show in this many intervals in a row, and a container must grow in the second number.
DRIFT_INTERVALS, GROWTH_INTERVALS = 4, 2
# A count takes about a second for each million objects. Larger heaps are not counted.
MAX_OBJECTS, MAX_REFERENCES = 1_500_000, 20_000_000
OBJECT_BYTES, REFERENCE_BYTES = 400, 48
MOST_NAMED = 3
_SINGLETONS = (None, True, False, (), Ellipsis, NotImplemented)
_REMOVING = {"pop", "popitem", "popleft", "clear", "remove", "discard"}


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
        self, step: object, bounded: List[int], settle: Callable[[], None], spare_bytes: int
    ) -> None:
        self.step, self.bounded, self.settle = step, set(bounded), settle
        self.spare_bytes = spare_bytes
        self.counts: List[Count] = []  # a None in place of the first would count as a reference
        self.drifts: Dict[int, Tuple[int, ...]] = {}
        self.singletons: Dict[int, int] = {}
        self.growths: Dict[int, Tuple[int, ...]] = {}
        self.new_objects: Tuple[int, ...] = ()
        self.found: Dict[str, Any] = {"holder": None, "drifts": (), "objects_grow": False}

    def take(self, batch: Any, steps: int, exact: bool) -> Any:
        """Yield the `batch` between counts, and return the findings, or None if it fails."""
        goes_on, counted = True, False
        self.settle()
        for interval in range(DRIFT_INTERVALS + 1):
            if interval and goes_on:
                yield from self._advance(batch)
            elif interval and exact:
                yield batch
            if goes_on:
                goes_on = counted = False
                with suppress(Exception):  # it is too large, or a thread has changed a container
                    goes_on, counted = self._count(interval, steps), True
        return self.found if counted else None

    def _advance(self, batch: Any) -> Any:
        """Our own code moves the singletons' counts, so they are read right around the steps."""
        before = self._settled_singletons()
        yield batch
        changes = map(operator.sub, self._settled_singletons(), before)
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
            self.found["holder"] = self._holder(objects, set(before.addresses), steps)
        if interval <= GROWTH_INTERVALS:
            self.found["objects_grow"] = min(self.new_objects) > 0
        if interval == DRIFT_INTERVALS:
            self.found["drifts"] = self._drifts(objects, steps)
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
        grown = _changes(now.containers, now.lengths, before.containers, before.lengths)
        self.growths = {
            key: (*self.growths.get(key, ()), change)
            for key, change in grown.items()
            if change > 0 and key not in self.bounded and (first or key in self.growths)
        }
        self.new_objects += (len(now.addresses) - len(before.addresses),)

    def _holder(self, objects: Objects, old: Set[int], steps: int) -> Dict[str, Any]:
        """The container that has gained the most bytes."""
        keys = sorted(self.growths, key=self.growths.__getitem__)[-64:]
        size, key = max((_new_bytes(objects[k], self.growths[k][-1], old), k) for k in keys)
        holders = Holders.from_step(self.step, [objects[key]])
        functions = instances(list(objects.values()), types.FunctionType)
        is_keyed = issubclass(type(objects[key]), (dict, set))
        keys_repeat = is_keyed and any(entries % steps for entries in self.growths[key])
        return {
            "name": holders.name(objects[key]),
            "entries_per_step": sum(self.growths[key]) / GROWTH_INTERVALS / steps,
            "bytes_per_step": size / steps,
            "may_be_a_cache": keys_repeat or _may_evict(holders, objects[key], functions),
        }

    def _drifts(self, objects: Objects, steps: int) -> List[Tuple[str, float, bool]]:
        rates = {key: sum(n) / len(n) / steps for key, n in self.drifts.items()}
        if max(self.new_objects) < 0:  # objects that go take their references along
            rates = {key: rate for key, rate in rates.items() if rate > 0}
        keys = sorted(rates, key=lambda k: (rates[k] > 0, _is_class(objects[k]), -abs(rates[k])))
        del keys[MOST_NAMED:]
        holders = Holders.from_step(self.step, [objects[key] for key in keys])
        return [(holders.name(objects[k]), rates[k], _is_class(objects[k])) for k in keys]


def _is_class(thing: Any) -> bool:
    return issubclass(type(thing), type)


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


def _may_evict(holders: Holders, container: Any, functions: List[Any]) -> bool:
    """Code beside it names it, and removes items from something: it may be a hand-made cache."""
    variable, modules = holders.variable(container)
    for function in functions:
        code = function.__code__
        if variable in (*code.co_names, *code.co_freevars) and function.__module__ in modules:
            deletes = any(step.opname == "DELETE_SUBSCR" for step in dis.get_instructions(code))
            if deletes or _REMOVING.intersection(code.co_names):
                return True
    return False
