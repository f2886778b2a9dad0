"""Programs whose memory is bounded, however they look at first."""

import asyncio
import functools
import importlib
import itertools
import json
import mmap
import os
import re
import sqlite3
import subprocess
import tempfile
import threading
import time
import zlib
from collections import OrderedDict, deque
from concurrent.futures import ThreadPoolExecutor

from programs.catalogue import Draw, Step, churn_in_a_thread, free, malloc, no_leak
from programs.leaking import in_a_child


@no_leak()
def idle(d: Draw) -> Step:
    return lambda: None


@no_leak()
def malloc_and_free(d: Draw) -> Step:
    return lambda: free(malloc(d.medium))


@no_leak()
def json_round_trip(d: Draw) -> Step:
    return lambda: json.loads(json.dumps({str(d.random.random()): list(range(d.few))}))


@no_leak()
def table_on_first_use(d: Draw) -> Step:
    return functools.cache(lambda: b"x" * (16 * d.large))


@no_leak()
def table_made_late(d: Draw) -> Step:
    table, numbers = functools.cache(lambda: b"x" * (16 * d.large)), itertools.count()
    return lambda: next(numbers) > 10 * d.many and table()


@no_leak()
def table_made_by_a_timer(d: Draw) -> Step:
    table, due_s = functools.cache(lambda: b"x" * d.large), time.monotonic() + d.few / 5
    return lambda: time.monotonic() > due_s and table()


