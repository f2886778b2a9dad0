"""Find the NVIDIA GPUs, and take one for a run."""

import errno
import functools
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import pynvml

_WAIT_S = 0.2
_OUT_OF_MEMORY = re.compile(
    r"CUDA( error)?:? out of memory|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation"
    r"|cupy\.cuda\.memory\.OutOfMemoryError|CU(BLAS|DNN|SOLVER|SPARSE|RAND|FFT)_\w*ALLOC\w*_FAILED"
)
# JAX and TensorFlow say the same of the host, and gRPC says RESOURCE_EXHAUSTED of a quota.
_OUT_OF_SOME_MEMORY = re.compile(
    r"RESOURCE_EXHAUSTED.*([Oo]ut of memory|[Aa]llocat)|OOM when allocating|ResourceExhaustedError"
)
# In a process of its own, since CUDA cannot be forked once it has started.
_ASK_CUDA = """
import ctypes, uuid
cuda, device, raw = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.create_string_buffer(16)
number = 0
while not (cuda.cuInit(0) or cuda.cuDeviceGet(ctypes.byref(device), number)):
    if cuda.cuDeviceGetUuid(raw, device):
        break
    print(f"GPU-{uuid.UUID(bytes=raw.raw)}")
    number += 1
"""


@dataclass(frozen=True)
class Gpu:
    """A whole one, or a MIG instance."""

    uuid: str
    """Also its name in CUDA_VISIBLE_DEVICES."""
    description: str
    handle: Any = field(compare=False)


@functools.cache
def _cards() -> dict[str, tuple[Gpu, ...]]:
    """By UUID in NVML's order, each with what a program can be given of it."""
    cards = {}
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        driver = pynvml.nvmlSystemGetDriverVersion()
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):  # it is lost, or a scheduler has closed it to us
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                description = f"{pynvml.nvmlDeviceGetName(handle)} (driver {driver})"
                whole = Gpu(pynvml.nvmlDeviceGetUUID(handle), description, handle)
                cards[whole.uuid] = _instances(whole) or (whole,)
    return cards


def _instances(card: Gpu) -> tuple[Gpu, ...]:
    """Under MIG, only root may ask for the processes of the whole card."""
    found = []
    with suppress(pynvml.NVMLError, AttributeError):  # the card or the library knows no MIG
        for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card.handle)):
            with suppress(pynvml.NVMLError):  # an empty place
                handle = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card.handle, index)
                uuid = pynvml.nvmlDeviceGetUUID(handle)
                found.append(Gpu(uuid, f"a part of {card.description}", handle))
    return tuple(found)


@functools.cache
def gpus() -> tuple[Gpu, ...]:
    """Return the GPUs that CUDA_VISIBLE_DEVICES leaves. An unknown entry ends the list."""
    cards, visible = _cards(), os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None or not cards:
        return all_gpus()
    by_uuid = {uuid: parts[0] for uuid, parts in cards.items()} | {g.uuid: g for g in all_gpus()}
    found = []
    for name in map(str.strip, visible.split(",")):
        if name.isdecimal():
            name = "".join(_in_cudas_order()[int(name) :][:1])
        named = [gpu for uuid, gpu in by_uuid.items() if len(name) > 4 and uuid.startswith(name)]
        if len(named) != 1:
            break
        found += named
    return tuple(found)


def all_gpus() -> tuple[Gpu, ...]:
    """Return every GPU and MIG instance that the driver lists."""
    return tuple(gpu for parts in _cards().values() for gpu in parts)


@functools.cache
def _in_cudas_order() -> list[str]:
    """CUDA numbers the fastest first, and NVML by the bus."""
    if len(_cards()) > 1 and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        variables = {k: value for k, value in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"}
        with suppress(OSError, subprocess.SubprocessError):
            ask = [sys.executable, "-ISc", _ASK_CUDA]
            done = subprocess.run(ask, env=variables, capture_output=True, text=True, timeout=60)
            if uuids := done.stdout.split():
                return uuids
    return [*_cards()]


@contextmanager
def exclusive_gpu() -> Iterator[Gpu]:
    """Wait for a GPU that no other run has, whichever user or project it belongs to.

    The lock is a name among the abstract sockets, which the kernel frees with its holder.
    """
    while True:
        for gpu in gpus():
            with socket.socket(socket.AF_UNIX) as lock:
                try:
                    lock.bind(f"\0leaklab-{gpu.uuid}")
                except OSError as error:
                    if error.errno != errno.EADDRINUSE:
                        raise
                    continue
                yield gpu
                return
        time.sleep(_WAIT_S)


def is_out_of_memory(text: str, *, has_a_gpu: bool) -> bool:
    """Tell whether a program's last output says that a GPU ran out of memory."""
    may_be = has_a_gpu and _OUT_OF_SOME_MEMORY.search(text) and "by allocator cpu" not in text
    return bool(may_be or _OUT_OF_MEMORY.search(text))
