"""Read what each allocator in the process says of itself."""

import ctypes
import os
import re
import sys
from contextlib import suppress
from typing import Any, Callable, Dict

# Calls through PyDLL keep the GIL, so no Python thread allocates in the middle of a sample.
libc = ctypes.PyDLL(None, use_errno=True)


# At the start, each counter must move when so many blocks are allocated.
TEST_BLOCKS, TEST_MALLOC_BYTES, TEST_OBJECT_BYTES = 256, 1000, 200


class Malloc:
    """The account of the heap that is kept by whichever allocator serves `malloc`."""

    FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"

    def __init__(self) -> None:
        readers = [
            self._mallinfo("mallinfo2", ctypes.c_size_t),
            self._mallinfo("mallinfo", ctypes.c_uint),  # an old glibc's, or tcmalloc's
            _read_jemalloc,
        ]
        seeing = next(filter(self._sees_malloc, readers), None)
        self.is_known = seeing is not None
        self.read: Callable[[], Dict[str, int]] = seeing or dict

    def _mallinfo(self, name: str, width: Any) -> Callable[[], Dict[str, int]]:
        call = getattr(libc, name, None)
        if call is None:
            return dict

        class Info(ctypes.Structure):
            _fields_ = [(field, width) for field in self.FIELDS.split()]

        def read() -> Dict[str, int]:
            if width is ctypes.c_uint and not self._fits_32_bits():
                return {}
            info = call()
            return {"heap_bytes": info.uordblks + info.hblkhd, "free_heap_bytes": info.fordblks}

        call.restype = Info
        return read

    @staticmethod
    def _sees_malloc(read: Callable[[], Dict[str, int]]) -> bool:
        malloc, free = libc["malloc"], libc["free"]
        malloc.restype, free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
        return _moves(read, lambda: malloc(TEST_MALLOC_BYTES), free, TEST_MALLOC_BYTES)

    @staticmethod
    def _fits_32_bits() -> bool:
        """The fields of `mallinfo` wrap around at 4 GiB."""
        with open("/proc/self/statm", "rb") as statm:
            return int(statm.read().split()[5]) * os.sysconf("SC_PAGE_SIZE") < 2**32


def _read_jemalloc() -> Dict[str, int]:
    if not hasattr(libc, "mallctl"):
        return {}
    value, size = ctypes.c_uint64(1), ctypes.c_size_t(8)

    def ask(name: bytes) -> int:
        failed = libc.mallctl(name, ctypes.byref(value), ctypes.byref(size), None, None)
        return 0 if failed else value.value

    libc.mallctl(b"thread.tcache.flush", None, None, None, None)  # it counts as live
    libc.mallctl(b"epoch", None, None, ctypes.byref(value), size)  # which renews the statistics
    live, mapped = ask(b"stats.allocated"), ask(b"stats.mapped") + ask(b"stats.retained")
    return {"heap_bytes": live, "free_heap_bytes": mapped - live}


def sees_python_objects(read: Callable[[], Dict[str, int]]) -> bool:
    """Test whether `read` counts Python's objects, which a free-threaded Python keeps apart."""
    return _moves(read, lambda: bytes(TEST_OBJECT_BYTES), lambda _: None, TEST_OBJECT_BYTES)


def _moves(
    read: Callable[[], Dict[str, int]], allocate: Callable[[], Any], free: Any, size_bytes: int
) -> bool:
    def live_bytes() -> int:
        counters = read()
        return counters.get("python_bytes", 0) + counters.get("heap_bytes", 0)

    live_bytes()  # a first reading allocates buffers of its own
    before = live_bytes()
    blocks = [allocate() for _ in range(TEST_BLOCKS)]
    rise = live_bytes() - before
    for block in blocks:
        free(block)
    return rise >= TEST_BLOCKS * size_bytes / 2


class ThreadHeaps:
    """What the heaps of malloc's threads have given back to the kernel, and keep mapped.

    Only `malloc_info` tells, in the totals with which it ends.
    """

    TOTALS = re.compile(rb'"total" size="(\d+)"/>\s*<aspace type="mprotect" size="(\d+)"/>\s*</m')
    TAIL_BYTES = 200

    def __init__(self) -> None:
        self.stream = None
        if hasattr(libc, "malloc_info"):
            self.text = ctypes.create_string_buffer(2**20)
            self.stream = _stream_to(self.text)

    def read(self) -> Dict[str, int]:
        """Return the bytes that the threads' heaps have given back, if malloc tells."""
        if not self.stream:
            return {}
        libc.rewind(self.stream)
        libc.malloc_info(0, self.stream)
        libc.fflush(self.stream)
        start = max(0, libc.ftell(self.stream) - self.TAIL_BYTES)
        found = self.TOTALS.search(self.text[start : start + self.TAIL_BYTES])  # type: ignore[call-overload]
        return {"returned_heap_bytes": int(found[2]) - int(found[1])} if found else {}


def _stream_to(buffer: Any) -> ctypes.c_void_p:
    libc.fmemopen.restype = ctypes.c_void_p
    return ctypes.c_void_p(libc.fmemopen(buffer, ctypes.c_size_t(len(buffer)), b"w"))


class PythonArenas:
    """Python's small-object allocator, which tells its bytes to C's `stderr` only.

    In glibc that is a plain variable, so it can point to memory for the length of the call.
    """

    USED = re.compile(rb"bytes in allocated blocks\s*=\s*([\d,]+)")
    MAPPED = re.compile(rb"bytes/arena\s*=\s*([\d,]+)")

    def __init__(self) -> None:
        self.stream = None
        if hasattr(libc, "gnu_get_libc_version"):
            self.text = ctypes.create_string_buffer(2**15)
            self.stderr = ctypes.c_void_p.in_dll(libc, "stderr")
            self.stream = _stream_to(self.text)

    def read(self) -> Dict[str, int]:
        """Return the live blocks, and the live and mapped bytes if Python tells them."""
        counters = {"python_blocks": sys.getallocatedblocks()}
        if not self.stream:
            return counters
        libc.rewind(self.stream)
        real, self.stderr.value = self.stderr.value, self.stream.value
        try:
            sys._debugmallocstats()
        finally:
            self.stderr.value = real
        libc.fflush(self.stream)
        for name, pattern in (("python_bytes", self.USED), ("python_arena_bytes", self.MAPPED)):
            found = pattern.search(self.text.value)
            if found:
                counters[name] = int(found.group(1).replace(b",", b""))
        return counters


def read_arrow() -> Dict[str, int]:
    """Return the live bytes of Arrow's own pools, and have them give back the rest."""
    arrow: Any = sys.modules.get("pyarrow.lib")
    sizes = []
    for name in ("jemalloc", "mimalloc") if arrow else ():
        with suppress(Exception):  # it was built without this one, or is half imported
            pool = getattr(arrow, f"{name}_memory_pool")()
            sizes.append(pool.bytes_allocated())
            if pool.max_memory():
                pool.release_unused()
    return {"arrow_bytes": sum(sizes)} if sizes else {}
