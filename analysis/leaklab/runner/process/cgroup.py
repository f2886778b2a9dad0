"""Let the kernel back a run's limits, where a cgroup v2 is delegated to us.

The watch on the tree still ends a run, and by the same counters on every machine. The kernel's
limits lie a margin higher, and stop what is too fast for the watch or hidden from it.
"""

import functools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_MOUNT = Path("/sys/fs/cgroup")
# A group that hands controllers down can hold no process, so ours move into this one below it.
_OURS = "leaklab"
_RUN = "leaklab-run"
# The kernel also counts its own tables, and each thread as a process.
MARGIN_SHARE, LEAST_MARGIN_BYTES = 1 / 8, 64 * 2**20
THREADS = 4096


@functools.cache
def delegated() -> Path | None:
    """Return the group for runs, if we have one. The first call must precede any child."""
    with suppress(OSError, StopIteration):
        lines = Path("/proc/self/cgroup").read_text().splitlines()
        own = _MOUNT / next(line[4:] for line in lines if line.startswith("0::/"))
        if own.name == _OURS and "memory" in read_tokens(own.parent / "cgroup.subtree_control"):
            return own.parent
        controllers = {"memory", "pids"} & {*read_tokens(own / "cgroup.controllers")}
        alone = read_tokens(own / "cgroup.procs") == [str(os.getpid())]
        if "memory" in controllers and alone and _is_delegated(own):
            (own / _OURS).mkdir(exist_ok=True)
            (own / _OURS / "cgroup.procs").write_text("0")
            (own / "cgroup.subtree_control").write_text(" ".join(f"+{c}" for c in controllers))
            return own
    return None


def _is_delegated(group: Path) -> bool:
    """systemd marks it. A container's is the root of all that it sees."""
    return group == _MOUNT or bool({"user.delegate", "trusted.delegate"} & {*os.listxattr(group)})


def read_tokens(path: Path) -> list[str]:
    """Return the words of a kernel file, or none if it cannot be read."""
    with suppress(OSError):
        return path.read_text().split()
    return []


@contextmanager
def group_for(memory_bytes: int, processes: int) -> Iterator[Path | None]:
    """Yield a group that backs these limits, or None if no cgroup is delegated."""
    parent, group = delegated(), None
    try:
        if parent:
            with suppress(OSError):
                _remove_abandoned(parent)
                group = Path(tempfile.mkdtemp(prefix=f"{_RUN}-{os.getpid()}-", dir=parent))
                margin_bytes = max(int(memory_bytes * MARGIN_SHARE), LEAST_MARGIN_BYTES)
                _set(group, "memory.max", memory_bytes + margin_bytes)
                _set(group, "memory.swap.max", 0)
                _set(group, "memory.oom.group", 1)
                _set(group, "pids.max", processes + THREADS)
        yield group
    finally:
        if group:
            with suppress(OSError):
                group.rmdir()


def _set(group: Path, name: str, value: int) -> None:
    if (group / name).exists():
        (group / name).write_text(str(value))


def _remove_abandoned(parent: Path) -> None:
    for group in parent.glob(f"{_RUN}-*-*"):
        if not Path("/proc", group.name.split("-")[2]).exists():
            with suppress(OSError):
                group.rmdir()


def was_stopped(group: Path) -> bool:
    """Tell whether the group's own memory limit, and not the machine's, ended a process."""
    return event_count(group / "memory.events", "oom") > 0


def event_count(path: Path, event: str) -> int:
    """Read an event's number from a kernel file that has a name and a number on each line."""
    with suppress(ValueError):
        found = read_tokens(path)
        return int(found[found.index(event) + 1])
    return 0
