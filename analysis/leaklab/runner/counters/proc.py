"""Read a process tree's counters from /proc, and from the GPU's driver."""

import functools
import os
import re
from contextlib import suppress
from pathlib import Path

from leaklab.runner.counters.gpu_memory import GpuWatch
from leaklab.runner.counters.shared import SharedMemory
from leaklab.watchdog import descendants

# Raised for a process that has just ended, or that is not ours to read.
_UNREADABLE = (OSError, KeyError)
_SHARES = ("Pss_Anon", "Pss_Shmem", "SwapPss")
# A mapping with no file on disk. A shared one shows as a deleted /dev/zero.
_ANONYMOUS = re.compile(
    rb"^(\w+)-(\w+) .w.. \w+ \S+ \d+ *($|\[heap|\[anon|/dev/zero|/memfd:)", re.MULTILINE
)
_LAST_PID = Path("/proc/sys/kernel/ns_last_pid")
_OF_A_FILE = re.compile(rb" /(?!dev/zero|memfd:).*")


class ProcessTree:
    """Everything below the root. That is the watchdog, or the main process if it is not ours."""

    def __init__(
        self, root_pid: int, main_pid: int, gpu: GpuWatch | None, shared: SharedMemory | None
    ) -> None:
        self._root_pid, self.main_pid, self._gpu = root_pid, main_pid, gpu
        self._shared = shared
        if shared:
            shared.pids.add(main_pid)
        self._last_pids: tuple[bytes | None, bytes | None] = (None, None)
        self._pids: list[int] = []
        self._high_water_bytes: dict[int, int] = {}

    def poll(self) -> dict[str, int]:
        """Read the counters that limits and peaks need, which are cheap enough during a step."""
        return self._poll(*self._statuses())

    def inspect(self, *, with_pss: bool) -> tuple[dict[str, int], dict[str, int]]:
        """Return a poll, and the expensive counters that are read while the program waits."""
        living, processes = self._statuses(with_pss=with_pss)
        poll = self._poll(living, processes)
        if not poll:
            return {}, {}
        counters = {"pss_bytes": sum(s.get("Pss", 0) for s in living.values()), "descriptors": 0}
        counters["child_mapped_bytes"] = 0
        for pid in living:
            with suppress(*_UNREADABLE):
                counters["descriptors"] += len(os.listdir(f"/proc/{pid}/fd"))  # noqa: PTH208
                mappings = _mappings(pid)
                if pid == self.main_pid:
                    counters |= mappings
                else:
                    counters["child_mapped_bytes"] += mappings["anon_mapped_bytes"]
        # Zero means that the kernel would not tell, since no live process has none.
        for name in ("pss_bytes", "descriptors"):
            if not counters[name]:
                del counters[name]
        return poll, counters | (self._shared.read() if self._shared else {})

    def child_pids(self) -> list[int]:
        """List the living processes other than the main one."""
        return [pid for pid in self._statuses()[0] if pid != self.main_pid]

    def _statuses(self, *, with_pss: bool = False) -> tuple[dict[int, dict[str, int]], int]:
        """Return the status of each living process, and the number of all, zombies included."""
        statuses = {}
        for pid in self._members():
            with suppress(*_UNREADABLE):
                statuses[pid] = _fields(pid, "status")
        living = _living(statuses)
        if len(living) > 1 or with_pss:  # shares cost a walk of the page tables
            living = {pid: _with_shares(pid, status) for pid, status in living.items()}
        return living, len(statuses)

    def _members(self) -> list[int]:
        """Finding them reads every process's entry, which is needless while no id is given out."""
        last_pid = None
        with suppress(OSError):
            last_pid = _LAST_PID.read_bytes()
        # An id is given out a moment before its process is listed, so each is looked for twice.
        if last_pid is None or self._last_pids != (last_pid, last_pid):
            self._last_pids = (self._last_pids[1], last_pid)
            self._pids = [pid for pid in descendants(self._root_pid) if pid != os.getpid()]
            self._pids += [self.main_pid] if self.main_pid == self._root_pid else []
            if self._shared:
                self._shared.pids.update(self._pids)
        return self._pids

    def _missed_bytes(self, living: dict[int, dict[str, int]]) -> int:
        """How far above its present level a process was, if it set a record since the last poll.

        Without this, a short peak would count or not by luck, and less often in a large tree.
        """
        earlier = self._high_water_bytes
        self._high_water_bytes = {pid: status.get("VmHWM", 0) for pid, status in living.items()}
        missed = (
            mark - living[pid]["VmRSS"]
            for pid, mark in self._high_water_bytes.items()
            if mark > earlier.get(pid, 0)
        )
        return max([0, *missed])

    def _poll(self, living: dict[int, dict[str, int]], processes: int) -> dict[str, int]:
        main = living.get(self.main_pid)
        if main is None:
            return {}
        memory = {pid: _memory_bytes(status) for pid, status in living.items()}
        return {
            "tree_memory_bytes": sum(memory.values()),
            "child_memory_bytes": sum(memory.values()) - memory[self.main_pid],
            "rss_bytes": sum(status["VmRSS"] for status in living.values()),
            "threads": sum(status["Threads"] - 1 for status in living.values()),
            "children": processes - 1,
            "shared_resident_bytes": main.get("RssShmem", 0),
            "missed_bytes": self._missed_bytes(living),
            **(self._gpu.read(living.keys()) if self._gpu else {}),
        } | {
            name: main[field]
            for name, field in (("anon_resident_bytes", "RssAnon"), ("peak_rss_bytes", "VmHWM"))
            if field in main
        }


