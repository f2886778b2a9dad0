"""Decide when a waiting program is scanned for lost memory, and keep what the scans find."""

import os
import platform
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from itertools import pairwise

from leaklab.runner.process.launch import Launch
from leaklab.store.inspection import Scan
from leaklab.store.samples import Sample

# Freed chunks in malloc's thread cache and fast bins look live, and nothing points to them.
TUNABLES = {"glibc.malloc.tcache_count": "0", "glibc.malloc.mxfast": "0"}
# The scan takes about 5 s for each GiB, and needs a third as much memory as it reads.
SECONDS_PER_BYTE, LEAST_S, MOST_BYTES = 5 / 2**30, 0.015, 4 * 2**30
# Beyond the first instant, scans take at most this share of the time.
FREE_S, TIME_SHARE = 0.05, 1 / 4
# A shorter interval than this, as a factor of the steps, could miss a leak that is rare.
LAST_FACTOR = 1.5
# The walk must find this share of what malloc itself calls live.
LEAST_FOUND_SHARE = 0.9


class Scanner:
    """Scans each time that the steps have doubled, as far as the time allows."""

    def __init__(self, launch: Launch, pid: int) -> None:
        self.scans: tuple[Scan, ...] = ()
        self.why_not = _why_not(launch)
        self.types: Sequence[int] = ()
        """The addresses of `type` and `list`, if it is Python's probe that runs the program."""
        self.spent_s = 0.0
        self._pid, self._steps = pid, launch.pace and launch.pace.steps

    def is_due(self, step_samples: Sequence[Sample], stepping_s: float) -> bool:
        """Tell whether to scan after this sample. A run of N steps does from N/4 on at least."""
        last = step_samples[-1]
        if self.why_not or last.step < 2 or self._has_scanned(last.step, within=2):
            return False
        if self._steps and LAST_FACTOR * last.step > self._steps:
            return False  # the scan after the last step comes next
        cost_s = LEAST_S + SECONDS_PER_BYTE * last.counters.get("anon_resident_bytes", 0)
        if self._steps:
            return last.step >= self._steps // (8 if cost_s < 4 * FREE_S else 4)
        is_losing = len(self.scans) > 1 and self.scans[-1].lost_bytes > self.scans[-2].lost_bytes
        # A loop may end at any pass, and growth needs two scans before the last.
        is_rising = all(a.live_bytes < b.live_bytes for a, b in pairwise(step_samples[-3:]))
        is_needed = is_losing or (is_rising and last.step > 2 and len(self.scans) < 2)
        return is_needed or self.spent_s + cost_s <= FREE_S + TIME_SHARE * stepping_s

    def scan_at_the_end(self, last: Sample) -> bool:
        """Scan unless the last scan is recent, and tell whether that has added one."""
        count = len(self.scans)
        if last.step >= 2 and not self._has_scanned(last.step, within=LAST_FACTOR):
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
        if self.why_not or counters.get("anon_resident_bytes", 0) > MOST_BYTES:
            self.why_not = self.why_not or ("" if self.scans else "it has over 4 GiB in RAM")
            return
        from leaklab.runner.scan.lost import PythonTypes, find_lost

        try:
            with _stopped(self._pid, has_threads=bool(counters.get("threads"))):
                totals = find_lost(self._pid, PythonTypes(*self.types) if self.types else None)
        except (OSError, ValueError, IndexError):  # the last two, if it has just ended
            self.why_not = "" if self.scans else "its memory cannot be read here"
            return
        finally:
            self.spent_s += time.monotonic() - began_s
        if totals.malloc_bytes <= LEAST_FOUND_SHARE * counters.get("heap_bytes", 0):
            self.scans, self.why_not = (), "its malloc is not glibc's"
        else:
            self.scans += (Scan(last.step, totals.lost_bytes, totals.lost_blocks),)


def _why_not(launch: Launch) -> str:
    sampling, (library, version) = launch.reproduction.sampling, platform.libc_ver()
    if not (launch.pace and launch.looks_inside):
        return "the scan is for growth"
    if sampling and not sampling.protocol:
        return "it does not wait between its steps"
    is_recent = library == "glibc" and [*map(int, version.split(".")[:2])] >= [2, 31]
    if not (is_recent and platform.machine() == "x86_64" and find_spec("numpy")):
        return "the scan needs x86-64, glibc 2.31 and NumPy"
    return (
        "" if TUNABLES.items() <= _tunables(launch.variables).items() else "it sets GLIBC_TUNABLES"
    )


def _tunables(variables: Mapping[str, str]) -> dict[str, str]:
    settings = variables.get("GLIBC_TUNABLES", "").split(":")
    return dict(setting.partition("=")[::2] for setting in settings)


@contextmanager
def _stopped(pid: int, *, has_threads: bool) -> Iterator[None]:
    """Other threads would move pointers from what has not been read yet to what has."""
    if has_threads:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        if has_threads:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
