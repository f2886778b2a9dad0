"""Describe this machine, without naming it."""

import functools
import json
import os
import platform
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from leaklab.errors import LeaklabError
from leaklab.experiment.model import Package
from leaklab.files import capture
from leaklab.runner.counters.gpu import gpus
from leaklab.store.runs import Host

_ASK_THE_INTERPRETER = """
import json, platform
found = {"python": platform.python_version()}
try:
    from importlib import metadata
    # The first on the path is the one that is imported.
    for package in metadata.distributions():
        found.setdefault(package.metadata["Name"].lower(), package.version)
finally:
    print(json.dumps(found))
"""


@dataclass(frozen=True)
class Machine:
    cores: int
    memory_bytes: int
    gpus: int


def this_machine() -> Machine:
    """Return the cores, memory and GPUs that this process may use."""
    return Machine(usable_cores(), usable_memory_bytes(), len(gpus()))


def require_linux() -> None:
    """Raise LeaklabError on any other system."""
    if platform.system() != "Linux":
        raise LeaklabError(
            f"Measuring needs Linux's /proc, and this is {sys.platform}. "
            "Use a Linux container or virtual machine."
        )


def describe_host() -> Host:
    """Describe the machine for a run's record."""
    system = platform.system()
    with suppress(OSError):
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    return Host(
        cpu=_cpu(),
        cores=usable_cores(),
        memory_bytes=_memory_bytes(),
        system=system,
        kernel=platform.release().partition("-")[0],
        libc=" ".join(platform.libc_ver()).strip() or "not glibc",
        gpus=tuple(gpu.description for gpu in gpus()),
    )


def installed_packages(
    python: Path, variables: Mapping[str, str] | None = None
) -> tuple[Package, ...]:
    """Ask an interpreter that has no lock for its packages."""
    try:
        answer = capture([python, "-c", _ASK_THE_INTERPRETER], cwd="/", env=variables, timeout=60)
        versions = json.loads(answer.stdout)
    except (OSError, ValueError, subprocess.SubprocessError):
        return ()  # the run itself fails, and says why
    return tuple(Package("installed", *found) for found in sorted(versions.items()))


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0))


@functools.cache
def usable_memory_bytes() -> int:
    """Return the machine's memory, or the container's limit if that is lower."""
    sizes = [_memory_bytes()]
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            sizes.append(int(Path("/sys/fs/cgroup", limit).read_text()))
    return min(sizes)


def _memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _cpu() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()
