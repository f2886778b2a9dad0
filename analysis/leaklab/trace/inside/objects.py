"""The types whose objects grow, and the shortest chain of references that holds them."""

import gc
import marshal
import sys
import types
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path
from typing import Any, Dict, Iterator, List, Sequence, Set, Tuple

MAX_TYPES = 8
# Chains are looked up for this many objects of a type, and the commonest is given.
SAMPLES = 24
# A container of this size is followed on its own, since it may grow with no new object.
LARGE_BYTES = 2048
MAX_LINKS = 10
_OURS = f"{Path(__file__).parents[2]}/"
UNHELD = "no Python object: native code holds them, or a reference was never released"


def _size(thing: object) -> int:
    """A `__sizeof__` written in Python may be slow, and counts what we count anyway."""
    with suppress(Exception):
        if not isinstance(type(thing).__sizeof__, types.FunctionType):
            return sys.getsizeof(thing)
    return type(thing).__basicsize__


def _type_name(kind: type) -> str:
    module = getattr(kind, "__module__", "builtins")
    return kind.__qualname__ if module == "builtins" else f"{module}.{kind.__qualname__}"


def _count(things: Sequence[object]) -> bytes:
    """Totals by type, all ids and the sizes of large objects, as one object that is easy to skip."""
    of_types: Dict[type, List[int]] = {}
    large = {}
    for thing in things:
        size, total = _size(thing), of_types.setdefault(type(thing), [0, 0])
        total[0] += 1
        total[1] += size
        if size >= LARGE_BYTES:
            large[id(thing)] = size
    totals: Dict[str, Tuple[int, int]] = {}
    for kind, (number, size) in of_types.items():
        earlier = totals.get(_type_name(kind), (0, 0))
        totals[_type_name(kind)] = earlier[0] + number, earlier[1] + size
    return marshal.dumps((totals, list(map(id, things)), large))


class Census:
    def __init__(self, ours: List[List[Any]]) -> None:
        """What is in these lists of the tracer's is not counted."""
        self.roots: Dict[str, object] = {}
        """Names to prefer to the modules', such as a test's fixtures."""
        self.counts: List[bytes] = []
        self.ours = [*ours, self.counts]

    def take(self) -> None:
        self.counts.append(_count(self._everything()))

    def _everything(self) -> List[object]:
        """The collector lists only containers, and not all of those."""
        tracked, ours = gc.get_objects(), set(map(id, self.ours))
        things = [thing for thing in tracked if id(thing) not in ours]
        seen = ours.union(map(id, things))
        for thing in things:
            for held in _referents(thing):
                if id(held) not in seen:
                    seen.add(id(held))
                    things.append(held)
        return things

    def growing(self, steps: Sequence[int]) -> List[Any]:
        span, found = steps[-1] - steps[0], []
        totals = [marshal.loads(count)[0] for count in self.counts]
        for name in totals[-1]:
            first, middle, last = (of_count.get(name, (0, 0)) for of_count in totals)
            if first[1] < middle[1] < last[1]:
                found.append((last[1] - first[1], max(last[0] - first[0], 0), name))
        found = sorted(found, reverse=True)[:MAX_TYPES]
        if not found:
            return []
        samples = self._samples({name for _, _, name in found})
        holders = Holders(self.roots, {id(thing) for of in samples.values() for thing in of})
        return [
            [name, number / span, size / span, holders.commonest_chain(samples[name])]
            for size, number, name in found
        ]

    def _samples(self, names: Set[str]) -> Dict[str, List[object]]:
        """Objects that were new at the second count and are still there, or that have grown."""
        things = self._everything()
        (_, first, sizes), (_, middle, _) = map(marshal.loads, self.counts[:2])
        new = set(middle).difference(first)
        samples: Dict[str, List[object]] = {name: [] for name in names}
        grown: Dict[str, List[object]] = {name: [] for name in names}
        for thing in things:
            key = id(thing)
            if key in new or (key in sizes and _size(thing) > sizes[key]):
                (samples if key in new else grown).get(_type_name(type(thing)), []).append(thing)
        for name, of_type in samples.items():
            few = len(of_type) < SAMPLES and grown[name]
            samples[name] = grown[name] if few else of_type[:: len(of_type) // SAMPLES + 1]
        return samples


def _referents(thing: Any) -> List[object]:
    """The collector passes over keys that are strings."""
    held = gc.get_referents(thing)
    return [*held, *dict.keys(thing)] if issubclass(type(thing), dict) else held


class Holders:
    """One search from the roots outwards, until it has met every wanted object."""

    def __init__(self, named: Dict[str, object], wanted: Set[int]) -> None:
        self.names: Dict[int, str] = {}
        self.parents: Dict[int, object] = {}
        modules = {
            name: module for name, module in list(sys.modules.items()) if "_leaklab_" not in name
        }
        # The tracer holds the samples, and must not be walked through.
        barred = {id(sys.modules), id(sys.modules.get("_leaklab_tracer"))}
        for roots in (list({**modules, **named}.items()), list(_frame_locals())):
            pending = deque(root for _, root in roots)
            for name, root in roots:
                if id(root) not in self.parents:
                    self.names[id(root)], self.parents[id(root)] = name, None
            while pending and wanted:
                thing = pending.popleft()
                wanted.discard(id(thing))
                for held in _referents(thing):
                    if id(held) not in self.parents and id(held) not in barred:
                        self.parents[id(held)] = thing
                        pending.append(held)

    def commonest_chain(self, things: Sequence[object]) -> List[str]:
        chains = Counter(self._chain(thing) for thing in things[:SAMPLES])
        return list(chains.most_common(1)[0][0]) if chains else []

    def _chain(self, thing: object) -> Tuple[str, ...]:
        if id(thing) not in self.parents:
            return (UNHELD,)
        path = [thing]
        while self.parents[id(path[-1])] is not None:
            path.append(self.parents[id(path[-1])])
        path.reverse()
        links, owner = [], path[0]
        name = self.names[id(owner)]
        for held in path[1:]:
            if held is _namespace(owner) and held is not thing:
                continue
            attribute = _attribute(owner, held)
            if attribute is None:
                links.append(_link(name, owner))
            name = "" if attribute is None else f"{name or type(owner).__name__}.{attribute}"
            owner = held
        links.append(_link(name, owner))
        # A linked list is one link, however long it has grown.
        links = [link for link, before in zip(links, ["", *links]) if link != before]
        if len(links) > MAX_LINKS:
            links[MAX_LINKS - 4 : -3] = ["…"]
        return tuple(links)


def _frame_locals() -> Iterator[Tuple[str, object]]:
    for frame in sys._current_frames().values():
        inner: Any = frame
        while inner is not None:
            if not inner.f_code.co_filename.startswith(_OURS):
                for name, value in list(inner.f_locals.items()):
                    yield f"{name} in {inner.f_code.co_name}()", value
            inner = inner.f_back


def _link(name: str, thing: object) -> str:
    return f"{name} ({type(thing).__name__})" if name else type(thing).__name__


def _namespace(owner: object) -> Any:
    with suppress(Exception):
        if issubclass(type(owner), type):
            return next(held for held in gc.get_referents(owner) if type(held) is dict)
        return object.__getattribute__(owner, "__dict__")
    return None


def _attribute(owner: Any, held: object) -> Any:
    """The name under which the owner has it, if any."""
    if type(owner) is types.FunctionType and held is owner.__closure__:
        return "__closure__"
    with suppress(Exception):
        return next(str(name) for name, value in _namespace(owner).items() if value is held)
    return None
