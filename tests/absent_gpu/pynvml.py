"""Stands in for NVML. A process holds GPU memory by writing its size to a file named for its id."""

import os
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

FOLDER = Path(os.environ["GPU_FOLDER"])


class NVMLError(Exception):
    pass


def nvmlInit():
    pass


def nvmlDeviceGetCount():
    return 1


def nvmlDeviceGetHandleByIndex(index):
    return index


def nvmlDeviceGetName(device):
    return "Stand-in GPU"


def nvmlSystemGetDriverVersion():
    return "0"


def nvmlDeviceGetUUID(device):
    return f"GPU-{FOLDER.stat().st_ino}"


def nvmlDeviceGetComputeRunningProcesses(device):
    """GPU_ID_SHIFT moves the ids, as for a container that is shown those of its host."""
    shift, processes = int(os.environ.get("GPU_ID_SHIFT", 0)), []
    for path in FOLDER.glob("[0-9]*"):
        with suppress(OSError, ValueError):
            os.kill(int(path.name), 0)
            size = int(path.read_text())
            processes.append(SimpleNamespace(pid=int(path.name) + shift, usedGpuMemory=size))
    return processes
