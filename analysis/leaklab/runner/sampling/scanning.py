"""Decide when a waiting program is scanned for lost memory, and keep what the scans find."""

import os
import platform
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from leaklab.runner.counters.proc import ProcessTree
from leaklab.runner.process.launch import Launch
from leaklab.runner.scan import Totals, find_lost, scanner
from leaklab.store.inspection import Scan
from leaklab.store.samples import Sample
from leaklab.verdict.scans import has_just_lost, keeps_losing

# Freed chunks in malloc's thread cache and fast bins look live, and nothing points to them.
TUNABLES = {"glibc.malloc.tcache_count": "0", "glibc.malloc.mxfast": "0"}
# A scan takes about 3 s for each GiB, and needs as much memory as it reads.
SECONDS_PER_BYTE, LEAST_S, MOST_BYTES = 3 / 2**30, 0.002, 4 * 2**30
# Beyond the first instant, scans take at most this share of the time. One that takes longer than
# the third number is dear.
FREE_S, TIME_SHARE, DEAR_S = 0.06, 1 / 4, 0.2
LEAST_MOVE_BYTES = 4096
# A shorter interval than this, as a factor of the steps, could miss a leak that is rare.
LAST_FACTOR = 1.5
# Where one interval has lost memory, even a short second one may settle it.
DOUBTFUL_FACTOR = 1.1
MOST_CHILDREN = 8
# The walk must find this share of the live heap. A program may count another heap in that, as Go's.
LEAST_FOUND_SHARE = 0.1


