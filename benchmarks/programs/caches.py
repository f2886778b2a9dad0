"""Bounded caches that no run of slow steps fills: alone, and with a leak beside or inside them."""

import functools
import importlib
import itertools
import re
import urllib.parse
from collections import deque
from collections.abc import Callable
from typing import Any

from programs.catalogue import PROGRAMS, Draw, Program, Step, free, malloc

BOUND = 50_000
Store = Callable[[int], Any]
"""It adds an entry for a new key, and returns the entry."""
Entry = Callable[[], object]


def lru_function(entry: Entry) -> Store:
    return functools.lru_cache(maxsize=BOUND)(lambda key: entry())


def lru_method(entry: Entry) -> Store:
    class Service:
        @functools.lru_cache(BOUND, typed=True)  # noqa: B019 - it is what users write
        def get(self, key: int) -> object:
            return entry()

    return Service().get


def lru_made_on_first_use(entry: Entry) -> Store:
    cached = functools.cache(lambda: lru_function(entry))
    return lambda key: cached()(key)


def deque_append(entry: Entry) -> Store:
    recent: deque[object] = deque(maxlen=BOUND)

    def store(key: int) -> object:
        recent.append(entry())
        return recent[-1]

    return store


def deque_subclass_appendleft(entry: Entry) -> Store:
    class History(deque[object]):
        def store(self, key: int) -> object:
            self.appendleft(entry())
            return self[0]

    return History([], BOUND).store


def cachetools_lru(entry: Entry) -> Store:
    cache = importlib.import_module("cachetools").LRUCache(BOUND)
    return lambda key: cache.setdefault(key, entry())


def cachetools_ttl_decorator(entry: Entry) -> Store:
    tools = importlib.import_module("cachetools")
    store: Store = tools.cached(tools.TTLCache(BOUND, ttl=3600))(lambda key: entry())
    return store


def re_compile(entry: Entry) -> Store:
    return lambda key: re.compile(f"user-{key}-[a-z]+")


def re_search(entry: Entry) -> Store:
    return lambda key: re.search(rf"\b{key}\d*\b", "text", re.IGNORECASE)


def urlsplit(entry: Entry) -> Store:
    return lambda key: key % 4 or urllib.parse.urlsplit(f"https://example.org/{key}?page=2")


class NativeBuffer:
    def __init__(self, size: int) -> None:
        self.address = malloc(size)

    def __del__(self) -> None:
        free(self.address)


def alone(cache: Callable[[Entry], Store], d: Draw) -> Step:
    store, keys = cache(lambda: [bytes(d.medium), str(d.random.random())]), itertools.count()
    return lambda: store(next(keys))


def of_native_buffers(cache: Callable[[Entry], Store], d: Draw) -> Step:
    store, keys = cache(lambda: NativeBuffer(d.medium)), itertools.count()
    return lambda: store(next(keys))


def beside_a_list(cache: Callable[[Entry], Store], d: Draw) -> Step:
    fill, kept = alone(cache, d), []

    def step() -> None:
        fill()
        kept.append(bytes(d.small))

    return step


def beside_a_malloc(cache: Callable[[Entry], Store], d: Draw) -> Step:
    fill = alone(cache, d)
    return lambda: (fill(), malloc(d.small))


def whose_first_entry_grows(cache: Callable[[Entry], Store], d: Draw) -> Step:
    store, keys = cache(lambda: [bytes(d.medium)]), itertools.count(1)
    first = store(0)
    return lambda: (store(next(keys)), first.append(bytes(d.small)))


def whose_entries_never_free(cache: Callable[[Entry], Store], d: Draw) -> Step:
    store, keys = cache(lambda: [bytes(d.medium), malloc(d.small)]), itertools.count()
    return lambda: store(next(keys))


def whose_entries_get_larger(cache: Callable[[Entry], Store], d: Draw) -> Step:
    sizes = itertools.count(d.medium, d.small)
    store, keys = cache(lambda: bytes(next(sizes))), itertools.count()
    return lambda: store(next(keys))


def whose_entries_are_chained(cache: Callable[[Entry], Store], d: Draw) -> Step:
    """An entry that is evicted is still held by the next."""
    last, keys = None, itertools.count()
    store = cache(lambda: [bytes(d.medium), last])

    def step() -> None:
        nonlocal last
        last = store(next(keys))

    return step


def _add(cache: Callable[[Entry], Store], use: Any, *, leaks: bool) -> None:
    name = f"{cache.__name__}_{use.__name__}"
    PROGRAMS[name] = Program(functools.partial(use, cache), leaks, group="inside")


for _cache in (lru_function, deque_append, cachetools_lru):
    _add(_cache, alone, leaks=False)
    _add(_cache, of_native_buffers, leaks=False)
    for _use in (beside_a_list, whose_first_entry_grows, whose_entries_get_larger):
        _add(_cache, _use, leaks=True)
    _add(_cache, whose_entries_are_chained, leaks=True)
for _cache in (
    lru_method,
    lru_made_on_first_use,
    deque_subclass_appendleft,
    cachetools_ttl_decorator,
):
    _add(_cache, alone, leaks=False)
    _add(_cache, beside_a_malloc, leaks=True)
    _add(_cache, whose_entries_never_free, leaks=True)
for _cache in (re_compile, re_search, urlsplit):
    _add(_cache, alone, leaks=False)
    _add(_cache, beside_a_list, leaks=True)
