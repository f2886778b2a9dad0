"""Find the containers that have a bound, follow their lengths, and free their newest entries.

Freeing entries after the last step shows exactly what they hold, native memory included.
"""

import functools
import gc
import itertools
import sys
import weakref
from collections import deque
from contextlib import suppress
from typing import Any, Callable, Dict, List

from .containers import shorten
from .holders import holder_names
from .walk import address, length

# Caches are looked for after these steps. One that is made later is not seen.
FOUND_AT_STEPS = (0, 1, 2, 4, 8)
_LRU_CACHE: Any = type(functools.lru_cache(1)(int))
# A module, the name of its cache, and its bound or the name of that.
_IN_THE_STANDARD_LIBRARY = (
    ("re", "_cache2", "_MAXCACHE2"),
    ("re", "_cache", "_MAXCACHE"),
    ("urllib.parse", "_parse_cache", "MAX_CACHE_SIZE"),
    ("filecmp", "_cache", 100),
)
_STRUCT_FORMATS = 100


def _weak(thing: Any) -> Callable[[], Any]:
    """A cache that the program drops must go."""
    try:
        return weakref.ref(thing)
    except TypeError:
        return lambda: thing


class Cache:
    """A dictionary that its module keeps within a bound."""

    def __init__(self, owner: Any, bound: int = 0, name: str = "") -> None:
        self.owner, self.most, self.name = _weak(owner), bound, name
        self.length = 0
        self.kept: Any = None

    def tables(self, owner: Any) -> List[Any]:
        """Return the containers that it is made of. The first has one item for each entry."""
        return [owner]

    def bound(self, owner: Any) -> int:
        """Return the most entries that it keeps."""
        return self.most

    def take_entries(self, owner: Any) -> List[Any]:
        """Return its entries, oldest first, so that they can be removed one by one."""
        return list(self.tables(owner)[0])

    def remove(self, owner: Any, entry: Any) -> None:
        """Remove one of the entries that `take_entries` has returned."""
        del owner[entry]

    def has_changed(self, owner: Any) -> bool:
        """Tell whether its length has changed since the last call."""
        before, self.length = self.length, len(self.tables(owner)[0])
        return self.length != before

    def table_bytes(self) -> int:
        """Return the size of its containers, without their entries."""
        owner = self.owner()
        return 0 if owner is None else sum(map(sys.getsizeof, self.tables(owner)))

    def release(self, length: int, step: object) -> None:
        """Free its newest entries, down to that many."""
        owner = self.owner()
        if self.kept is None and owner is not None:
            self.most = self.bound(owner)
            self.name = self.name or holder_names([owner], step)[0]
            self.kept = self.take_entries(owner)
            self.length = len(self.kept)
        while self.kept and self.length > length:
            self.length -= 1
            with suppress(Exception):  # it has expired
                self.remove(owner, self.kept[self.length])
            self.kept[self.length] = None

    def describe(self) -> Dict[str, Any]:
        """Return its name, its bound and the size of its containers."""
        return {"holder": self.name, "bound": self.most, "table_bytes": self.table_bytes()}


class LruCache(Cache):
    """Its dictionary has a link for each entry, in the order of their making."""

    def __init__(self, owner: Any) -> None:
        function = getattr(owner, "__wrapped__", None)
        name = ".".join(str(getattr(function, key, "")) for key in ("__module__", "__qualname__"))
        bound = _LRU_CACHE.cache_info(owner).maxsize
        super().__init__(owner, bound, "" if name.endswith(".") else f"{name} (lru_cache)")
        dictionaries = (held for held in reversed(gc.get_referents(owner)) if type(held) is dict)
        self.links = next(held for held in dictionaries if held is not vars(owner))

    def tables(self, owner: Any) -> List[Any]:
        return [self.links]

    def take_entries(self, owner: Any) -> List[Any]:
        links = list(self.links.values())
        _LRU_CACHE.cache_clear(owner)
        return links

    def remove(self, owner: Any, entry: Any) -> None:
        """Do nothing, since the entry has left the cache already."""


class Ring(Cache):
    def __init__(self, owner: Any) -> None:
        super().__init__(owner, owner.maxlen)
        self.first, self.grows_to_the_left = 0, False

    def has_changed(self, owner: Any) -> bool:
        if not super().has_changed(owner):
            return False
        first, self.first = self.first, address(next(iter(owner), None))
        if self.length < self.most:
            self.grows_to_the_left = first != self.first
        return True

    def take_entries(self, owner: Any) -> List[Any]:
        entries = list(reversed(owner) if self.grows_to_the_left else owner)
        deque.clear(owner)
        return entries

    def remove(self, owner: Any, entry: Any) -> None:
        """Do nothing, since the entry has left the ring already."""


