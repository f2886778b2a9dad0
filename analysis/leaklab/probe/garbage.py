"""Collect garbage before a sample, and keep the account of what that hides."""

import gc
from typing import Callable, Dict

# A collector that would let this much pile up before it runs comes too late.
TOO_LATE_BYTES = 8 * 2**30


def _collections() -> int:
    return sum(generation["collections"] for generation in gc.get_stats())


class Collector:
    def __init__(self, live_bytes: Callable[[], int]) -> None:
        self.live_bytes = live_bytes
        self.collections = _collections()
        self.garbage_bytes = self.uncollected_bytes = 0

    def collect(self) -> None:
        """Collect garbage, and count what would have stayed if there were no samples."""
        # The collector runs when this count of new containers passes the threshold.
        containers, threshold = gc.get_count()[0], gc.get_threshold()[0]
        has_run = _collections() != self.collections
        before_bytes = self.live_bytes()
        # With no garbage, the difference is only Python's free lists.
        freed_bytes = max(before_bytes - self.live_bytes(), 0) if gc.collect() else 0
        self.collections = _collections()
        self.garbage_bytes += freed_bytes
        is_off = not (gc.isenabled() and threshold)
        too_late = freed_bytes * threshold > TOO_LATE_BYTES * max(containers, 1)
        if has_run or (freed_bytes and not (is_off or too_late)):
            self.uncollected_bytes = 0
        else:
            self.uncollected_bytes += freed_bytes

    def collect_our_own(self) -> None:
        """Collect the probe's garbage, which does not count as the program's."""
        before = _collections()
        gc.collect()
        self.collections += _collections() - before

    def read(self, ends_step: bool) -> Dict[str, int]:
        """Return the garbage of this step, and what would have piled up so far."""
        counters = {
            "garbage_bytes": self.garbage_bytes,
            "uncollected_bytes": self.uncollected_bytes,
        }
        if ends_step:
            self.garbage_bytes = 0
        return counters
