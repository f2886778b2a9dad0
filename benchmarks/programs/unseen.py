"""What live memory does not show: garbage, reference counts, shared memory, bundled allocators."""

import ctypes
import gc
import importlib
import io
import os
import sys
import tempfile
import uuid
from multiprocessing.shared_memory import SharedMemory

from programs.catalogue import Draw, Step, leak, no_leak

IPC_PRIVATE, IPC_CREAT, IPC_RMID = 0, 0o1000, 0
# A peer does not remove the files that a program leaves, so its caller finds them by name.
PREFIX = os.environ.get("BENCHMARK_FILE_PREFIX", "leaklab-benchmark-")
leaks, is_clean = leak(group="inside"), no_leak(group="inside")


def cycle_of(size: int) -> Step:
    def step() -> None:
        node: dict[str, object] = {"data": bytes(size)}
        node["self"] = node

    return step


@leaks
def cycles_with_gc_disabled(d: Draw) -> Step:
    gc.disable()
    return cycle_of(d.medium)


@leaks
def cycles_with_a_threshold_of_zero(d: Draw) -> Step:
    gc.set_threshold(0)
    return cycle_of(d.medium)


@leaks
def exceptions_kept_with_gc_disabled(d: Draw) -> Step:
    def step() -> None:
        gc.disable()
        try:
            raise ValueError(bytes(d.medium))
        except ValueError as error:
            kept = error  # noqa: F841 - its traceback holds this frame

    return step


@is_clean
def cycles_with_gc_enabled(d: Draw) -> Step:
    return cycle_of(d.medium)


@is_clean
def cycles_collected_by_hand(d: Draw) -> Step:
    gc.disable()
    make = cycle_of(d.medium)
    return lambda: (make(), gc.collect(0))


def drifting(function: str, thing: object) -> Step:
    call, pins = getattr(ctypes.pythonapi, function), [thing] * 500_000
    return lambda: call(ctypes.py_object(pins[0]))


@leaks
def reference_given_up(d: Draw) -> Step:
    return drifting("Py_DecRef", object())


@leaks
def reference_to_a_class_given_up(d: Draw) -> Step:
    return drifting("Py_DecRef", Draw)


@leaks
def reference_gained(d: Draw) -> Step:
    return drifting("Py_IncRef", {"a": "setting"})


if sys.version_info < (3, 12):  # since then, None has no count

    @leaks
    def reference_to_none_given_up(d: Draw) -> Step:
        return drifting("Py_DecRef", None)

    @leaks
    def reference_to_none_gained(d: Draw) -> Step:
        return drifting("Py_IncRef", None)


@is_clean
def reference_gained_and_given_up(d: Draw) -> Step:
    gain, give_up = (drifting(name, Draw) for name in ("Py_IncRef", "Py_DecRef"))
    return lambda: (gain(), give_up())


@leaks
def shared_memory_never_unlinked(d: Draw) -> Step:
    return lambda: SharedMemory(f"{PREFIX}{uuid.uuid4().hex}", True, d.medium).close()


@is_clean
def shared_memory_unlinked(d: Draw) -> Step:
    def step() -> None:
        block = SharedMemory(create=True, size=d.medium)
        block.close()
        block.unlink()

    return step


@leaks
def files_left_in_a_tmpfs(d: Draw) -> Step:
    def step() -> None:
        with tempfile.NamedTemporaryFile(prefix=PREFIX, dir="/dev/shm", delete=False) as file:
            file.write(bytes(d.medium))

    return step


@leaks
def file_that_grows_in_a_tmpfs(d: Draw) -> Step:
    descriptor, _ = tempfile.mkstemp(prefix=PREFIX, dir="/dev/shm")
    return lambda: os.write(descriptor, bytes(d.medium))


@leaks
def system_v_segments(d: Draw) -> Step:
    libc = ctypes.CDLL(None)
    return lambda: libc.shmget(IPC_PRIVATE, d.medium, IPC_CREAT | 0o600)


def parquet_reader() -> Step:
    polars, file = importlib.import_module("polars"), io.BytesIO()
    polars.select(a=polars.int_range(5_000_000)).write_parquet(file)
    return lambda: polars.read_parquet(file.getvalue())


@is_clean
def polars_read_parquet(d: Draw) -> Step:
    return parquet_reader()


@leaks
def polars_frames_kept(d: Draw) -> Step:
    polars, kept = importlib.import_module("polars"), []
    return lambda: kept.append(polars.select(a=polars.int_range(d.large // 8)))


@is_clean
def duckdb_query(d: Draw) -> Step:
    """On a new connection: one that stays open gains 250 bytes or more with each query."""
    connect = importlib.import_module("duckdb").connect
    query = "select i % 1000, count(*) from range(200000) t(i) group by 1"
    return lambda: connect().execute(query).fetchall()


@is_clean
def arrow_sort(d: Draw) -> Step:
    numbers = importlib.import_module("pyarrow").array(range(100_000))
    return lambda: numbers.sort(order="descending")
