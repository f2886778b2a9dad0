"""What each allocator in the process says of itself."""

import ctypes
import os
import re
import sys
from contextlib import suppress
from typing import Any, Dict

# Calls through PyDLL keep the GIL, so no Python thread allocates in the middle of a sample.
libc = ctypes.PyDLL(None, use_errno=True)


class Malloc:
    """glibc's own account of the heap, over all arenas."""

    FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"

    def __init__(self) -> None:
        self.wide = hasattr(libc, "mallinfo2")
        self.call = getattr(libc, "mallinfo2" if self.wide else "mallinfo", None)
        width = ctypes.c_size_t if self.wide else ctypes.c_uint

        class Info(ctypes.Structure):
            _fields_ = [(name, width) for name in self.FIELDS.split()]

        if self.call is not None:
            self.call.restype = Info

    def read(self) -> Dict[str, int]:
        if self.call is None or not (self.wide or self._fits_32_bits()):
            return {}
        info = self.call()
        return {"heap_bytes": info.uordblks + info.hblkhd, "free_heap_bytes": info.fordblks}

    @staticmethod
    def _fits_32_bits() -> bool:
        """Before glibc 2.33 the fields wrap around at 4 GiB."""
        with open("/proc/self/statm", "rb") as statm:
            return int(statm.read().split()[5]) * os.sysconf("SC_PAGE_SIZE") < 2**32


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
            self.stream = stream_to(self.text)

    def read(self) -> Dict[str, int]:
        if not self.stream:
            return {}
        libc.rewind(self.stream)
        libc.malloc_info(0, self.stream)
        libc.fflush(self.stream)
        start = max(0, libc.ftell(self.stream) - self.TAIL_BYTES)
        found = self.TOTALS.search(self.text[start : start + self.TAIL_BYTES])  # type: ignore[call-overload]
        return {"returned_heap_bytes": int(found[2]) - int(found[1])} if found else {}


def stream_to(buffer: Any) -> ctypes.c_void_p:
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
            self.stream = stream_to(self.text)

    def read(self) -> Dict[str, int]:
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
    """Arrow's account of the pools that are not malloc's. They give back what they do not use."""
    arrow: Any = sys.modules.get("pyarrow.lib")
    sizes = []
    for name in ("jemalloc", "mimalloc") if arrow else ():
        with suppress(Exception):  # it was built without this one, or is half imported
            pool = getattr(arrow, f"{name}_memory_pool")()
            sizes.append(pool.bytes_allocated())
            if pool.max_memory():
                pool.release_unused()
    return {"arrow_bytes": sum(sizes)} if sizes else {}
