"""Find the types whose objects grow, and the shortest chain of references that holds them."""

import marshal
from typing import Any, Dict, List, Sequence, Set

from ..objects.holders import Holders, kind_of, size_of
from ..objects.walk import all_objects

MAX_TYPES = 8
# Chains are looked up for this many objects of a type, and the commonest is given.
SAMPLES = 24
# A container of this size is followed on its own, since it may grow with no new object.
LARGE_BYTES = 2048


def _type_name(thing: object) -> str:
    kind = kind_of(thing)
    module = getattr(kind, "__module__", "builtins")
    name = kind.__qualname__ if module == "builtins" else f"{module}.{kind.__qualname__}"
    return f"class {name}" if kind is thing else name


def _count(things: Sequence[object]) -> bytes:
    """Totals by type, all ids and large objects' sizes, as one object that is easy to skip."""
    totals: Dict[str, List[int]] = {}
    of_types: Dict[int, List[int]] = {}
    large = {}
    for thing in things:
        total = of_types.get(id(type(thing)))
        if total is None:
            total = totals.setdefault(_type_name(thing), [0, 0])
            if kind_of(thing) is not thing:
                of_types[id(type(thing))] = total
        size = size_of(thing)
        total[0] += 1
        total[1] += size
        if size >= LARGE_BYTES:
            large[id(thing)] = size
    return marshal.dumps((totals, list(map(id, things)), large))


class TypeCounts:
    def __init__(self, ours: List[Any]) -> None:
        """What is in these containers of the tracer's is not counted."""
        self.roots: Dict[str, object] = {}
        """Names to prefer to the modules', such as a test's fixtures."""
        self.counts: List[bytes] = []
        self.ours = [*ours, self.counts]

    def take(self) -> None:
        """Count all objects by type."""
        self.counts.append(_count(self._everything()))

    def _everything(self) -> List[object]:
        return list(all_objects([], self.ours)[0].values())

    def growing(self, steps: Sequence[int], labels: Dict[int, str]) -> List[Any]:
        """List the types that grew in every interval. `labels` name links of a chain by id."""
        span, found = steps[-1] - steps[0], []
        totals = [marshal.loads(count)[0] for count in self.counts]
        for name in totals[-1]:
            first, middle, last = (of_count.get(name, (0, 0)) for of_count in totals)
            if first[1] < middle[1] < last[1]:
                found.append((last[1] - first[1], max(last[0] - first[0], 0), name))
        found = sorted(found, reverse=True)[:MAX_TYPES]
        if not found:
            return []
        things = self._everything()
        samples = self._samples(things, {name for _, _, name in found})
        holders = Holders(self.roots, things, {key for keys in samples.values() for key in keys})
        holders.labels = labels
        return [
            [name, number / span, size / span, holders.commonest_chain(samples[name])]
            for size, number, name in found
            if number or samples[name]
        ]

    def _samples(self, things: List[object], names: Set[str]) -> Dict[str, List[int]]:
        """Ids of objects that were new at the second count and are still there, or have grown."""
        (_, first, sizes), (_, middle, _) = map(marshal.loads, self.counts[:2])
        new = set(middle).difference(first)
        samples: Dict[str, List[int]] = {name: [] for name in names}
        grown: Dict[str, List[int]] = {name: [] for name in names}
        for thing in things:
            key = id(thing)
            if key in new or (key in sizes and size_of(thing) > sizes[key]):
                (samples if key in new else grown).get(_type_name(thing), []).append(key)
        for name, keys in samples.items():
            few = len(keys) < SAMPLES and grown[name]
            samples[name] = grown[name][:SAMPLES] if few else keys[:: len(keys) // SAMPLES + 1]
        return samples
