"""Describe this machine, without naming it."""

import functools
import os
import platform
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from leaklab.errors import LeaklabError
from leaklab.measure.result import Host


def require_linux() -> None:
    if platform.system() != "Linux":
        raise LeaklabError(
            f"Measuring needs Linux's /proc, and this is {sys.platform}. "
            "Use a Linux container or virtual machine."
        )


def describe_host() -> Host:
    system = platform.system()
    with suppress(OSError):
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    return Host(
        cpu=_cpu(),
        cores=usable_cores(),
        memory_bytes=psutil.virtual_memory().total,
        system=system,
        kernel=platform.release().partition("-")[0],
        libc=" ".join(platform.libc_ver()).strip() or "not glibc",
        gpus=gpus(),
    )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def usable_memory_bytes() -> int:
    """The machine's memory, or the container's limit if that is lower."""
    sizes = [psutil.virtual_memory().total]
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            sizes.append(int(Path("/sys/fs/cgroup", limit).read_text()))
    return min(sizes)


@functools.cache
def gpus() -> tuple[str, ...]:
    if not shutil.which("nvidia-smi"):
        return ()
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return ()
    return tuple(listing.stdout.splitlines())


def _cpu() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()
