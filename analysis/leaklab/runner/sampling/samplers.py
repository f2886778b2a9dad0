"""Decide when each kind of program is sampled, and what is said to it."""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from leaklab.probe.digests import digest, is_digested
from leaklab.runner.process.endings import Ending, exceeded_limit
from leaklab.runner.process.launch import Launch
from leaklab.runner.process.pace import Batch, Pace, Pacer
from leaklab.runner.sampling.recorder import Recorder
from leaklab.runner.sampling.scanning import Scanner
from leaklab.store.inspection import NearLimit
from leaklab.store.samples import OWN_PREFIX
from leaklab.verdict.model import Findings, RunSoFar

# What the probe reads from inside, and so what a program may report in its place.
_INSIDE = (
    *("heap_bytes", "free_heap_bytes", "python_bytes", "python_blocks", "python_arena_bytes"),
    *("returned_heap_bytes", "gpu_allocated_bytes", "gpu_reserved_bytes"),
)
Send = Callable[[bytes], None]
MAX_OWN_COUNTERS = 32
MAX_COUNTER = 2**53  # the most that a table or a chart holds exactly
MAX_LINE_BYTES = 2**16
_FLOAT = re.compile(r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)", re.ASCII)
# A program that holds the GIL while it prints would otherwise wait for us, and we for it.
HOLD_OUTPUT_S = 1.0
# An exec ends malloc's probe, and the next program may have another, or none.
ASK_AGAIN_S, GIVE_UP_S = 0.2, 1.0


class Sampler:
    """For a program that is not sampled, and ends by itself."""

    may_end_itself = True
    """Else it must wait to be told to stop."""

    def __init__(self, launch: Launch, recorder: Recorder, say: Send) -> None:
        self.stopped = self.distorted = self._over_limit = False
        self.has_released = False
        """Caches were emptied after the last step, so how the program ends says nothing."""
        self.ending: Ending | None = None
        self._recorder, self._say = recorder, say
        pace = launch.pace or Pace()
        self._every_step, self._limits = pace.every_step, launch.limits
        self._pacer = Pacer(pace, launch.limits, may_end_itself=self.may_end_itself)
        self._scanner = Scanner(launch, recorder.tree)
        self._counting_s = self._inspected_s = 0.0
        self._released_s = self._deadline_s = 0.0
        self._due = 1
        self._batches: list[tuple[int, int, float]] = []
        """The step before each batch, its last step, and the time that it took."""

    def on_message(self, line: bytes) -> None:
        """Handle a line. One that is no message raises ValueError, KeyError or TypeError."""
        message = json.loads(line)
        if message["event"] == "refused":
            self.ending = "refused", str(message["reason"])
        elif message["event"] == "failed":
            self.ending = "raised", str(message["reason"])
            self._recorder.steps_done = max(self._recorder.steps_done, message["number"] - 1)
        else:
            self._on_event(message)

    def _on_event(self, message: Any) -> None:
        raise ValueError(message["event"])

    def on_output(self, chunk: bytes) -> None:
        """Handle a piece of the program's output, which for most programs means nothing."""

    def on_time(self) -> float:
        """Do what is due, and return the seconds until more is."""
        return math.inf

    def close(self) -> None:
        """End what it has started."""

    def findings(self) -> Findings:
        """Return what has been found inside the program so far."""
        return Findings(self._scanner.scans, self._scanner.why_not)

    @property
    def stepping_s(self) -> float:
        """Return the time since set-up, without that of scans and censuses."""
        first, last = self._recorder.step_samples[0], self._recorder.step_samples[-1]
        return max(last.time_s - first.time_s - self._inspected_s, 0)

    @property
    def step_time_s(self) -> float | None:
        """Return the mean time of a step after the first quarter, without that of sampling."""
        warm = [batch for batch in self._batches if batch[1] > self._batches[-1][1] / 4]
        steps = sum(last - first for first, last, _ in warm)
        return float(f"{sum(batch[2] for batch in warm) / steps:.4g}") if steps else None

    @property
    def fills_a_cache(self) -> bool:
        return False

    @property
    def near_limit(self) -> NearLimit | None:
        return self._pacer.near_limit

    @property
    def holds_output(self) -> bool:
        return False

    @property
    def steps_under_way(self) -> tuple[int, int]:
        """Return the first and last step that the program may be in. Set-up is step 0."""
        step = self._recorder.steps_done if self._over_limit else self._recorder.current_step
        return step, step

    def _time_batch(self, began_s: float) -> None:
        """Note how long the steps took that came before a sample that began at `began_s`."""
        if len(step_samples := self._recorder.step_samples) > 1:
            first, last = (sample.step for sample in step_samples[-2:])
            self._batches.append((first, last, began_s - self._released_s))

    def _plan(self, began_s: float) -> Batch | None:
        """After a sample that began at `began_s`."""
        recorder = self._recorder
        batch = None
        if recorder.step_samples:
            if ending := exceeded_limit(self._limits, recorder.step_samples[-1].counters):
                self.ending, self._over_limit = ending, True
                return None
            batch = self._next_batch(began_s - self._released_s, time.monotonic() - began_s)
        self._released_s = time.monotonic()
        self.stopped = batch is None
        if batch:
            self._due = recorder.steps_done + batch.steps
            self._deadline_s = self._released_s + batch.within_s
        return batch

    def _next_batch(self, work_s: float, cost_s: float) -> Batch | None:
        """A run ends with a recent scan, whose findings may still keep it going."""
        step_samples, scanner = self._recorder.step_samples, self._scanner
        self._inspected_s = scanner.spent_s + self._counting_s
        if scanner.is_due(step_samples, self.stepping_s):
            scanner.scan(step_samples[-1])
        so_far = RunSoFar(step_samples, self.stepping_s, False, self.fills_a_cache, self.findings)
        batch = self._pacer.next_batch(so_far, work_s, cost_s)
        if batch is None and scanner.scan_at_the_end(step_samples):
            return self._pacer.next_batch(so_far, work_s, cost_s)
        return batch

    def _is_due(self) -> bool:
        return self._recorder.steps_done >= self._due or time.monotonic() > self._deadline_s


