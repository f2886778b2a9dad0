"""Turn what a program says of itself, and polls of its tree, into samples."""

import time
from collections.abc import Mapping
from typing import Any

from leaklab.counters import COUNTERS
from leaklab.probe.threads import EndingThreads
from leaklab.runner.counters.proc import ProcessTree
from leaklab.store.inspection import FillingCache, Loop
from leaklab.store.samples import Sample, SampleKind, phase_label

# Of the polls, only the highest in each window is stored. A window is this share of the
# time so far, so an hour's run stores about a thousand.
WINDOW_SHARE = 1 / 150
# PSS is expensive and is not judged, so a paced run reads it when it has grown older by this share.
PSS_SHARE = 1 / 4
TEARDOWN_SAMPLES = 2


class Recorder:
    def __init__(
        self, tree: ProcessTree, threads: EndingThreads | None, *, every_pss: bool
    ) -> None:
        self.samples: list[Sample] = []
        self.step_samples: list[Sample] = []
        """The samples after set-up and after steps."""
        self.outputs: dict[int, dict[str, Any]] = {}
        self.steps_done = 0
        self.ready = False
        self.paused = False
        """What a look inside takes is no part of a curve."""
        self._own_pages_bytes = 0
        self.caches: tuple[FillingCache, ...] = ()
        self.loop: Loop | None = None
        self.tree, self._threads = tree, threads
        self._every_pss, self._next_pss_s = every_pss, 0.0
        self._started = time.monotonic()
        self._peak: Sample | None = None
        self._window_start_s = 0.0

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    @property
    def current_step(self) -> int:
        return self.steps_done + 1 if self.ready else 0

    def note(self, counters: dict[str, int], step: int | None = None) -> None:
        """Take a poll that was made while a step ran."""
        now_s = self.elapsed_s
        if counters and not self.paused:
            at_peak = {name: value for name, value in counters.items() if name in COUNTERS}
            for name in ("tree_memory_bytes", "rss_bytes"):
                at_peak[name] += counters["missed_bytes"]
            highest = self._peak.counters["tree_memory_bytes"] if self._peak else 0
            if at_peak["tree_memory_bytes"] >= highest:
                step = self.current_step if step is None else step
                self._peak = Sample(now_s, "time", step, at_peak)
        if now_s - self._window_start_s >= now_s * WINDOW_SHARE:
            self.close_window()

    def close_window(self) -> None:
        """Store the highest poll since the last call."""
        if self._peak:
            self.samples.append(self._peak)
        self._peak, self._window_start_s = None, self.elapsed_s

    def sample(self, kind: SampleKind, inside: Mapping[str, int], phase: str = "") -> Sample:
        """Join what the program says of itself to what /proc says. Count its steps first."""
        with_pss = self._every_pss or self.elapsed_s >= self._next_pss_s
        if with_pss:
            self._next_pss_s = self.elapsed_s * (1 + PSS_SHARE)
        if self._threads:
            self._threads.wait()
        poll, expensive = self.tree.inspect(with_pss=with_pss)
        step = self.steps_done if kind == "step" else self.current_step
        self.note(poll, step)
        self.close_window()
        counters = combine_counters(inside, poll | expensive)
        if "other_resident_bytes" in counters:
            counters["other_resident_bytes"] -= self._own_pages_bytes
        sample = Sample(self.elapsed_s, kind, step, counters, phase_label(phase))
        # A program that has just ended leaves nothing to read.
        if poll:
            self.samples.append(sample)
            if kind != "phase":
                self.step_samples.append(sample)
        self.ready = True
        return sample

    def leave_out_last_rise_of_pages(self) -> None:
        """A census touches pages that malloc had not, which would pass for another allocator's."""
        before, after = (sample.counters for sample in self.step_samples[-2:])
        if "other_resident_bytes" in before.keys() & after.keys():
            self._own_pages_bytes += after["other_resident_bytes"] - before["other_resident_bytes"]
            after["other_resident_bytes"] = before["other_resident_bytes"]

    def read(self, inside: Mapping[str, int]) -> dict[str, int]:
        """Return the counters of a sample that is not kept."""
        poll, expensive = self.tree.inspect(with_pss=False)
        return combine_counters(inside, poll | expensive)

    def drop_teardown(self) -> None:
        """Drop the last samples, in which a program that ended may have been freeing things."""
        last = {id(sample) for sample in self.step_samples[1:][-TEARDOWN_SAMPLES:]}
        self.samples = [sample for sample in self.samples if id(sample) not in last]


def combine_counters(inside: Mapping[str, int], outside: Mapping[str, int]) -> dict[str, int]:
    """Join the counters from inside and outside, and work out those that need both."""
    counters = {**inside, **outside}
    if {"anon_mapped_bytes", "heap_bytes"} <= {*counters} and "other_mapped_bytes" not in inside:
        parts = ("heap_bytes", "free_heap_bytes", "python_arena_bytes")
        known_bytes = sum(counters.get(name, 0) for name in parts)
        mapped_bytes = counters["anon_mapped_bytes"] - counters.get("returned_heap_bytes", 0)
        counters["other_mapped_bytes"] = mapped_bytes - known_bytes
        # Below zero, the heap has pages that were never touched: touching them is no growth.
        private_bytes = max(0, counters.get("anon_resident_bytes", 0) - known_bytes)
        # The kernel counts a mapped file in a tmpfs as shared memory too.
        shared_bytes = min(counters["shared_resident_bytes"], counters["shared_mapped_bytes"])
        counters["other_resident_bytes"] = private_bytes + shared_bytes
    if counters.get("gpu_bytes", 2**62) < counters.get("gpu_reserved_bytes", 0):
        del counters["gpu_bytes"]  # the driver has not listed all that the allocator has from it
        counters["gpu_unknown"] = 1
    if "gpu_bytes" in counters:
        counters["gpu_other_bytes"] = counters["gpu_bytes"] - counters.get("gpu_reserved_bytes", 0)
    return counters
