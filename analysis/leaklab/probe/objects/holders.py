"""Find the shortest chain of references that holds an object, in the program's own names."""

import gc
import os
import sys
import types
from collections import Counter, deque
from contextlib import suppress
from typing import Any, Deque, Dict, Iterator, List, Optional, Sequence, Set, Tuple

from .walk import address, referents

MAX_LINKS = 10
_OURS = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + "/"
UNHELD = "native code, or a reference that was never released"
MAX_NAME = 120
_SHARED = set(map(address, (None, True, False, (), "", b"", ..., NotImplemented, *range(-5, 257))))


def size_of(thing: object) -> int:
    """Return an object's size, without calling a `__sizeof__` that is written in Python."""
    with suppress(Exception):
        if not isinstance(type(thing).__sizeof__, types.FunctionType):
            return sys.getsizeof(thing)
    return type(thing).__basicsize__


def kind_of(thing: object) -> type:
    """Return an object's type, or a class itself, so that classes are told by their names."""
    kind = type(thing)
    return thing if issubclass(kind, type) else kind  # type: ignore[return-value]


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
        """Native code is searched only if `things` are all objects."""
        outside = _held_from_outside(things)
        self.things = {id(thing): thing for thing in things if id(thing) in wanted}
        self.names: Dict[int, str] = {}
        self.labels: Dict[int, str] = {}
        """By id, for what has a better name than its type's."""
        self.parents: Dict[int, object] = {}
        modules = {
            name: module for name, module in list(sys.modules.items()) if "_leaklab_" not in name
        }
        self._search(list({**modules, **named}.items()), wanted)
        self._search(list(frame_locals()), wanted)
        self._search([("", thing) for thing in outside], wanted)

    @classmethod
    def from_step(cls, step: object, things: List[Any]) -> "Holders":
        """Search for these things from the modules, the frames and the step's own closure."""
        holders = cls(getattr(step, "leaklab_roots", {}), [], set(map(id, things)))
        holders._search([("the step", step)], set(map(id, things)) - holders.parents.keys())
        return holders

    def _search(self, roots: List[Tuple[str, object]], wanted: Set[int]) -> None:
        # Our own modules hold everything, and must not be walked through.
        ours = [module for name, module in list(sys.modules.items()) if "_leaklab_" in name]
        barred = {id(sys.modules), *map(id, ours), *map(id, map(vars, ours))}
        pending: Deque[object] = deque()
        for name, root in roots:
            if id(root) not in self.parents and id(root) not in barred:
                self.names[id(root)], self.parents[id(root)] = name, None
                pending.append(root)
        while pending and wanted:
            thing = pending.popleft()
            wanted.discard(id(thing))
            for held in referents(thing):
                if id(held) not in self.parents and id(held) not in barred:
                    self.parents[id(held)] = thing
                    pending.append(held)

    def commonest_chain(self, keys: Sequence[int]) -> List[str]:
        """Return the chain that holds most of the objects with these ids."""
        chains = Counter(self._chain(self.things[key]) for key in keys)
        return list(chains.most_common(1)[0][0]) if chains else []

    def name(self, thing: object) -> str:
        """Name an object briefly by what holds it, and never by the program's data."""
        if address(thing) in _SHARED:
            return repr(thing)
        if kind_of(thing) is thing or id(thing) not in self.parents:
            return _link("", thing) if kind_of(thing) is thing else f"a {type(thing).__name__}"
        path = self._path(thing)
        for end in range(len(path), 3, -1):
            variable = _closure_variable(path[:end])
            if variable:
                name = _link(f"{variable} in {path[end - 4].__name__}()", path[end - 1])
                return name if end == len(path) else f"{name} > {_link('', thing)}"
        links = self._chain(thing)
        return " > ".join(links if len(links) <= 2 else (links[0], "…", links[-1]))[:MAX_NAME]

    def owners(self, thing: object) -> List[Any]:
        """Return the last few objects on the way to this one."""
        return self._path(thing)[-4:-1] if id(thing) in self.parents else []

    def _path(self, thing: object) -> List[Any]:
        path = [thing]
        while self.parents[id(path[-1])] is not None:
            path.append(self.parents[id(path[-1])])
        return path[::-1]

    def _chain(self, thing: object) -> Tuple[str, ...]:
        if id(thing) not in self.parents:
            return (UNHELD,)
        path = self._path(thing)
        owner = path[0]
        name = self.names[id(owner)]
        links = [] if name else [UNHELD]
        for held in path[1:]:
            if held is _namespace(owner) and held is not thing:
                continue
            attribute = _attribute(owner, held)
            if attribute is None:
                links.append(_link(name, owner, self.labels))
            name = "" if attribute is None else f"{name or kind_of(owner).__name__}.{attribute}"
            owner = held
        links.append(_link(name, owner, self.labels))
        # A linked list is one link, however long it has grown.
        links = [link for link, before in zip(links, ["", *links]) if link != before]
        if len(links) > MAX_LINKS:
            labelled = [link for link in links[MAX_LINKS - 4 : -3] if link in self.labels.values()]
            links[MAX_LINKS - 4 : -3] = ["…", *labelled[-1:], "…"] if labelled else ["…"]
        return tuple(links)


def holder_names(things: List[Any], step: object) -> List[str]:
    """Name each of these things by what holds it."""
    return list(map(Holders.from_step(step, things).name, things))


def _closure_variable(path: List[Any]) -> Any:
    """Where the path ends in a function, its closure, a cell and what is in it."""
    if len(path) < 4 or type(path[-4]) is not types.FunctionType:
        return None
    cells = zip(path[-4].__code__.co_freevars, path[-4].__closure__ or ())
    return next((name for name, cell in cells if cell is path[-2]), None)


def frame_locals() -> Iterator[Tuple[str, object]]:
    """Yield the name and value of each local variable in the program's running frames."""
    for frame in sys._current_frames().values():
        inner: Any = frame
        while inner is not None:
            if not inner.f_code.co_filename.startswith(_OURS):
                for name, value in list(inner.f_locals.items()):
                    yield f"{name} in {inner.f_code.co_name}()", value
            inner = inner.f_back


def _link(name: str, thing: Any, labels: Optional[Dict[int, str]] = None) -> str:
    kind = ("class " if kind_of(thing) is thing else "") + kind_of(thing).__name__
    if type(thing) in (types.CoroutineType, types.GeneratorType, types.AsyncGeneratorType):
        kind += f" {thing.__qualname__}()"
    kind = (labels or {}).get(id(thing), kind)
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
