"""The types whose objects grow, and the shortest chain of references that holds them."""

import gc
import marshal
import sys
import types
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path
from typing import Any, Deque, Dict, Iterator, List, Sequence, Set, Tuple

MAX_TYPES = 8
# Chains are looked up for this many objects of a type, and the commonest is given.
SAMPLES = 24
# A container of this size is followed on its own, since it may grow with no new object.
LARGE_BYTES = 2048
MAX_LINKS = 10
_OURS = f"{Path(__file__).parents[2]}/"
UNHELD = "native code, or a reference that was never released"


def _size(thing: object) -> int:
    """A `__sizeof__` written in Python may be slow, and counts what we count anyway."""
    with suppress(Exception):
        if not isinstance(type(thing).__sizeof__, types.FunctionType):
            return sys.getsizeof(thing)
    return type(thing).__basicsize__


def _kind(thing: object) -> type:
    """Classes that are made again and again are told by their own name."""
    kind = type(thing)
    return thing if issubclass(kind, type) else kind  # type: ignore[return-value]


def _type_name(thing: object) -> str:
    kind = _kind(thing)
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
            if _kind(thing) is not thing:
                of_types[id(type(thing))] = total
        size = _size(thing)
        total[0] += 1
        total[1] += size
        if size >= LARGE_BYTES:
            large[id(thing)] = size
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
        things = self._everything()
        samples = self._samples(things, {name for _, _, name in found})
        holders = Holders(self.roots, things, {key for keys in samples.values() for key in keys})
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
            if key in new or (key in sizes and _size(thing) > sizes[key]):
                (samples if key in new else grown).get(_type_name(thing), []).append(key)
        for name, keys in samples.items():
            few = len(keys) < SAMPLES and grown[name]
            samples[name] = grown[name][:SAMPLES] if few else keys[:: len(keys) // SAMPLES + 1]
        return samples


def _referents(thing: Any) -> List[object]:
    """The collector passes over keys that are strings."""
    held = gc.get_referents(thing)
    return [*held, *dict.keys(thing)] if issubclass(type(thing), dict) else held


def _held_from_outside(things: List[object]) -> List[object]:
    """Those with more references than all objects together account for."""
    inner = Counter(id(held) for thing in things for held in gc.get_referents(thing))
    things.append(object())  # held as the others are by us, and by nothing else
    excess = [sys.getrefcount(thing) - inner[id(thing)] for thing in things]
    things.pop()
    return [thing for thing, more in zip(things, excess) if more > excess[-1]]


class Holders:
    """Searches from modules, then from frames, then from native code, for every wanted object."""

    def __init__(self, named: Dict[str, object], things: List[object], wanted: Set[int]) -> None:
        outside = _held_from_outside(things)
        self.things = {id(thing): thing for thing in things if id(thing) in wanted}
        self.names: Dict[int, str] = {}
        self.parents: Dict[int, object] = {}
        modules = {
            name: module for name, module in list(sys.modules.items()) if "_leaklab_" not in name
        }
        self._search(list({**modules, **named}.items()), wanted)
        self._search(list(_frame_locals()), wanted)
        self._search([("", thing) for thing in outside], wanted)

    def _search(self, roots: List[Tuple[str, object]], wanted: Set[int]) -> None:
        # The tracer holds everything, and must not be walked through.
        barred = {id(sys.modules), id(sys.modules["_leaklab_tracer"])}
        barred.add(id(vars(sys.modules["_leaklab_tracer"])))
        pending: Deque[object] = deque()
        for name, root in roots:
            if id(root) not in self.parents and id(root) not in barred:
                self.names[id(root)], self.parents[id(root)] = name, None
                pending.append(root)
        while pending and wanted:
            thing = pending.popleft()
            wanted.discard(id(thing))
            for held in _referents(thing):
                if id(held) not in self.parents and id(held) not in barred:
                    self.parents[id(held)] = thing
                    pending.append(held)

    def commonest_chain(self, keys: Sequence[int]) -> List[str]:
        chains = Counter(self._chain(self.things[key]) for key in keys)
        return list(chains.most_common(1)[0][0]) if chains else []

    def _chain(self, thing: object) -> Tuple[str, ...]:
        if id(thing) not in self.parents:
            return (UNHELD,)
        path = [thing]
        while self.parents[id(path[-1])] is not None:
            path.append(self.parents[id(path[-1])])
        path.reverse()
        owner = path[0]
        name = self.names[id(owner)]
        links = [] if name else [UNHELD]
        for held in path[1:]:
            if held is _namespace(owner) and held is not thing:
                continue
            attribute = _attribute(owner, held)
            if attribute is None:
                links.append(_link(name, owner))
            name = "" if attribute is None else f"{name or _kind(owner).__name__}.{attribute}"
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
    kind = ("class " if _kind(thing) is thing else "") + _kind(thing).__name__
    return f"{name} ({kind})" if name else kind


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
