"""Decide when the probe takes a census, and follow the containers and references that it finds."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from leaklab.probe.objects.census import DRIFT_INTERVALS
from leaklab.runner.process.launch import Launch
from leaklab.runner.process.pace import Pacer
from leaklab.runner.sampling.caches import CacheLengths
from leaklab.runner.sampling.scanning import Scanner
from leaklab.store.inspection import Census, Drift, Holder
from leaklab.store.samples import Sample

# The counts are this share of the steps so far apart.
INTERVAL_SHARE = 1 / 8
# A run that grows gets a census from so many steps on, once it has had the time or has grown so.
FIRST_STEP, FIRST_S, FIRST_BYTES = 8, 0.3, 2**20
LEAST_GROWTH_BYTES = 256
# While no holder is found, another follows each time that the steps have grown by this factor.
AGAIN_FACTOR, MOST_CENSUSES = 4, 3
# A trial in a copy runs at most so many steps, and keeps at most so much.
TRIAL_STEPS, TRIAL_BYTES = 1024, 32 * 2**20
# A census takes about this long for each object, and may take half of the time budget.
SECONDS_PER_OBJECT, DEAR_S = 5e-6, 0.75
# It may take this long under any budget.
ALWAYS_S = 2.5
COPY_BYTES = 96 * 2**20
# Fewer entries than this may come at even intervals by chance.
LEAST_ENTRIES = 8
_BEST_FIRST = ("keeps", "expires", "trims", "untested")


class CensusOrder(NamedTuple):
    interval_steps: int
    spare_bytes: int
    trial_steps: int

    @property
    def most_steps(self) -> int:
        return DRIFT_INTERVALS * self.interval_steps


class Censuses:
    def __init__(
        self, launch: Launch, lengths: CacheLengths, pacer: Pacer, scanner: Scanner
    ) -> None:
        self._is_wanted = bool(launch.looks_inside and launch.pace and not launch.pace.every_step)
        self._steps, self._limits = launch.pace and launch.pace.steps, launch.limits
        self._most_s = launch.pace.time_budget_s / 2 if launch.pace else 0
        self._lengths, self._pacer, self._scanner = lengths, pacer, scanner
        self._taken_at: list[int] = []
        self._interval_steps = 0
        self._found: Any = None
        self._resident_bytes = 0
        self._holders: list[Any] = []

    def due(
        self, step_samples: Sequence[Sample], stepping_s: float, is_stopping: bool
    ) -> CensusOrder | None:
        """Return the census to take after the last sample, if it is time and there is room."""
        last = step_samples[-1]
        if not (self._is_wanted and self._is_time(step_samples, stepping_s, is_stopping)):
            return None
        cost_s = last.counters.get("python_blocks", 0) * SECONDS_PER_OBJECT
        if cost_s > max(self._most_s, ALWAYS_S):
            return None
        if self._taken_at and self._steps and cost_s > DEAR_S:  # one is enough for a set length
            return None
        if self._scanner.explains(step_samples):
            return None
        interval = max(1, int(last.step * INTERVAL_SHARE))
        rate = max(_growth_bytes(step_samples) / last.step * 2, 1)
        trial_steps = max(interval, min(TRIAL_STEPS, int(TRIAL_BYTES / rate)))
        spare_bytes = self._limits.memory - last.counters["tree_memory_bytes"]
        order = CensusOrder(interval, spare_bytes, trial_steps)
        has_steps = not self._steps or last.step + order.most_steps < self._steps
        has_room = self._pacer.has_room_for(order.most_steps + 2 * trial_steps, step_samples)
        if not (has_steps and has_room and spare_bytes > COPY_BYTES):
            return None
        self._taken_at.append(last.step)
        self._interval_steps = interval
        return order

    def _is_time(
        self, step_samples: Sequence[Sample], stepping_s: float, is_stopping: bool
    ) -> bool:
        step = step_samples[-1].step
        if step < (self._steps // 16 + 2 if self._steps else FIRST_STEP):
            return False
        if not self._taken_at and (is_stopping or self._steps or stepping_s > self._most_s / 4):
            return True
        if self._taken_at and (
            step < AGAIN_FACTOR * self._taken_at[-1] or self._holder(step_samples)
        ):
            return False
        growth_bytes = _growth_bytes(step_samples)
        is_worth_it = stepping_s >= FIRST_S or growth_bytes >= FIRST_BYTES or bool(self._steps)
        if self._taken_at and stepping_s > self._most_s:
            return False
        is_growing = growth_bytes >= LEAST_GROWTH_BYTES and not is_stopping
        return is_growing and is_worth_it and len(self._taken_at) < MOST_CENSUSES

    def note(self, found: Any) -> bool:
        """Take a census's findings, and tell whether there is anything to follow."""
        if found is None:
            return False
        falling = [drift for drift in found["drifts"] if drift["index"] is not None]
        earlier = self._found["drifts"] if self._found else []
        found["drifts"] += [drift for drift in earlier if drift["index"] is not None]
        self._found = found
        for one in (*found["holders"], *falling):
            self._lengths.follow(one["index"], is_bounded=bool(one.get("bound")))
        self._holders += [holder for holder in found["holders"] if not holder["bound"]]
        return bool(found["holders"] or falling)

    def note_pages(self, before: Sample, after: Sample) -> None:
        """Take the samples on each side of a census, which leaves freed pages in RAM."""
        was, now = (one.counters.get("anon_resident_bytes", 0) for one in (before, after))
        self._resident_bytes += max(now - was - max(after.live_bytes - before.live_bytes, 0), 0)

    def result(self, step_samples: Sequence[Sample]) -> Census | None:
        """Return what the censuses have found, with what has become of it since."""
        if self._found is None:
            return None
        drifts = tuple(
            Drift(d["object"], d["per_step"], d["of_class"], self._history(d, step_samples))
            for d in self._found["drifts"]
        )
        holder = self._holder(step_samples)
        return Census(self._interval_steps, holder, drifts, self._resident_bytes)

    def _history(self, one: Any, step_samples: Sequence[Sample]) -> tuple[tuple[int, int], ...]:
        return () if one["index"] is None else self._lengths.history(one["index"], step_samples)

    def _holder(self, step_samples: Sequence[Sample]) -> Holder | None:
        """Of those that still grow, the largest with the clearest answer."""
        found = []
        for one in self._holders:
            lengths = self._history(one, step_samples)
            paces = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(lengths)]
            pace = sum(paces) / len(paces) if paces else one["entries_per_step"]
            # What expires shrinks in each pause, and may still grow, as the steps get faster.
            is_trimmed = self._lengths.has_shrunk(one["index"]) and one["trimming"] != "expires"
            if is_trimmed or pace <= 0 or (paces and not any(paces[len(paces) // 2 :])):
                continue
            size = one["bytes_per_step"] / one["entries_per_step"] * pace
            is_uneven = one["is_keyed"] and not _gains_evenly(lengths, pace)
            found.append(Holder(one["name"], pace, size, is_uneven, one["trimming"], lengths))
        return min(
            found, key=lambda h: (_BEST_FIRST.index(h.trimming), -h.bytes_per_step), default=None
        )


def _gains_evenly(lengths: Sequence[tuple[int, int]], pace: float) -> bool:
    """Tell whether it gains a fixed number of entries at each step, or one at every nth step."""
    entries, steps = max(1, round(pace)), max(1, round(1 / pace))
    offsets = [length * steps - entries * step for step, length in lengths]
    if len(offsets) < 2 or (steps > 1 and lengths[-1][1] - lengths[0][1] < LEAST_ENTRIES):
        return pace % 1 == 0
    return max(offsets) - min(offsets) < steps


def _growth_bytes(step_samples: Sequence[Sample]) -> int:
    """Since half of the steps, or else what it has given back, which may hide as much."""
    half = next(s for s in reversed(step_samples) if s.step <= step_samples[-1].step / 2)
    return abs(step_samples[-1].live_bytes - half.live_bytes)
