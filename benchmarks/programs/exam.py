"""Programs that a seed puts together from independent parts: a leak or none, and harmless ones.

There are too many of them to tune on, so a score on new seeds says how the method does in general.
"""

import ctypes
import functools
import itertools
import os
import random
import sqlite3
import subprocess
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from programs.catalogue import Draw, Step, chunk, churn_in_a_thread, free, leak, malloc, no_leak
from programs.leaking import BYTES_HEADER, in_a_child, never_free

# The chance of each kind of harmless part.
CHANCE = 0.3
Keep = Callable[[], object]


def _lost_block(size: int) -> Keep:
    return lambda: ctypes.memset(malloc(size), 1, size)


def _lost_object(size: int) -> Keep:
    return lambda: never_free(b"x" * (size - BYTES_HEADER))


def _in_a_list(size: int) -> Keep:
    kept = []
    return lambda: kept.append(b"x" * (size - BYTES_HEADER))


def _in_a_dict(size: int) -> Keep:
    kept: dict[int, bytes] = {}
    return lambda: kept.setdefault(len(kept), b"x" * (size - BYTES_HEADER))


def _in_sqlite(size: int) -> Keep:
    database = sqlite3.connect(":memory:")
    database.execute("create table log (line blob)")
    return lambda: database.execute("insert into log values (?)", [bytes(size)])


def _in_a_thread(size: int) -> Keep:
    pool = ThreadPoolExecutor(1)
    return lambda: pool.submit(_lost_block(size)).result()


def _in_a_child(size: int) -> Keep:
    return in_a_child(_lost_block(size))


_LEAKS = (
    *(_lost_block, _lost_block, _lost_object, _lost_object, _in_a_list, _in_a_list),
    *(_in_a_dict, _in_sqlite, _in_a_thread, _in_a_child),
)


@dataclass(frozen=True)
class _Leak:
    make: Callable[[int], Keep]
    size: int
    period: int

    @classmethod
    def of(cls, draw: Draw) -> "_Leak":
        source = random.Random(f"leak {draw.small} {draw.medium} {draw.large}")
        size = round(2 ** source.uniform(6, 15)) // 16 * 16
        return cls(source.choice(_LEAKS), size, source.choice([1, 1, 1, 2, 10]))


def _at_steps(action: Callable[[int], object]) -> Step:
    numbers = itertools.count(1)
    return lambda: action(next(numbers))


def _warm_up(d: Draw) -> Step:
    tables, steps, size = [], d.between(2, 60), d.between(2**10, 2**20)
    return _at_steps(lambda n: n <= steps and tables.append(b"x" * size))  # type: ignore[func-returns-value]


def _release(d: Draw) -> Step:
    buffers, due = [b"x" * (4 * d.large)], d.between(5, 1500)
    return _at_steps(lambda n: n == due and buffers.pop())


def _backlog(d: Draw) -> Step:
    backlog = [b"x" * d.medium for _ in range(d.between(20, 600))]
    return lambda: backlog and backlog.pop()


def _batch(d: Draw) -> Step:
    batch: list[bytes] = []
    length, size = d.between(5, 500), d.between(2**8, 2**15)

    def step() -> None:
        batch.append(b"x" * size)
        if len(batch) >= length:
            batch.clear()

    return step


def _cache(d: Draw) -> Step:
    entries, size = d.between(16, 5000), d.between(2**7, 2**14)
    ordered: OrderedDict[int, bytes] = OrderedDict()
    table: dict[int, bytes] = {}
    history: list[bytes] = []
    ring: deque[bytes] = deque(maxlen=entries)
    timed: deque[tuple[float, bytes]] = deque()
    slots, life_s = (ctypes.c_void_p * min(entries, 200))(), d.few / 5

    def least_recent(n: int) -> None:
        ordered[n] = b"x" * size
        if len(ordered) > entries:
            ordered.popitem(last=False)

    def cleared(n: int) -> None:
        if len(table) >= entries:
            table.clear()
        table[n] = b"x" * size

    def sliced(n: int) -> None:
        history.append(b"x" * size)
        del history[:-entries]

    def expiring(n: int) -> None:
        timed.append((time.monotonic(), b"x" * size))
        while timed[0][0] < time.monotonic() - life_s:
            timed.popleft()

    def native(n: int) -> None:
        free(slots[n % len(slots)])
        slots[n % len(slots)] = malloc(size)

    declared: list[Callable[[int], object]] = [
        functools.lru_cache(entries)(lambda _: b"x" * size),
        lambda _: ring.append(bytes(size)),
    ]
    kinds: list[Callable[[int], object]] = [least_recent, cleared, sliced, expiring, native]
    return _at_steps(d.random.choice([*kinds, *declared]))


def _thread(d: Draw) -> Step:
    if d.random.random() < 1 / 2:
        churn_in_a_thread(d, d.few, d.medium)
        return lambda: None
    pool = ThreadPoolExecutor(2)
    return lambda: pool.submit(bytes, d.medium).result()


def _child(d: Draw) -> Step:
    if d.random.random() < 1 / 2:
        return in_a_child(os.getpid)
    idle = subprocess.Popen(["sleep", "1000"])
    return idle.poll


def _together(d: Draw, *leaks: Step) -> Step:
    """The catalogue adds the noise and the step's time."""
    parts = (_child, _warm_up, _release, _backlog, _batch, _cache, _thread)
    steps = [*(part(d) for part in parts if d.random.random() < CHANCE), *leaks]
    d.random.shuffle(steps)

    def step() -> None:
        for one in steps:
            one()

    return step


@leak(lambda d: chunk(_Leak.of(d).size) / _Leak.of(d).period, group="exam")
def exam_leaking(d: Draw) -> Step:
    drawn = _Leak.of(d)
    keep = drawn.make(drawn.size)
    return _together(d, _at_steps(lambda n: n % drawn.period or keep()))


@no_leak(group="exam")
def exam_clean(d: Draw) -> Step:
    return _together(d)
