"""Pad and shorten the built-in containers, without running the code of their subclasses."""

import itertools
from collections import OrderedDict, deque
from typing import Any, Iterator, List

from .walk import CONTAINERS, length


def _kind(container: Any) -> Any:
    """An OrderedDict keeps its order apart from the dict that it is."""
    return next(kind for kind in (OrderedDict, *CONTAINERS) if issubclass(type(container), kind))


def newest(container: Any, count: int) -> List[Any]:
    """List the last keys or items. A set has no order, and gives any."""
    entries = _kind(container).__iter__(container)
    return list(deque(entries, maxlen=count))


def pad(container: Any, wanted: int) -> Any:
    """Bring it to that length with entries that share its newest value, and return the value."""
    kind, missing, (last,) = _kind(container), wanted - length(container), newest(container, 1)
    if kind is set:
        set.update(container, itertools.islice(_keys_like(last, wanted), max(missing, 0)))
    elif kind in (dict, OrderedDict):
        keys, last = _keys_like(last, wanted), dict.__getitem__(container, last)
        for key in itertools.islice(keys, max(missing, 0)):
            kind.__setitem__(container, key, last)
    else:
        kind.extend(container, itertools.repeat(last, missing))
    return last


def _keys_like(key: Any, series: int) -> Iterator[Any]:
    """New keys that can be sorted among the real ones, and that differ from series to series."""
    numbers = itertools.count(2**60 + series * 2**20)
    if isinstance(key, (int, float)):
        return numbers
    if isinstance(key, str):
        return map(str, numbers)
    if isinstance(key, bytes):
        return map(b"%d".__mod__, numbers)
    return ((*key, number) if isinstance(key, tuple) else object() for number in numbers)


def shorten(container: Any, wanted: int) -> None:
    """Remove its newest entries, down to that length."""
    kind = _kind(container)
    remove = kind.popitem if kind in (dict, OrderedDict) else kind.pop
    for _ in range(length(container) - wanted):
        remove(container)