class Scanner:
    """Scans each time that the steps have doubled, as far as the time allows."""

    def __init__(self, launch: Launch, tree: ProcessTree) -> None:
        self.scans: tuple[Scan, ...] = ()
        self.why_not, self._launch = _why_not(launch), launch
        self._weighs_workers = _is_a_server(launch) and not _why_not_here(launch)
        """A server is not scanned, but the live blocks of its workers are added up."""
        self.types: Sequence[int] = ()
        """The addresses of `type` and `list`, if it is Python's probe that runs the program."""
        self.spent_s = 0.0
        self._tree, self._steps = tree, launch.pace and launch.pace.steps
        self._children: dict[int, Totals] = {}
        """What the first scan of each has found."""

    def is_due(self, step_samples: Sequence[Sample], stepping_s: float) -> bool:
        """Tell whether to scan after this sample."""
        last = step_samples[-1]
        if not self._can_scan(last) or last.step < 2 or self._has_scanned(last.step, within=2):
            return False
        if self._weighs_workers and not self.scans:
            return True  # reading a forked worker gives it pages of its own, best during warm-up
        if self._steps:
            first = self._steps // (2 if _cost_s(last) > DEAR_S and not self._weighs_workers else 8)
            is_time = first <= last.step <= self._steps / LAST_FACTOR
            return is_time and self._is_worth_it(step_samples)
        # A loop may end at any pass, and growth needs two scans before the last.
        is_rising = all(a.live_bytes < b.live_bytes for a, b in pairwise(step_samples[-3:]))
        is_needed = self._is_in_doubt or (is_rising and last.step > 2 and len(self.scans) < 2)
        return is_needed or self.spent_s + _cost_s(last) <= FREE_S + TIME_SHARE * stepping_s

    def _can_scan(self, last: Sample) -> bool:
        return not self.why_not or (self._weighs_workers and bool(last.counters.get("children")))

    @property
    def _is_in_doubt(self) -> bool:
        return has_just_lost(self.scans) and not keeps_losing(self.scans)

    def _is_worth_it(self, step_samples: Sequence[Sample]) -> bool:
        """With a set length, a dear scan is for an arm's first run, and for memory that moves."""
        last = step_samples[-1]
        if self.scans or not self._steps or _cost_s(last) <= DEAR_S:
            return True
        sizes = [sample.live_bytes for sample in step_samples if sample.step >= last.step / 4]
        return not self._launch.is_a_repeat and max(sizes) - min(sizes) > LEAST_MOVE_BYTES

    def explains(self, step_samples: Sequence[Sample]) -> bool:
        """Tell whether most of the growth between the last two scans is lost."""
        if not keeps_losing(self.scans):
            return False
        was, now = self.scans[-2:]
        live = {sample.step: sample.live_bytes for sample in step_samples}
        return now.lost_bytes - was.lost_bytes > 3 / 4 * abs(live[now.step] - live[was.step])

    def scan_at_the_end(self, step_samples: Sequence[Sample]) -> bool:
        """Scan unless the last scan is recent, and tell whether that has added one."""
        count, last = len(self.scans), step_samples[-1]
        factor = DOUBTFUL_FACTOR if self._is_in_doubt else LAST_FACTOR
        is_stale = last.step >= 2 and not self._has_scanned(last.step, within=factor)
        if is_stale and self._is_worth_it(step_samples):
            self.scan(last)
        return len(self.scans) > count

    def _has_scanned(self, step: int, within: float) -> bool:
        """Tell whether the steps have grown by less than this factor since the last scan."""
        return bool(self.scans) and step < within * self.scans[-1].step

    def scan(self, last: Sample) -> None:
        """Scan now, or find why that cannot be done."""
        counters, began_s = last.counters, time.monotonic()
        if counters.get("allocator_unknown"):
            self.why_not = self.why_not or "it has an allocator that the scan does not know"
        if not self._can_scan(last) or counters.get("tree_memory_bytes", 0) > MOST_BYTES:
            self.why_not = self.why_not or ("" if self.scans else "it has over 4 GiB in RAM")
            return
        if (program := scanner(self._launch.cache_root)) is None:
            self.why_not = (
                self.why_not or "the scan needs a C compiler, and a cache to compile into"
            )
            return
        main = Totals(0, 0, 0, 0) if self._weighs_workers else self._scan_main(program, last)
        if main is None:
            return
        pids = self._tree.child_pids() if counters.get("children") else []
        gains = [*self._gains_of(program, pids)] if len(pids) <= MOST_CHILDREN else []
        lost_bytes, lost_blocks, live_bytes = map(
            sum, zip((main.lost_bytes, main.lost_blocks, 0), *gains, strict=True)
        )
        lost = (0, 0) if self._weighs_workers else (lost_bytes, lost_blocks)
        self.scans += (Scan(last.step, *lost, live_bytes if len(gains) == len(pids) else None),)
        self.spent_s += time.monotonic() - began_s

    def _scan_main(self, program: Path, last: Sample) -> Totals | None:
        try:
            main = self._totals(program, self._tree.main_pid)
        except OSError:
            self.why_not = "" if self.scans else "its memory cannot be read here"
            return None
        if main.malloc_bytes <= LEAST_FOUND_SHARE * last.counters.get("heap_bytes", 0):
            self.scans, self.why_not = (), "its malloc is not glibc's"
            return None
        return main

    def _gains_of(self, program: Path, pids: Sequence[int]) -> Iterator[tuple[int, int, int]]:
        """Since each child's first scan, so that one that comes or goes changes nothing."""
        for pid in pids:
            with suppress(OSError):
                variables = Path(f"/proc/{pid}/environ").read_bytes()
                if all(f"{name}={value}".encode() in variables for name, value in TUNABLES.items()):
                    now = self._totals(program, pid)
                    was = self._children.setdefault(pid, now)
                    if now.malloc_bytes:
                        lost = now.lost_bytes - was.lost_bytes, now.lost_blocks - was.lost_blocks
                        yield *lost, now.live_bytes - was.live_bytes

    def _totals(self, program: Path, pid: int) -> Totals:
        """A running thread would move pointers from what has not been read yet to what has."""
        runs = pid != self._tree.main_pid or Path(f"/proc/{pid}/task").stat().st_nlink > 3
        try:
            if runs:
                os.kill(pid, signal.SIGSTOP)
            return find_lost(program, pid, self.types)
        finally:
            if runs:
                os.kill(pid, signal.SIGCONT)


def _cost_s(last: Sample) -> float:
    return LEAST_S + SECONDS_PER_BYTE * last.counters.get("tree_memory_bytes", 0)


def _is_a_server(launch: Launch) -> bool:
    sampling = launch.reproduction.sampling
    return bool(launch.pace and sampling and (sampling.request or sampling.client))


def _why_not(launch: Launch) -> str:
    sampling = launch.reproduction.sampling
    if not (launch.pace and launch.looks_inside):
        return "the scan is for growth"
    if sampling and not sampling.protocol:
        return "it does not wait between its steps"
    return _why_not_here(launch)


def _why_not_here(launch: Launch) -> str:
    library, version = platform.libc_ver()
    is_recent = library == "glibc" and [*map(int, version.split(".")[:2])] >= [2, 31]
    if not (is_recent and platform.machine() == "x86_64"):
        return "the scan needs x86-64 and glibc 2.31"
    return (
        "" if TUNABLES.items() <= _tunables(launch.variables).items() else "it sets GLIBC_TUNABLES"
    )


def _tunables(variables: Mapping[str, str]) -> dict[str, str]:
    settings = variables.get("GLIBC_TUNABLES", "").split(":")
    return dict(setting.partition("=")[::2] for setting in settings)