class CachetoolsCache(Cache):
    def tables(self, owner: Any) -> List[Any]:
        data = owner._Cache__data
        parts = (part for name, part in vars(owner).items() if "Cache__" in name)
        return [data, *(p for p in parts if isinstance(p, (dict, list)) and p is not data)]

    def bound(self, owner: Any) -> int:
        """Convert its bound, which is in the units of its `getsizeof`, to entries."""
        entries, used = len(owner._Cache__data), owner._Cache__currsize
        return int(owner.maxsize * entries / used) if used else 0

    def remove(self, owner: Any, entry: Any) -> None:
        del owner[entry]
        # A TLRUCache would keep the removed item in its heap.
        del vars(owner).get("_TLRUCache__order", [])[self.length :]


class Followed(Cache):
    """A container that a census has found. Its entries are freed only in a copy of the process."""

    def __init__(self, container: Any, bound: int, name: str) -> None:
        super().__init__(None, bound, name)
        self.held, self.size_bytes, self.wanted = [container], 0, -1
        self.owner = self._container

    def _container(self) -> Any:
        if self.held and sys.getrefcount(self.held[0]) <= 2:  # the program has dropped it
            del self.held[:]
        return self.held[0] if self.held else None

    def has_changed(self, owner: Any) -> bool:
        before = self.length, self.size_bytes
        self.length, self.size_bytes = length(owner), sys.getsizeof(owner)
        return (self.length, self.size_bytes) != before

    def release(self, length: int, step: object) -> None:
        if self.held and length >= 0:
            shorten(self.held[0], length)


class References(Followed):
    """An object whose reference count falls. That count stands for its length."""

    def _container(self) -> Any:
        return self.held  # the object itself may be None

    def has_changed(self, owner: Any) -> bool:
        self.length = sys.getrefcount(owner[0])
        return True

    def tables(self, owner: Any) -> List[Any]:
        return []


def _with_subclasses(kind: Any) -> List[Any]:
    return [kind, *itertools.chain(*map(_with_subclasses, type.__subclasses__(kind)))]


def _instances(kinds: List[Any]) -> List[Any]:
    """In one call of C, so no thread runs while its unfinished objects are on our list."""
    lazily = itertools.chain.from_iterable(itertools.starmap(gc.get_objects, [()]))
    things, again = itertools.tee(lazily)
    wanted = set(map(address, kinds)).__contains__
    return list(itertools.compress(things, map(wanted, map(address, map(type, again)))))


def _cache_of(thing: Any) -> Any:
    if type(thing) is _LRU_CACHE:
        return _LRU_CACHE.cache_info(thing).maxsize and LruCache(thing)
    if isinstance(thing, deque):
        return thing.maxlen and Ring(thing)
    return 0 < thing.maxsize < float("inf") and CachetoolsCache(thing)


def _of_the_standard_library() -> List[Cache]:
    caches = []
    for module, name, bound in _IN_THE_STANDARD_LIBRARY:
        names = getattr(sys.modules.get(module), "__dict__", {})
        most: Any = names.get(bound, bound)
        if isinstance(names.get(name), dict) and isinstance(most, int):
            caches.append(Cache(names[name], most, f"{module}.{name} (dict)"))
    struct = sys.modules["_struct"]
    for held in gc.get_referents(struct):
        if type(held) is dict and held is not vars(struct):
            caches.append(Cache(held, _STRUCT_FORMATS, "the struct module's formats"))
    return caches


class Caches:
    def __init__(self, follows: bool) -> None:
        self.follows = follows
        self.found: List[Cache] = []

    def find(self, step: int) -> None:
        """Let go of what the program has dropped. In the first steps, look for new caches."""
        for cache in self.found:
            cache.owner()
        if not self.follows or step not in FOUND_AT_STEPS:
            return
        kinds = [_LRU_CACHE, *_with_subclasses(deque)]
        with suppress(KeyError, AttributeError):
            kinds += _with_subclasses(sys.modules["cachetools"].Cache)
        known = {address(cache.owner()) for cache in self.found}
        self.found += [c for c in _of_the_standard_library() if address(c.owner()) not in known]
        for thing in _instances(kinds):
            with suppress(Exception):  # it is half made
                if address(thing) not in known:
                    self.found += filter(None, [_cache_of(thing)])

    def follow(self, cache: Followed) -> int:
        """Follow one more, and return its index."""
        self.found.append(cache)
        return len(self.found) - 1

    def changes(self) -> Dict[str, Any]:
        """Return the index, length and table size of each cache whose length has changed."""
        changed = []
        for index, cache in enumerate(self.found):
            owner = cache.owner()
            if owner is not None:
                with suppress(Exception):
                    if cache.has_changed(owner):
                        changed.append((index, cache.length, cache.table_bytes()))
            elif cache.length:
                self.found[index] = Cache({})  # which lets go of what it held
                changed.append((index, 0, 0))
        return {"caches": changed}

    def tables(self) -> List[int]:
        """Return the addresses of all containers that are followed."""
        owners = ((cache, cache.owner()) for cache in self.found)
        return [address(t) for c, owner in owners if owner is not None for t in c.tables(owner)]
