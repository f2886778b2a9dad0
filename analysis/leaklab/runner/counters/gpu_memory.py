"""Ask NVML what a process tree holds on its GPUs. What it does not tell stays unknown."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pynvml

from leaklab.runner.counters.descriptors import open_files
from leaklab.runner.counters.gpu import Gpu

# The kernel gives the first namespace of process ids this fixed number: PROC_PID_INIT_INO.
_HOSTS_NAMESPACE = "pid:[4026531836]"
# WSL2 has one file for all GPUs.
_DEVICE_FILE = re.compile(r"/(nvidia\d+|dxg)$")
_UNKNOWN = {"gpu_unknown": 1}


class GpuWatch:
    """Made before the program starts, so that it knows who was on the GPUs already."""

    def __init__(self, watched: Sequence[Gpu], *, is_shared: bool = False) -> None:
        """Where other runs come and go, a process that is new to a GPU need not be ours."""
        self._watched, self._is_shared = watched, is_shared
        self._used: set[str] = set()
        self._earlier = {pid for sizes in self._listed().values() for pid in sizes}
        self._in_container = True
        with suppress(OSError):
            self._in_container = str(Path("/proc/self/ns/pid").readlink()) != _HOSTS_NAMESPACE

    def read(self, pids: Collection[int]) -> dict[str, int]:
        """Return the GPU memory of these processes, or `gpu_unknown` if it cannot be told."""
        by_gpu = self._listed()
        everyone = {pid for sizes in by_gpu.values() for pid in sizes}
        if len(by_gpu) == len(self._watched):
            self._earlier &= everyone
        # On the host an id is one process, even if it came before the watch.
        new = everyone - self._earlier if self._in_container else everyone
        ours = [pid for pid in pids if pid in new]
        if not ours:
            users = [*filter(_has_a_gpu_open, pids)]
            if self._in_container and not self._is_shared and 0 < len(new) <= len(users):
                ours = [*new]  # some drivers show a container the host's ids
            elif users:
                return _UNKNOWN
        sizes = [size[pid] for size in by_gpu.values() for pid in ours if pid in size]
        self._used |= {uuid for uuid, size in by_gpu.items() if size.keys() & ours}
        if self._used - by_gpu.keys() or min(sizes, default=0) < 0:
            return _UNKNOWN
        return {"gpu_bytes": sum(sizes)}

    def _listed(self) -> dict[str, Mapping[int, int]]:
        """Each process's bytes, for each GPU that answers; below zero where they are not told."""
        by_gpu: dict[str, Mapping[int, int]] = {}
        for gpu in self._watched:
            with suppress(pynvml.NVMLError):
                sizes: Counter[int] = Counter()
                for process in pynvml.nvmlDeviceGetComputeRunningProcesses(gpu.handle):
                    size = process.usedGpuMemory
                    sizes[process.pid] += -(2**62) if size is None else size
                by_gpu[gpu.uuid] = sizes
        return by_gpu


def _has_a_gpu_open(pid: int) -> bool:
    return any(_DEVICE_FILE.search(file.target) for file in open_files(pid))