@no_leak()
def imports_one_by_one(d: Draw) -> Step:
    names, numbers = ["decimal", "email.parser", "xml.dom.minidom", "unittest"], itertools.count()
    return lambda: importlib.import_module(names[min(next(numbers) // d.many, len(names) - 1)])


def cache_of(entries: int, size: int) -> Step:
    cached, numbers = functools.lru_cache(entries)(lambda _: bytes(size)), itertools.count()
    return lambda: cached(next(numbers))


@no_leak()
def cache_of_large_entries(d: Draw) -> Step:
    return cache_of(8 * d.few, d.large)


@no_leak()
def cache_of_thousands(d: Draw) -> Step:
    return cache_of(d.many, d.medium)


@no_leak()
def cache_of_tens_of_thousands(d: Draw) -> Step:
    return cache_of(d.between(10_000, 50_000), d.small)


@no_leak()
def cache_with_dear_steps(d: Draw) -> Step:
    fill = cache_of(d.few, d.large)

    def step() -> None:
        time.sleep(d.few / 40)
        fill()

    return step


@no_leak()
def cache_bounded_in_bytes(d: Draw) -> Step:
    cache: OrderedDict[float, bytes] = OrderedDict()
    total = 0

    def step() -> None:
        nonlocal total
        value = cache[d.random.random()] = bytes(d.random.randrange(2 * d.medium))
        total += len(value)
        while total > 8 * d.large:
            total -= len(cache.popitem(last=False)[1])

    return step


@no_leak()
def cache_with_an_expiry(d: Draw) -> Step:
    entries: deque[tuple[float, bytes]] = deque()

    def step() -> None:
        entries.append((time.monotonic() + d.few / 20, bytes(d.small)))
        while entries[0][0] < time.monotonic():
            entries.popleft()

    return step


@no_leak()
def cache_of_random_keys(d: Draw) -> Step:
    cached = functools.cache(lambda _: bytes(d.small))
    return lambda: cached(d.random.randrange(10 * d.many))


@no_leak()
def cache_of_skewed_keys(d: Draw) -> Step:
    cached = functools.cache(lambda _: bytes(d.medium))
    return lambda: cached(int(d.many ** d.random.random()))


@no_leak()
def cache_that_fills_like_a_logarithm(d: Draw) -> Step:
    cached, numbers = functools.cache(lambda _: bytes(d.medium)), itertools.count(1)
    return lambda: (
        d.random.random() * next(numbers) < 20 * d.few and cached(d.random.randrange(10_000))
    )


@no_leak()
def cache_that_is_cleared_when_full(d: Draw) -> Step:
    cache: dict[int, bytes] = {}

    def step() -> None:
        if len(cache) >= 4 * d.many:
            cache.clear()
        cache[len(cache)] = bytes(d.small)

    return step


@no_leak()
def compiled_patterns(d: Draw) -> Step:
    return lambda: re.compile(f"a{d.random.random()}b")


@no_leak()
def pool_that_keeps_its_largest_buffer(d: Draw) -> Step:
    pool = [b""]

    def step() -> None:
        if (size := min(int(d.random.expovariate(1 / d.medium)), 16 * d.medium)) > len(pool[0]):
            pool[0] = bytes(size)

    return step


@no_leak()
def pool_of_connections(d: Draw) -> Step:
    opened = functools.cache(lambda _: os.open(os.devnull, os.O_RDONLY))
    return lambda: opened(d.random.randrange(8 * d.few))


@no_leak()
def ring_buffer(d: Draw) -> Step:
    ring: deque[bytes] = deque(maxlen=d.many)
    return lambda: ring.append(bytes(d.medium))


@no_leak()
def ring_buffer_of_random_sizes(d: Draw) -> Step:
    ring: deque[bytes] = deque(maxlen=d.many)
    return lambda: ring.append(bytes(d.random.randrange(d.medium)))


@no_leak()
def ring_buffer_touched_as_it_goes(d: Draw) -> Step:
    region, numbers = mmap.mmap(-1, d.many * 4096, mmap.MAP_PRIVATE), itertools.count()
    return lambda: region.__setitem__(next(numbers) * 1024 % len(region), 1)


@no_leak()
def batches(d: Draw) -> Step:
    batch: list[bytes] = []
    return lambda: batch.clear() if len(batch) == d.many else batch.append(bytes(d.medium))


@no_leak()
def cyclic_garbage(d: Draw) -> Step:
    def step() -> None:
        node: dict[str, object] = {"payload": bytes(d.medium)}
        node["self"] = node

    return step


@no_leak()
def transient_peaks(d: Draw) -> Step:
    return lambda: len(b"x" * d.random.randrange(4 * d.large))


@no_leak()
def fragmentation(d: Draw) -> Step:
    """Ever larger blocks fit in none of the holes that a few small survivors pin."""
    pins, numbers = deque[int](), itertools.count()

    def step() -> None:
        block = malloc(2048 + min(next(numbers) * 16, 100_000))
        pins.append(malloc(1024))
        free(block)
        if len(pins) > d.many:
            free(pins.popleft())

    return step


@no_leak()
def fragmentation_by_random_lifetimes(d: Draw) -> Step:
    slots = [malloc(64) for _ in range(d.many)]

    def step() -> None:
        slot = d.random.randrange(len(slots))
        free(slots[slot])
        slots[slot] = malloc(d.between(16, 2**16))

    return step


@no_leak()
def bundled_allocator_reused(d: Draw) -> Step:
    arrow = importlib.import_module("pyarrow")
    pool = d.random.choice([arrow.jemalloc_memory_pool, arrow.mimalloc_memory_pool])()
    ring: deque[object] = deque(maxlen=d.few)
    return lambda: ring.append(arrow.repeat(1, d.random.randrange(1, d.medium), memory_pool=pool))


@no_leak()
def sqlite_statements(d: Draw) -> Step:
    database = sqlite3.connect(":memory:", check_same_thread=False)
    return lambda: database.execute(f"select {d.random.random()}").fetchall()


@no_leak()
def thread_pool(d: Draw) -> Step:
    pool = ThreadPoolExecutor(d.few)
    return lambda: list(pool.map(zlib.compress, [bytes(d.medium)] * d.random.randrange(d.few)))


@no_leak()
def short_lived_threads(d: Draw) -> Step:
    def step() -> None:
        thread = threading.Thread(target=bytes, args=[d.medium])
        thread.start()
        thread.join()

    return step


@no_leak()
def event_loop(d: Draw) -> Step:
    async def work() -> None:
        await asyncio.gather(*(asyncio.sleep(0, bytes(d.small)) for _ in range(d.few)))

    return lambda: asyncio.run(work())


@no_leak()
def mapped_file_read_as_it_goes(d: Draw) -> Step:
    with tempfile.TemporaryFile() as file:
        file.truncate(64 * d.large)
        region, numbers = mmap.mmap(file.fileno(), 0), itertools.count()
    return lambda: region[next(numbers) * 256 % len(region)]


@no_leak()
def short_lived_children(d: Draw) -> Step:
    return lambda: subprocess.run(["true"], check=True)


@no_leak()
def children_that_overlap(d: Draw) -> Step:
    running: deque[subprocess.Popen[bytes]] = deque()

    def step() -> None:
        running.append(subprocess.Popen(["sleep", f"{d.random.random() / 50:f}"]))
        if len(running) > d.few:
            running.popleft().wait()

    return step


@no_leak()
def worker_with_a_cache(d: Draw) -> Step:
    return in_a_child(cache_of(d.many, d.medium))


@no_leak()
def background_noise(d: Draw) -> Step:
    churn_in_a_thread(d, d.few, d.large)
    return lambda: time.sleep(0.001)
