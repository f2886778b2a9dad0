"""Read what the GPU allocators of PyTorch, JAX and CuPy say of themselves.

Each takes a pool from the driver and hands out parts of it, so the driver's count shows neither a
leak that fits in the pool nor that the pool is only a cache. No reader starts CUDA: a script that
has not done so may still want to fork.
"""

import ctypes
import functools
import os
import sys
from contextlib import suppress
from typing import Any, Dict, List, Tuple

Pools = List[Tuple[int, int]]
"""The allocated and the reserved bytes of each pool."""


def read_gpu_pools() -> Dict[str, int]:
    """Return the sums over all pools that the script uses, or nothing if there is none."""
    pools: Pools = []
    for name, read in (("torch.cuda", _torch), ("jax", _jax), ("cupy", _cupy)):
        if name in sys.modules:
            with suppress(Exception):  # it is half imported, or finds no GPU
                pools += read(sys.modules[name])
    if not pools:
        return {}
    allocated, reserved = map(sum, zip(*pools))
    return {"gpu_allocated_bytes": allocated, "gpu_reserved_bytes": reserved}


def _torch(cuda: Any) -> Pools:
    devices = range(cuda.device_count()) if cuda.is_initialized() else ()
    return [
        (stats.get("allocated_bytes.all.current", 0), stats.get("reserved_bytes.all.current", 0))
        for stats in map(cuda.memory_stats, devices)
    ]


def _jax(jax: Any) -> Pools:
    if not sys.modules["jax._src.xla_bridge"].backends_are_initialized():
        return []
    devices = [device.memory_stats() for device in jax.local_devices(backend="gpu")]
    return [(stats["bytes_in_use"], stats["pool_bytes"]) for stats in devices if stats]


def _cupy(cupy: Any) -> Pools:
    """CuPy tells only of the current device's pool, and would start CUDA to learn which that is."""
    if _cuda_driver().cuCtxGetDevice(ctypes.byref(ctypes.c_int())):
        return []
    pool = cupy.get_default_memory_pool()
    return [(pool.used_bytes(), pool.total_bytes())]


@functools.lru_cache(maxsize=None)
def _cuda_driver() -> Any:
    """Raises OSError unless the script has loaded it."""
    return ctypes.PyDLL("libcuda.so.1", os.RTLD_NOLOAD)
