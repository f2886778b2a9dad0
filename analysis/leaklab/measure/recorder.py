"""Turn a running program's messages, and glances at its tree, into samples."""

import json
import time

from leaklab.counters import COUNTERS
from leaklab.measure.result import Output, Sample, phase_label
from leaklab.measure.tree import ProcessTree

# Of the glances, only the highest in each window is stored. A window is this share of the
# time so far, so an hour's run stores about a thousand.
WINDOW_SHARE = 1 / 150


class Recorder:
    def __init__(self, tree: ProcessTree) -> None:
        self.samples: list[Sample] = []
        self.outputs: dict[int, Output] = {}
        self.steps_done = 0
        self.ready = False
        self._tree = tree
        self._started = time.monotonic()
        self._peak: Sample | None = None
        self._window_start_s = 0.0

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    @property
    def current_step(self) -> int:
        return self.steps_done + 1 if self.ready else 0

    def note(self, counters: dict[str, int]) -> None:
        """Take a glance that was made while a step ran."""
        now_s = self.elapsed_s
        if counters:
            at_peak = {name: value for name, value in counters.items() if name in COUNTERS}
            for name in ("tree_memory_bytes", "rss_bytes"):
                at_peak[name] += counters["missed_bytes"]
            highest = self._peak.counters["tree_memory_bytes"] if self._peak else 0
            if at_peak["tree_memory_bytes"] >= highest:
                self._peak = Sample(now_s, "time", self.current_step, at_peak)
        if now_s - self._window_start_s >= now_s * WINDOW_SHARE:
            self.close_window()

    def close_window(self) -> None:
        if self._peak:
            self.samples.append(self._peak)
        self._peak, self._window_start_s = None, self.elapsed_s

    def receive(self, line: bytes) -> Sample | None:
        """Take one message. If it asks for a sample, the program now waits for an answer."""
        message = json.loads(line)
        event = message["event"]
        if event == "output":
            self.outputs[self.current_step] = Output.model_validate(message["output"])
            return None
        if event not in ("ready", "phase", "step"):
            raise ValueError(event)
        glance, dearer = self._tree.inspect()
        self.note(glance)
        self.close_window()
        counters = _combined(message["counters"], glance | dearer)
        phase = phase_label(message.get("name", ""))
        sample = Sample(self.elapsed_s, event, self.current_step, counters, phase)
        self.samples.append(sample)
        self.ready = True
        self.steps_done += event == "step"
        return sample


def _combined(inside: dict[str, int], outside: dict[str, int]) -> dict[str, int]:
    counters = {name: value for name, value in (inside | outside).items() if name in COUNTERS}
    if {"anon_mapped_bytes", "heap_bytes"} <= counters.keys():
        counters["other_mapped_bytes"] = (
            counters["anon_mapped_bytes"]
            - counters["heap_bytes"]
            - counters["free_heap_bytes"]
            - inside.get("python_arena_bytes", 0)
        )
    return counters
