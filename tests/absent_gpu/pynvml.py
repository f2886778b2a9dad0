"""Stands in for NVML. A process holds GPU memory by writing its size to a file named for its id.

GPU_FOLDER is the one card, or else has a folder for each card, named for its UUID. A card may have
a folder for each MIG instance, and a file `broken`.
"""

import os
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

FOLDER = Path(os.environ["GPU_FOLDER"])
CARDS = sorted(FOLDER.glob("GPU-*")) or [FOLDER]


class NVMLError(Exception):
    pass


def nvmlInit():
    pass


def nvmlDeviceGetCount():
    return len(CARDS)


def nvmlDeviceGetHandleByIndex(index):
    return CARDS[index]


def nvmlDeviceGetMaxMigDeviceCount(device):
    return 7


def nvmlDeviceGetMigDeviceHandleByIndex(device, index):
    try:
        return sorted(device.glob("MIG-*"))[index]
    except IndexError:
        raise NVMLError("Not Found") from None


def nvmlDeviceGetName(device):
    return "Stand-in GPU"


def nvmlSystemGetDriverVersion():
    return "0"


def nvmlDeviceGetUUID(device):
    return f"GPU-{FOLDER.stat().st_ino}" if device == FOLDER else device.name


def nvmlDeviceGetComputeRunningProcesses(device):
    """GPU_ID_SHIFT moves the ids, as for a container that is shown those of its host."""
    if (device / "broken").exists() or any(device.glob("MIG-*")):
        raise NVMLError("Insufficient Permissions")
    shift, processes = int(os.environ.get("GPU_ID_SHIFT", 0)), []
    for path in device.glob("[0-9]*"):
        with suppress(OSError, ValueError):
            os.kill(int(path.name), 0)
            size = int(path.read_text())
            processes.append(SimpleNamespace(pid=int(path.name) + shift, usedGpuMemory=size))
    return processes
