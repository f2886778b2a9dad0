"""Programs that grow without bound. `# lost` marks each line that allocates what is lost."""

import asyncio
import ctypes
import functools
import importlib
import io
import itertools
import logging
import mmap
import multiprocessing
import os
import queue
import socket
import sqlite3
import subprocess
import sys
import threading
import time
import weakref
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection

from programs.catalogue import Draw, Step, chunk, free, leak, malloc

BYTES_HEADER = sys.getsizeof(b"")


def never_free(thing: object) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


@leak(lambda d: chunk(16))
def malloc_of_16_bytes(d: Draw) -> Step:
    return lambda: malloc(16)  # lost


@leak(lambda d: chunk(d.small))
def malloc_small(d: Draw) -> Step:
    return lambda: malloc(d.small)  # lost


@leak(lambda d: chunk(d.medium))
def malloc_touched(d: Draw) -> Step:
    return lambda: ctypes.memset(malloc(d.medium), 1, d.medium)  # lost


@leak(lambda d: d.large + 4096)
def malloc_untouched(d: Draw) -> Step:
    return lambda: malloc(d.large)  # lost


@leak(lambda d: d.medium + 16)
def malloc_of_random_size(d: Draw) -> Step:
    return lambda: malloc(d.random.randrange(2 * d.medium))  # lost


@leak(lambda d: chunk(d.small))
def one_of_many_not_freed(d: Draw) -> Step:
    def step() -> None:
        for pointer in [malloc(d.small) for _ in range(d.few)][1:]:  # lost
            free(pointer)

    return step


@leak(lambda d: d.large)
def mmap_private(d: Draw) -> Step:
    return lambda: never_free(mmap.mmap(-1, d.large, mmap.MAP_PRIVATE))  # lost


@leak(lambda d: d.few * 4096)
def mmap_shared_touched(d: Draw) -> Step:
    def step() -> None:
        region = mmap.mmap(-1, d.few * 4096)  # lost
        region[0] = 1
        never_free(region)

    return step


@leak(lambda d: 1)
def mmap_of_a_file(d: Draw) -> Step:
    descriptor, libc = os.open(sys.executable, os.O_RDONLY), ctypes.CDLL(None)
    return lambda: libc.mmap(None, 4096, mmap.PROT_READ, mmap.MAP_PRIVATE, descriptor, 0)


def from_arrows_pool(allocator: str, size: int) -> Step:
    arrow = importlib.import_module("pyarrow")
    pool, kept = getattr(arrow, f"{allocator}_memory_pool")(), []

    def step() -> None:
        kept.append(arrow.allocate_buffer(size, memory_pool=pool))
        ctypes.memset(kept[-1].address, 1, size)

    return step


@leak()
def bundled_jemalloc(d: Draw) -> Step:
    return from_arrows_pool("jemalloc", d.medium * 4)


@leak()
def bundled_mimalloc(d: Draw) -> Step:
    return from_arrows_pool("mimalloc", d.medium * 4)


@leak(lambda d: d.medium)
def bump_allocator_in_one_mapping(d: Draw) -> Step:
    reserve, block = mmap.mmap(-1, 2**34), b"x" * d.medium
    return lambda: reserve.write(block)


@leak(lambda d: 16)
def reference_to_16_bytes(d: Draw) -> Step:
    return lambda: never_free(object())  # lost


@leak(lambda d: chunk(d.medium + BYTES_HEADER))
def reference_to_a_buffer(d: Draw) -> Step:
    return lambda: never_free(bytes(d.medium))  # lost


@leak(lambda d: 48)
def linked_list(d: Draw) -> Step:
    head: list[object] = [None]

    def step() -> None:
        head[0] = (head[0],)  # lost

    return step


@leak(lambda d: d.small + 48 + 8.5)
def list_of_objects(d: Draw) -> Step:
    kept = []
    return lambda: kept.append(bytes(d.small + 48 - BYTES_HEADER))  # lost


@leak()
def list_of_one_object(d: Draw) -> Step:
    kept: list[None] = []
    return lambda: kept.extend([None] * d.few)  # lost


@leak()
def dict_with_no_bound(d: Draw) -> Step:
    cache: dict[str, bytes] = {}
    return lambda: cache.setdefault(f"key {len(cache)}", bytes(d.medium))  # lost


@leak()
def lru_cache_with_no_bound(d: Draw) -> Step:
    square, numbers = functools.cache(lambda n: n * n), itertools.count()
    return lambda: square(next(numbers))  # lost


@leak()
def set_of_ids(d: Draw) -> Step:
    seen: set[int] = set()
    return lambda: seen.add(d.random.getrandbits(64))  # lost


@leak()
def exceptions_with_their_frames(d: Draw) -> Step:
    errors = []

    def step() -> None:
        try:
            raise ValueError(bytes(d.small))  # lost
        except ValueError as error:
            errors.append(error)

    return step


@leak()
def logger_for_each_request(d: Draw) -> Step:
    numbers = itertools.count()
    return lambda: logging.getLogger(f"request-{next(numbers)}")  # lost


@leak()
def weak_keys_held_by_their_values(d: Draw) -> Step:
    table: weakref.WeakKeyDictionary[threading.Event, object] = weakref.WeakKeyDictionary()

    def step() -> None:
        key = threading.Event()  # lost
        table[key] = [key]

    return step


@leak()
def queue_that_nobody_reads(d: Draw) -> Step:
    waiting: queue.Queue[bytes] = queue.Queue()
    return lambda: waiting.put(bytes(d.small))  # lost