def _fields(pid: int, file: str) -> dict[str, int]:
    """The numeric `Name: value [kB]` lines of a /proc file, with sizes in bytes."""
    fields = {}
    for line in Path(f"/proc/{pid}/{file}").read_text(errors="replace").splitlines():
        name, _, rest = line.partition(":")
        tokens = rest.split()
        if tokens and tokens[0].isdecimal():
            fields[name] = int(tokens[0]) * (1024 if tokens[-1] == "kB" else 1)
    return fields


def _living(statuses: dict[int, dict[str, int]]) -> dict[int, dict[str, int]]:
    return {
        pid: status
        for pid, status in statuses.items()
        if "VmRSS" in status and not _borrows_memory(status, statuses.get(status["PPid"]))
    }


def _borrows_memory(status: dict[str, int], parent: dict[str, int] | None) -> bool:
    """Between vfork and exec, a child shows its parent's address space as its own."""
    shared = ("VmSize", "VmRSS", "VmPTE", "RssFile")
    return parent is not None and all(status.get(name) == parent.get(name) for name in shared)


def _with_shares(pid: int, status: dict[str, int]) -> dict[str, int]:
    """The status, with the process's share of the pages that it has in common with others.

    The RSS comes from the same read, or a peak freed between the two reads would be lost.
    """
    try:
        rollup = _fields(pid, "smaps_rollup")
    except (ProcessLookupError, FileNotFoundError):
        if not Path("/proc/self/smaps_rollup").exists():
            return status
        return status | dict.fromkeys(("VmRSS", "VmHWM", *_SHARES), 0)
    except OSError:
        return status
    if "Pss_Anon" not in rollup:
        return status | {"Pss": rollup.get("Pss", 0)}
    return status | {name: rollup[name] for name in (*_SHARES, "Pss")} | {"VmRSS": rollup["Rss"]}


def _memory_bytes(status: dict[str, int]) -> int:
    """Pages that the kernel cannot drop. Mapped files are left out: other jobs share them."""
    if "Pss_Anon" in status:
        return sum(status[name] for name in _SHARES)
    anonymous = status.get("RssAnon", status["VmRSS"])
    return anonymous + status.get("RssShmem", 0) + status.get("VmSwap", 0)


def _mappings(pid: int) -> dict[str, int]:
    return _parsed(Path(f"/proc/{pid}/maps").read_bytes())


@functools.lru_cache(maxsize=4)
def _parsed(maps: bytes) -> dict[str, int]:
    sizes = [(int(end, 16) - int(start, 16), name) for start, end, name in _ANONYMOUS.findall(maps)]
    return {
        "anon_mapped_bytes": sum(size for size, _ in sizes),
        "shared_mapped_bytes": sum(size for size, name in sizes if name.startswith(b"/")),
        "file_mappings": len(_OF_A_FILE.findall(maps)),
        "mappings": maps.count(b"\n"),
    }
