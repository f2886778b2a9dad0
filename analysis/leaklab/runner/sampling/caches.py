"""Follow the lengths of a run's containers, and weigh the entries of those that have a bound."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Generator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from leaklab.store.inspection import FillingCache
from leaklab.store.samples import Sample

Conversation = Generator[bytes, Any, Any]
"""It yields answers to the probe, and is sent the probe's next message."""

MOST_CACHES = 12
# Each cache is freed in as many parts as there are samples in the time, within these bounds.
LEAST_PARTS, MOST_PARTS = 24, 400
HISTORY_PARTS = 64
HELD_IN = (
    *("heap_bytes", "python_bytes", "other_mapped_bytes", "other_resident_bytes", "arrow_bytes"),
    *("anon_mapped_bytes", "anon_resident_bytes", "shared_bytes", "gpu_allocated_bytes"),
    *("descriptors", "file_mappings"),
)


class _State(NamedTuple):
    step: int
    length: int
    table_bytes: int


class CacheLengths:
    def __init__(self) -> None:
        self._changes: dict[int, list[_State]] = {}
        """By the probe's index: each step at which it changed."""
        self._is_bounded: dict[int, bool] = {}
        """For those that a census has found. All others declare their bound."""
        self._shrunk: set[int] = set()

    def follow(self, index: int, *, is_bounded: bool) -> None:
        """Note that a census has found this one, so that its earlier lengths are not known."""
        self._is_bounded[index] = is_bounded

    def note(self, step: int, changed: Sequence[Sequence[int]]) -> None:
        """Record the lengths that have changed by this step."""
        for index, length, table_bytes in changed:
            changes = self._changes.setdefault(index, [_State(-1, 0, 0)])
            if length < changes[-1].length:
                self._shrunk.add(index)
            changes.append(_State(step, length, table_bytes))

    def has_shrunk(self, index: int) -> bool:
        """Tell whether a container was ever shorter than at an earlier sample."""
        return index in self._shrunk

    def history(self, index: int, step_samples: Sequence[Sample]) -> tuple[tuple[int, int], ...]:
        """Return some of the steps since a census found it, each with its length."""
        if index not in self._changes:
            return ()
        marks = _spread(step_samples, self._changes[index][1].step, HISTORY_PARTS)
        return tuple((step, self._at(index, step).length) for step in marks)

    def _at(self, index: int, step: int) -> _State:
        changes = self._changes[index]
        return changes[bisect_right(changes, step, key=lambda state: state.step) - 1]

    def filling(self, last_step: int) -> list[int]:
        """List the bounded ones whose length still changed late in the run, the largest last."""
        found = [
            index
            for index, changes in self._changes.items()
            if changes[-1].step > last_step / 2
            and self._is_bounded.get(index, index not in self._shrunk)
        ]
        return sorted(found, key=lambda index: self._changes[index][-1].length)[-MOST_CACHES:]

    def release(
        self,
        step_samples: Sequence[Sample],
        samples: float,
        read: Callable[[Any], Mapping[str, int]],
    ) -> Conversation:
        """Find what each held at earlier steps. There is time for so many `samples`."""
        filling, caches = self.filling(step_samples[-1].step), []
        parts = min(max(round(samples / len(filling)), LEAST_PARTS), MOST_PARTS)
        found_at = [self._changes[index][1].step for index in filling if index in self._is_bounded]
        marks = _spread(step_samples, max(found_at, default=0), parts)
        for index in filling:
            states = [self._at(index, step) for step in marks]
            # This answer has the names' search in it, so its counters are not used.
            first = yield b"release %d %d\n" % (index, states[-1].length)
            if index in self._shrunk:
                levels = self._by_its_fall(index, states, step_samples)
            else:
                levels = yield from _by_freeing(index, states, read)
            held = {
                name: tuple(level[name] - levels[0][name] for level in levels)
                for name in HELD_IN
                if all(name in level for level in levels)
            }
            held = {name: sizes for name, sizes in held.items() if any(sizes)}
            described = (str(first["holder"]), int(first["bound"]))
            lengths = tuple(state.length for state in states)
            table_bytes = max(state.table_bytes for state in states)
            caches.append(FillingCache(*described, marks, lengths, held, table_bytes))
        return tuple(caches)

    def _by_its_fall(
        self, index: int, states: Sequence[_State], step_samples: Sequence[Sample]
    ) -> list[dict[str, int]]:
        """One that the program has emptied has shown by itself what an entry holds."""
        known = [(sample, self._at(index, sample.step)) for sample in step_samples]
        (before, full), (after, empty) = min(
            pairwise(known), key=lambda pair: pair[1][1].length - pair[0][1].length
        )
        names = before.counters.keys() & after.counters.keys()
        freed = {name: before.counters[name] - after.counters[name] for name in names}
        if "heap_bytes" in freed:
            freed["heap_bytes"] -= full.table_bytes - empty.table_bytes
        return [
            {
                name: round(size * state.length / (full.length - empty.length))
                + state.table_bytes * (name == "heap_bytes")
                for name, size in freed.items()
            }
            for state in states
        ]


def _by_freeing(
    index: int, states: Sequence[_State], read: Callable[[Any], Mapping[str, int]]
) -> Conversation:
    """Take it back to each earlier length, and return the counters at each."""
    messages: dict[int, tuple[Mapping[str, int], int]] = {}
    for length in sorted({state.length for state in states}, reverse=True):
        message = yield b"release %d %d\n" % (index, length)
        # /proc tells of the process itself, and nothing of its copy.
        counters = message["counters"] if message.get("in_a_copy") else read(message["counters"])
        messages[length] = counters, message["table_bytes"]
    levels = [dict(messages[state.length][0]) for state in states]
    for level, state in zip(levels, states, strict=True):
        if "heap_bytes" in level:  # a table does not shrink as it grew
            level["heap_bytes"] += state.table_bytes - messages[state.length][1]
    return levels


def _spread(step_samples: Sequence[Sample], first: int, parts: int) -> tuple[int, ...]:
    """The first two sampled steps from `first` on, and evenly spaced ones up to the last."""
    steps = [sample.step for sample in step_samples]
    steps = steps[bisect_left(steps, first) :]
    wanted = (first + (steps[-1] - first) * part / parts for part in range(1, parts + 1))
    spaced = (steps[max(bisect_right(steps, step) - 1, 0)] for step in wanted) if steps else ()
    return tuple(sorted({*steps[:2], *spaced}))
