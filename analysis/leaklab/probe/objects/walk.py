"""Walk the Python heap. The census and the tracer both find their objects here."""

import gc
import sys
from array import array
from collections import deque
from itertools import chain, compress
from typing import Any, Callable, Dict, List, Sequence, Tuple

# It is as unique as `id`, which would call the audit hooks.
address: Callable[[object], int] = object.__hash__
CONTAINERS = (list, dict, set, deque, bytearray)

Objects = Dict[int, Any]


def instances(things: List[Any], kinds: Any) -> List[Any]:
    """Keep the things of these types. `isinstance` would run the code of proxies."""
    found = list(map(type, things))
    distinct = dict(zip(map(address, found), found))
    wanted = {key for key, kind in distinct.items() if issubclass(kind, kinds)}
    return list(compress(things, map(wanted.__contains__, map(address, found))))


def length(container: Any) -> int:
    """Return a container's length without running a subclass's code."""
    kind: Any = next(kind for kind in CONTAINERS if issubclass(type(container), kind))
    return int(kind.__len__(container))


def referents(thing: Any) -> List[Any]:
    """List what one object holds, with the string keys and array items that gc passes over."""
    held = gc.get_referents(thing)
    return held + _unlisted(thing) if issubclass(type(thing), _with_unlisted()) else held


def referents_of_all(things: List[Any]) -> List[Any]:
    """List what all these objects hold, much faster than one by one."""
    held = gc.get_referents(*things)
    held += chain.from_iterable(map(_unlisted, instances(things, _with_unlisted())))
    return held


def _with_unlisted() -> Any:
    return dict, getattr(sys.modules.get("numpy"), "ndarray", dict)


def _unlisted(thing: Any) -> List[Any]:
    if issubclass(type(thing), dict):
        return list(dict.keys(thing))
    is_plain = type(thing) in _with_unlisted()
    return list(thing.flat) if is_plain and thing.dtype.kind == "O" and thing.base is None else []


def all_objects(
    roots: List[Any], barred: Sequence[Any] = (), fits: Callable[[int, int], bool] = lambda *_: True
) -> Tuple[Objects, "array[int]"]:
    """Return every object by its address, and the address that each reference points to.

    The collector lists only containers, and neither all of those nor the frozen ones, so the walk
    also starts from `roots`. It raises MemoryError once the objects and references do not `fit`.
    """
    frontier = gc.get_objects()  # which leaves out this list itself
    frontier += roots
    del roots[:]
    objects: Objects = dict.fromkeys(map(address, barred))
    references = array("q")
    while frontier:
        # A comprehension would put `objects` in a cell, which the walk would find and follow.
        new = dict(zip(map(address, frontier), frontier))
        for key in new.keys() & objects.keys():
            del new[key]
        objects.update(new)
        frontier = list(new.values())
        coming = len(references) + sum(map(length, instances(frontier, (list, set, deque))))
        if not fits(len(objects), coming):
            raise MemoryError
        frontier = referents_of_all(frontier)
        references.extend(map(address, frontier))
    for thing in barred:
        del objects[address(thing)]
    return objects, references
