"""Find the NVIDIA GPUs, take one for a run, and ask NVML what a process tree holds on them."""

import errno
import functools
import os
import re
import socket
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pynvml

_WAIT_S = 0.2
# The kernel gives the first namespace of process ids this fixed number: PROC_PID_INIT_INO.
_HOSTS_NAMESPACE = "pid:[4026531836]"
_DEVICE_FILE = re.compile(r"/nvidia\d+$")
_OUT_OF_MEMORY = re.compile(
    r"CUDA( error)?:? out of memory|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation"
    r"|cupy\.cuda\.memory\.OutOfMemoryError"
)


@dataclass(frozen=True)
class Gpu:
    address: str
    """What CUDA_VISIBLE_DEVICES calls it."""
    uuid: str
    description: str


@functools.cache
def _devices() -> tuple[Any, ...]:
    handles = []
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):  # a scheduler may have closed it to us
                handles.append(pynvml.nvmlDeviceGetHandleByIndex(index))
    return tuple(handles)


@functools.cache
def gpus() -> tuple[Gpu, ...]:
    """Those that CUDA_VISIBLE_DEVICES leaves. As in CUDA, the list ends at an unknown entry."""
    found = {}
    for device in _devices():
        with suppress(pynvml.NVMLError):
            name, driver = pynvml.nvmlDeviceGetName(device), pynvml.nvmlSystemGetDriverVersion()
            found[pynvml.nvmlDeviceGetUUID(device)] = f"{name} (driver {driver})"
    uuids, visible = list(found), []
    for address in os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(uuids)).split(","):
        address = address.strip()
        if address.startswith("MIG-") and uuids:
            visible.append(Gpu(address, address, f"a part of {found[uuids[0]]}"))
            continue
        named = [
            uuid
            for index, uuid in enumerate(uuids)
            if address == str(index) or (address.startswith("GPU-") and uuid.startswith(address))
        ]
        if len(named) != 1:
            break
        visible.append(Gpu(address, named[0], found[named[0]]))
    return tuple(visible)


@contextmanager
def gpu_to_ourselves() -> Iterator[Gpu]:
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


def is_out_of_memory(text: str) -> bool:
    return bool(_OUT_OF_MEMORY.search(text))


class GpuWatch:
    """Made before the program starts, so that it knows who was on the GPUs already."""

    def __init__(self) -> None:
        self._earlier = set(_listed() or ())
        self._in_container = True
        with suppress(OSError):
            self._in_container = str(Path("/proc/self/ns/pid").readlink()) != _HOSTS_NAMESPACE

    def read(self, pids: Collection[int]) -> dict[str, int]:
        """Nothing, if the memory of these processes cannot be told from that of others."""
        listed = _listed()
        if listed is None:
            return {}
        self._earlier &= listed.keys()
        new = {pid: size for pid, size in listed.items() if pid not in self._earlier}
        ours = [pid for pid in pids if pid in new]
        if self._in_container:
            found = _in_a_container(new, [pid for pid in pids if _has_a_gpu_open(pid)])
            if found is None:
                return {}
            ours = found
        sizes = [new[pid] for pid in ours]
        return {} if min(sizes, default=0) < 0 else {"gpu_bytes": sum(sizes)}


def _in_a_container(new: Mapping[int, int], users: list[int]) -> list[int] | None:
    """Some drivers translate the host's ids for a container. Others list them as they are.

    Then those that came after the start are ours, unless they outnumber our users of a GPU.
    """
    translated = [pid for pid in users if pid in new]
    if translated or not users:
        return translated
    return list(new) if 0 < len(new) <= len(users) else None


def _listed() -> dict[int, int] | None:
    """Each process's bytes on all GPUs; below zero where the driver does not tell."""
    sizes: Counter[int] = Counter()
    try:
        for device in _devices():
            for process in pynvml.nvmlDeviceGetComputeRunningProcesses(device):
                size = process.usedGpuMemory
                sizes[process.pid] += -(2**62) if size is None else size
    except pynvml.NVMLError:
        return None
    return sizes


def _has_a_gpu_open(pid: int) -> bool:
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                if _DEVICE_FILE.search(str(descriptor.readlink())):
                    return True
    return False