@leak()
def tasks_that_never_end(d: Draw) -> Step:
    loop, never = asyncio.new_event_loop(), asyncio.Event()

    def step() -> None:
        loop.create_task(never.wait())  # lost
        loop.run_until_complete(asyncio.sleep(0))

    return step


@leak()
def sqlite_table_in_memory(d: Draw) -> Step:
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.execute("create table log (line blob)")
    return lambda: database.execute("insert into log values (?)", [bytes(d.small)])  # lost


@leak()
def zlib_streams(d: Draw) -> Step:
    return lambda: never_free(zlib.compressobj())  # lost


@leak(lambda d: d.small)
def buffer_that_doubles(d: Draw) -> Step:
    pointer, used, capacity = None, 0, 64

    def step() -> None:
        nonlocal pointer, used, capacity
        used += d.small
        while used > capacity:
            capacity *= 2
            free(pointer)
            pointer = malloc(capacity)  # lost

    return step


@leak()
def buffer_that_grows_by_half(d: Draw) -> Step:
    buffer, used = [bytes(64)], itertools.count(step=d.small)

    def step() -> None:
        if next(used) > len(buffer[0]):
            buffer[0] = bytes(len(buffer[0]) * 3 // 2)  # lost

    return step


@leak()
def log_in_a_string_buffer(d: Draw) -> Step:
    log = io.BytesIO()
    return lambda: log.write(bytes(d.small))  # lost


@leak(lambda d: chunk(d.medium) / d.many)
def rare_and_regular(d: Draw) -> Step:
    numbers = itertools.count(1)
    return lambda: next(numbers) % d.many or malloc(d.medium)  # lost


@leak()
def rare_and_random(d: Draw) -> Step:
    return lambda: d.random.randrange(d.many) or malloc(d.large)  # lost


@leak(lambda d: chunk(d.medium) / d.few)
def on_an_error_path(d: Draw) -> Step:
    def step() -> None:
        pointer = malloc(d.medium)  # lost
        if d.random.randrange(d.few):
            free(pointer)

    return step


def under_a_sawtooth(period: int, size: int, leaked: int) -> Step:
    batch: list[bytes] = []

    def step() -> None:
        malloc(leaked)  # lost
        batch.append(bytes(size))
        if len(batch) == period:
            batch.clear()

    return step


@leak(lambda d: chunk(d.small))
def under_a_short_sawtooth(d: Draw) -> Step:
    return under_a_sawtooth(d.few, d.large // 8, d.small)


@leak(lambda d: chunk(d.small))
def under_a_long_sawtooth(d: Draw) -> Step:
    return under_a_sawtooth(d.many, d.medium, d.small)


@leak(lambda d: chunk(d.small))
def behind_a_filling_cache(d: Draw) -> Step:
    cached, numbers = functools.lru_cache(d.many)(lambda _: bytes(d.medium)), itertools.count()
    return lambda: (cached(next(numbers)), malloc(d.small))  # lost


@leak(lambda d: chunk(d.medium))
def after_warm_up(d: Draw) -> Step:
    numbers = itertools.count()
    return lambda: next(numbers) < d.many or malloc(d.medium)  # lost


@leak(lambda d: chunk(d.small))
def beside_a_late_table(d: Draw) -> Step:
    table, numbers = functools.cache(lambda: bytes(8 * d.large)), itertools.count()
    return lambda: (malloc(d.small), next(numbers) > d.many and table())  # lost


@leak(lambda d: chunk(d.medium))
def in_a_thread(d: Draw) -> Step:
    pool = ThreadPoolExecutor(2)
    return lambda: pool.submit(malloc, d.medium).result()  # lost


@leak()
def in_a_thread_of_its_own(d: Draw) -> Step:
    def poll() -> None:
        while True:
            time.sleep(0.002)
            malloc(d.medium)  # lost

    threading.Thread(target=poll, daemon=True).start()
    return lambda: None


@leak(lambda d: chunk(d.medium))
def with_dear_steps(d: Draw) -> Step:
    def step() -> None:
        time.sleep(d.few / 20)
        malloc(d.medium)  # lost

    return step


def in_a_child(work: Callable[[], object]) -> Step:
    def serve(end: Connection) -> None:
        while end.recv():
            work()
            end.send(True)

    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(target=serve, args=[theirs], daemon=True).start()

    def step() -> None:
        ours.send(True)
        ours.recv()

    return step


@leak(lambda d: chunk(d.medium))
def in_a_child_touched(d: Draw) -> Step:
    return in_a_child(lambda: ctypes.memset(malloc(d.medium), 1, d.medium))


@leak(lambda d: d.large + 4096)
def in_a_child_untouched(d: Draw) -> Step:
    return in_a_child(lambda: malloc(d.large))


@leak(lambda d: 1)
def files(d: Draw) -> Step:
    return lambda: os.open(os.devnull, os.O_RDONLY)


@leak(lambda d: 2 / d.few)
def sockets_now_and_then(d: Draw) -> Step:
    return lambda: d.random.randrange(d.few) or [end.detach() for end in socket.socketpair()]


@leak(lambda d: 1)
def threads(d: Draw) -> Step:
    return lambda: threading.Thread(target=threading.Event().wait, daemon=True).start()


@leak(lambda d: 1)
def zombies(d: Draw) -> Step:
    return lambda: never_free(subprocess.Popen(["true"]))
