"""Sample a process tree that leaklab did not start. This only reads /proc, and sends no signal."""

import os
import time
from contextlib import suppress
from pathlib import Path

from leaklab.errors import InputError
from leaklab.probe.threads import EndingThreads
from leaklab.runner.counters.gpu import all_gpus
from leaklab.runner.counters.gpu_memory import GpuWatch
from leaklab.runner.counters.proc import ProcessTree
from leaklab.runner.process.pace import EACH_OF_THE_FIRST
from leaklab.runner.sampling.recorder import Recorder
from leaklab.watchdog import descendants, stat_fields

# Samples lie this share of the time so far apart, so that a month's watch keeps under 6,000.
SPACING_SHARE, MOST_BUSY_SHARE = 1 / 400, 1 / 20
# Indices into the fields that follow a process's name in /proc/PID/stat.
_USER_TIME, _SYSTEM_TIME, _THREADS, _START_TIME = 11, 12, 17, 19


class WatchedProcess:
    def __init__(self, pid: int, tick_s: float) -> None:
        self._pid, self._tick_s = pid, tick_s
        self._start = self._identity()
        if self._start is None:
            raise InputError(f"There is no running process {pid}. Look it up with ps.")
        tree = ProcessTree(pid, pid, GpuWatch(all_gpus()) if all_gpus() else None, None)
        if not tree.poll():
            raise InputError(
                f"Process {pid} has no memory that can be read. Name a user's process."
            )
        self.name = f"process {pid}"
        with suppress(OSError):
            self.name += f" ({Path(f'/proc/{pid}/comm').read_text(errors='replace').strip()})"
        self.recorder = Recorder(tree, EndingThreads(pid), every_pss=False)
        self._cpu_ticks = self._used_ticks()
        self.has_worked = False

    def _identity(self) -> bytes | None:
        """Its start, which no later process with its id has. None once it has ended."""
        with suppress(OSError, IndexError):
            fields = stat_fields(self._pid)
            if fields[0] not in b"ZX" or int(fields[_THREADS]) > 1:
                return fields[_START_TIME]
        return None

    def _used_ticks(self) -> int:
        ticks = 0
        for pid in {self._pid, *descendants(self._pid)} - {os.getpid()}:
            with suppress(OSError, IndexError):
                ticks += sum(map(int, stat_fields(pid)[_USER_TIME : _SYSTEM_TIME + 1]))
        return ticks

    def sample(self) -> float | None:
        """Take a sample. Return the seconds until the next, or None if the process has ended."""
        recorder, began_s = self.recorder, time.monotonic()
        if self._identity() != self._start:
            recorder.drop_teardown()
            return None
        if recorder.ready:
            ticks = round(recorder.elapsed_s / self._tick_s)
            recorder.steps_done = max(ticks, recorder.steps_done + 1)
        recorder.sample("step" if recorder.ready else "ready", {})
        self.has_worked = self.has_worked or self._used_ticks() != self._cpu_ticks
        pause_s = max(
            recorder.elapsed_s * SPACING_SHARE, (time.monotonic() - began_s) / MOST_BUSY_SHARE
        )
        if len(recorder.step_samples) <= EACH_OF_THE_FIRST:  # a short watch needs them all
            pause_s = 0
        due = recorder.steps_done + max(1, round(pause_s / self._tick_s))
        return max(0, due * self._tick_s - recorder.elapsed_s)
