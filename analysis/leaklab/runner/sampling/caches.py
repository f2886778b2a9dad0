"""Follow the lengths of a run's bounded caches, and have the probe free those that still fill."""

from bisect import bisect_right
from collections.abc import Callable, Generator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from leaklab.store.inspection import FillingCache

Conversation = Generator[bytes, Any, Any]
"""It yields answers to the probe, and is sent the probe's next message."""

MOST_CACHES = 12
# Each cache is freed in as many parts as there are samples in the time, within these bounds.
LEAST_PARTS, MOST_PARTS = 12, 400
HELD_IN = (
    *("heap_bytes", "python_bytes", "other_mapped_bytes", "other_resident_bytes", "arrow_bytes"),
    *("anon_mapped_bytes", "anon_resident_bytes", "shared_bytes", "gpu_allocated_bytes"),
    *("descriptors", "file_mappings"),
)


class CacheLengths:
    def __init__(self) -> None:
        self._changes: dict[int, list[tuple[int, int, int]]] = {}
        """By the probe's index: each step at which it changed, its length and its tables' size."""

    def note(self, step: int, changed: Sequence[Sequence[int]]) -> None:
        """Record the lengths that have changed by this step."""
        for index, length, table_bytes in changed:
            self._changes.setdefault(index, [(-1, 0, 0)]).append((step, length, table_bytes))

    def filling(self, last_step: int) -> list[int]:
        """List the caches that never shrank and grew in the later half, the largest last."""
        found = [
            index
            for index, changes in self._changes.items()
            if changes[-1][0] > last_step / 2 and all(a[1] < b[1] for a, b in pairwise(changes))
        ]
        return sorted(found, key=lambda index: self._changes[index][-1][1])[-MOST_CACHES:]

    def release(
        self, steps: Sequence[int], samples: float, read: Callable[[Any], Mapping[str, int]]
    ) -> Conversation:
        """Take each cache back to its length at earlier `steps`. There is time for `samples`."""
        filling, caches = self.filling(steps[-1]), []
        parts = min(max(round(samples / len(filling)), LEAST_PARTS), MOST_PARTS)
        marks = _spread(steps, parts)
        for index in filling:
            changes = self._changes[index]
            states = [changes[bisect_right(changes, (step, 2**62)) - 1] for step in marks]
            counters_by_length: dict[int, dict[str, int]] = {}
            # The first answer has the names' search in it, and is not used.
            yield b"release %d %d\n" % (index, states[-1][1])
            for _, length, table_bytes in reversed(states):
                if length not in counters_by_length:
                    message = yield b"release %d %d\n" % (index, length)
                    counters_by_length[length] = counters = dict(read(message["counters"]))
                    if "heap_bytes" in counters:  # a table does not shrink as it grew
                        counters["heap_bytes"] += table_bytes - message["table_bytes"]
            lengths = tuple(length for _, length, _ in states)
            held = {
                name: tuple(
                    counters_by_length[n][name] - counters_by_length[lengths[0]][name]
                    for n in lengths
                )
                for name in HELD_IN
                if all(name in counters for counters in counters_by_length.values())
            }
            held = {name: sizes for name, sizes in held.items() if any(sizes)}
            described = (str(message["holder"]), int(message["bound"]))
            caches.append(FillingCache(*described, marks, lengths, held, states[-1][2]))
        return tuple(caches)


def _spread(steps: Sequence[int], parts: int) -> tuple[int, ...]:
    """Set-up, the first step, and evenly spaced ones up to the last."""
    wanted = (steps[-1] * part / parts for part in range(1, parts + 1))
    return tuple(sorted({*steps[:2], *(steps[bisect_right(steps, step) - 1] for step in wanted)}))
