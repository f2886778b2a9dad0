"""Programs in which a leak and something harmless come together, or that only time can tell."""

import ctypes
import itertools
import time
from collections import OrderedDict

from programs.catalogue import Draw, Step, chunk, free, leak, malloc, no_leak


def _keeping(d: Draw, size: int) -> Step:
    """The seed decides whether it is lost, or held in a list."""
    kept: list[bytes] = []
    return d.random.choice([lambda: malloc(size), lambda: kept.append(bytes(size - 33))])


@leak(lambda d: chunk(4000), group="mixed")
def while_a_backlog_drains(d: Draw) -> Step:
    keep, size = _keeping(d, 4000), d.random.choice([4000, 10_000])
    backlog = [bytes(size) for _ in range(5000)]
    return lambda: (backlog and backlog.pop(), keep())


@leak(lambda d: chunk(d.medium), group="mixed")
def beside_one_release(d: Draw) -> Step:
    keep, buffers, numbers = _keeping(d, d.medium), [b"x" * 2**26], itertools.count()
    due = d.between(20, 1500)
    return lambda: (next(numbers) == due and buffers.pop(), keep())


@leak(lambda d: chunk(d.small + 48), group="mixed")
def beside_a_flushed_batch(d: Draw) -> Step:
    keep, length = _keeping(d, d.small + 48), d.between(50, 700)
    batch: list[bytes] = []

    def step() -> None:
        batch.append(bytes(d.medium))
        if len(batch) == length:
            batch.clear()
        keep()

    return step


@leak(lambda d: chunk(200), group="mixed")
def small_under_noise(d: Draw) -> Step:
    buffer = [b""]

    def step() -> None:
        buffer[0] = bytes(d.random.randrange(80_000))
        malloc(200)
        time.sleep(0.3)

    return step


@no_leak(group="mixed")
def ordered_dict_with_a_limit(d: Draw) -> Step:
    cache: OrderedDict[int, bytes] = OrderedDict()
    numbers, limit = itertools.count(), d.between(500, 50_000)

    def step() -> None:
        cache[next(numbers)] = bytes(d.medium)
        if len(cache) > limit:
            cache.popitem(last=False)

    return step


@no_leak(group="mixed")
def dict_cleared_when_full(d: Draw) -> Step:
    cache: dict[str, bytes] = {}
    numbers, limit = itertools.count(), d.between(500, 50_000)

    def step() -> None:
        if len(cache) >= limit:
            cache.clear()
        cache[f"key {next(numbers)}"] = bytes(d.medium)

    return step


@no_leak(group="mixed")
def history_cut_to_its_end(d: Draw) -> Step:
    history: list[bytes] = []
    limit = d.between(500, 50_000)

    def step() -> None:
        history.append(bytes(d.medium))
        del history[:-limit]

    return step


@no_leak(group="unknown")
def entries_that_expire_in_a_minute(d: Draw) -> Step:
    cache: OrderedDict[int, tuple[float, bytes]] = OrderedDict()
    numbers = itertools.count()

    def step() -> None:
        cache[next(numbers)] = time.time() + 60, bytes(d.medium)
        while next(iter(cache.values()))[0] < time.time():
            cache.popitem(last=False)

    return step


@no_leak(group="unknown")
def native_cache_that_is_filling(d: Draw) -> Step:
    slots, numbers = (ctypes.c_void_p * 10_000)(), itertools.count()

    def step() -> None:
        slot = next(numbers) % len(slots)
        free(slots[slot])
        slots[slot] = malloc(d.medium)

    return step


@no_leak(group="unknown")
def list_that_compiled_code_prunes(d: Draw) -> Step:
    entries: list[bytes] = []
    numbers, period = itertools.count(1), d.between(200, 900)
    set_slice = ctypes.pythonapi.PyList_SetSlice
    set_slice.argtypes = [ctypes.py_object, ctypes.c_ssize_t, ctypes.c_ssize_t, ctypes.c_void_p]

    def step() -> None:
        entries.append(bytes(d.medium))
        if next(numbers) % period == 0:
            set_slice(entries, 0, len(entries) - 10, None)

    return step