class ProtocolSampler(Sampler):
    """For a program that reports each step in a line, and waits for the answer."""

    def on_message(self, line: bytes) -> None:
        event, *tokens = line.decode().split()
        if event == "output":
            self._on_step_output(tokens)
        else:
            self._on_progress(event, tokens)
        self._say(b"stop\n" if self.stopped else b"go\n")

    def _on_step_output(self, tokens: list[str]) -> None:
        step = self._recorder.current_step
        if step and is_digested(step):
            if step in self._recorder.outputs:
                raise ValueError("a second output")
            values = [float(word) if _FLOAT.fullmatch(word) else word for word in tokens]
            self._recorder.outputs[step] = digest(values)

    def _on_progress(self, event: str, tokens: list[str]) -> None:
        began_s, recorder = time.monotonic(), self._recorder
        if event not in ("ready", "phase", "step") or (event == "ready" and recorder.ready):
            raise ValueError(event)
        inside = _own_counters(word for word in tokens if "=" in word)
        if event == "phase":
            if self._every_step and recorder.ready:
                recorder.sample("phase", inside, " ".join(w for w in tokens if "=" not in w))
        elif not recorder.ready:  # with no `ready`, the first step counts as set-up
            recorder.sample("ready", inside)
            self._plan(began_s)
        else:
            recorder.steps_done += 1
            if self._is_due():
                recorder.sample("step", inside)
                self._time_batch(began_s)
                self._plan(began_s)


def _own_counters(tokens: Iterable[str]) -> dict[str, int]:
    counters: dict[str, int] = {}
    for name, value in (word.split("=") for word in tokens):
        if not (name.isascii() and name.isidentifier()) or len(counters) >= MAX_OWN_COUNTERS:
            raise ValueError(name)
        if abs(int(value)) > MAX_COUNTER:
            raise ValueError(value)
        counters[name if name in _INSIDE else OWN_PREFIX + name] = int(value)
    return counters


class UnchangedSampler(Sampler):
    """For a program that knows nothing of us: its steps are lines of its output, or ticks."""

    def __init__(self, launch: Launch, recorder: Recorder, say: Send) -> None:
        super().__init__(launch, recorder, say)
        sampling = launch.reproduction.sampling
        assert sampling is not None
        self._pattern = re.compile(sampling.match) if sampling.match else None
        self._tick_s = sampling.every
        self._probe = "python" if launch.reproduction.is_probed else launch.probe
        self._can_ask = self._probe in (None, "malloc")
        self._ask_again_s = 0.0
        self._asked_s: float | None = None
        self._started_s = time.monotonic()
        self._partial = b""
        self._matches = 0

    @property
    def holds_output(self) -> bool:
        """Tell whether to leave the output unread, so the program cannot outrun a sample.

        Node cannot answer while it waits to write.
        """
        if self._probe == "node":
            return False
        return self._asked_s is not None and time.monotonic() < self._asked_s + HOLD_OUTPUT_S

    def _on_event(self, message: Any) -> None:
        if message["event"] == "ready":
            self._can_ask, self._started_s = True, time.monotonic()
        elif self._asked_s is not None:
            self._take(message["counters"])
        if self._probe == "python":
            self._say(b"go\n")

    def on_output(self, chunk: bytes) -> None:
        if self._pattern is None or self.stopped:
            return
        *lines, partial = (self._partial + chunk).replace(b"\r", b"\n").split(b"\n")
        self._partial = partial[:MAX_LINE_BYTES]
        found = sum(
            bool(line and self._pattern.search(line.decode(errors="replace"))) for line in lines
        )
        if found:
            self._matches += found
            # All before the first match is set-up.
            self._recorder.steps_done = self._matches - 1
            if self._is_due():
                self._ask()

    def on_time(self) -> float:
        if self._tick_s is None or self.stopped or not self._can_ask or self._asked_s:
            return self._ask_again()
        wait_s = self._started_s + (self._due if self._recorder.ready else 0) * self._tick_s
        if wait_s > time.monotonic():
            return wait_s - time.monotonic()
        self._ask()
        return 0

    def _ask(self) -> None:
        if self._asked_s is None:
            self._asked_s = time.monotonic()
            self._ask_again_s = self._asked_s + ASK_AGAIN_S
            if self._probe:
                self._say(b"?")
            else:
                self._take({})

    def _ask_again(self) -> float:
        now_s = time.monotonic()
        if self._probe != "malloc" or self._asked_s is None:
            return math.inf
        if now_s > self._asked_s + GIVE_UP_S:
            self._probe = None
            self._take({})
            return 0
        if now_s >= self._ask_again_s:
            self._ask_again_s = now_s + ASK_AGAIN_S
            self._say(b"?")
        return self._ask_again_s - now_s

    def _take(self, inside: Mapping[str, int]) -> None:
        recorder, began_s = self._recorder, self._asked_s or 0
        self._asked_s = None
        if self._tick_s and recorder.ready:
            ticks = round((time.monotonic() - self._started_s) / self._tick_s)
            recorder.steps_done = max(ticks, recorder.steps_done + 1)
        sample = recorder.sample("step" if recorder.ready else "ready", inside)
        if recorder.step_samples and recorder.step_samples[-1] is sample:
            self._time_batch(began_s)
            self._plan(began_s)
        else:
            self._due = recorder.steps_done + 1
