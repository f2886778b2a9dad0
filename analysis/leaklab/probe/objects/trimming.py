"""Test whether the program would ever trim a growing container, without reading its code.

Each trial runs in a copy of the process. It changes one thing, such as the container's length or
the time, runs some steps, and sees whether the container still grows.
"""

import builtins
import datetime
import sys
import threading
import time
import types
import weakref
from collections import deque
from contextlib import suppress
from typing import Any, Callable, Dict, Iterator, List, Optional, Set, Tuple

from .containers import newest, pad, shorten
from .copies import Copy, advance_clocks
from .walk import address, length, referents, referents_of_all

# Over twice the steps after which growth counts as a leak anyway.
PADDED_LENGTH = 2**18
# A trial takes up to this much processor time, to meet trimming that comes only now and then.
TRIAL_S = 0.4
# After this long, no further trial is started that would only refine the answer.
REFINING_S = 2.0
YEAR_S, HUGE = 365 * 86400, 2**40
MOST_NEARBY = 5000

Trial = Callable[[], Iterator[int]]
"""Runs in the copy, and yields each number of steps that is to be run."""


class Candidate:
    """A growing container, and what is known of it."""

    def __init__(
        self, container: Any, name: str, entries_per_step: float, owners: List[Any]
    ) -> None:
        self.container, self.name, self.owners = container, name, owners
        self.entries_per_step, self.bytes_per_step = entries_per_step, 0.0
        self.trimming, self.bound = "untested", 0
        self.is_growing = False


class TrimmingTest:
    def __init__(
        self,
        candidates: List[Candidate],
        steps: Tuple[int, int],
        interval_s: float,
        spare_bytes: int,
        live_bytes: Callable[[], int],
        has_ended: Callable[[], bool],
    ) -> None:
        """`steps` are those in which each candidate has grown, and the most of one trial."""
        self._all, self._live_bytes = candidates, live_bytes
        self._steps, self._most_steps = steps
        self._has_ended, self._spare_bytes = has_ended, spare_bytes
        self._patience_s = 1 + 6 * TRIAL_S + 3 * interval_s
        self._deadline_s = time.monotonic() + REFINING_S
        self._lengths: List[int] = []
        self._references: List[int] = []
        self._weights: List[float] = []
        self._is_moved = False

    def run(self) -> Any:
        """Yield the batches that a copy is to run, and fill in each candidate's answer."""
        control = yield from self._try(self._weigh)
        if not (control and control["finished"]):
            return
        self._steps = control["needed"]
        growing = [one for one, gain in zip(self._all, control["gains"]) if gain > 0]
        for one, entry_bytes in zip(self._all, control["weights"]):
            one.bytes_per_step = max(one.bytes_per_step, entry_bytes * one.entries_per_step)
        for one in growing:
            one.is_growing = True
            if one.trimming == "untested":
                yield from self._by_length(one, growing)
        for trimming, trial in (("expires", self._later), ("trims", self._with_large_counts)):
            if any(one.trimming == "keeps" for one in growing):
                found = yield from self._try(trial)
                for one in self._stopped(found, must_shrink=trimming == "trims"):
                    one.trimming = trimming if one.trimming == "keeps" else one.trimming
        for one in growing:
            if one.trimming == "keeps" and _goes_by_itself(one.container):
                one.trimming = "untested"

    def _by_length(self, one: Candidate, growing: List[Candidate]) -> Any:
        found = yield from self._try(lambda: self._padded(one, PADDED_LENGTH, self._most_steps))
        if found and found["steps"] and not (found["finished"] or one in self._stopped(found)):
            # The program may have run out of work, which is no answer to the padding.
            plain = yield from self._try(lambda: iter([2 * found["steps"]]))
            if plain and not plain["finished"]:
                found["finished"], self._most_steps = True, found["steps"]
        if one in self._stopped(found):
            one.bound = yield from self._bisect(one, found["steps"])
        elif found and found["finished"]:
            found = yield from self._try(lambda: self._at_likely_bounds(one))
            if one not in self._stopped(found):
                one.trimming = "keeps"
                return
            one.bound = found["lengths"][self._all.index(one)] + 1
        else:
            return
        # Entries that have only gone elsewhere are still held. A cache may have several tables.
        for other in (other for other in self._stopped(found) if other in growing):
            other.trimming = "untested" if found["moved"] else "trims"
            share = other.entries_per_step / one.entries_per_step
            other.bound = 0 if found["moved"] else round(one.bound * share)

    def _bisect(self, one: Candidate, steps: int) -> Any:
        """Return the most entries that it keeps, or a greater number if time runs out."""
        low, high = length(one.container), PADDED_LENGTH
        few = max(1, round(1 / one.entries_per_step))
        if one in self._stopped((yield from self._try(lambda: self._padded(one, high, few)))):
            steps = few
        while high - low > 1 and time.monotonic() < self._deadline_s:
            middle = max(int((low * high) ** 0.5), low + 1)
            found = yield from self._try(lambda m=middle: self._padded(one, m, steps))  # type: ignore[misc]
            low, high = (low, middle) if one in self._stopped(found) else (middle, high)
        return high + round(one.entries_per_step * steps) * (steps > few)

    def _stopped(
        self, found: Optional[Dict[str, Any]], must_shrink: bool = False
    ) -> List[Candidate]:
        """After an exception, only a container that shrank tells anything."""
        most = 0 if found and found["finished"] and not must_shrink else -1
        return [
            one for one, gain in zip(self._all, found["gains"] if found else ()) if gain <= most
        ]

    def _try(self, trial: Trial) -> Any:
        steps = 0

        def outcome(finished: bool = False) -> Dict[str, Any]:
            found = {"gains": self._gains(), "lengths": self._lengths, "weights": self._weights}
            return dict(
                found, finished=finished, steps=steps, moved=self._is_moved, needed=self._steps
            )

        copy = Copy(outcome, self._spare_bytes // 2)
        if not copy.is_inside:
            return copy.wait(self._patience_s)
        self._mark()
        try:
            for count in trial():
                yield count, float("inf"), False
                if self._has_ended():
                    copy.answer(outcome())
                steps += count
        except Exception:
            copy.answer(None)
        copy.answer(outcome(finished=True))

    def _mark(self) -> None:
        self._lengths = [length(one.container) for one in self._all]
        self._references = [sys.getrefcount(one.container) for one in self._all]

    def _gains(self) -> List[int]:
        """One that has lost a reference was replaced by another, and counts as emptied."""
        return [
            (sys.getrefcount(one.container) >= references) * length(one.container) - before
            for one, before, references in zip(self._all, self._lengths, self._references)
        ]

    def _weigh(self) -> Iterator[int]:
        """Change nothing, find the steps in which each gains, and see what its new entries hold."""
        done, end_s = self._steps, time.process_time() + TRIAL_S
        yield done
        while 0 in self._gains() and 2 * done <= self._most_steps and time.process_time() < end_s:
            waiting = self._gains().count(0)
            yield done
            done *= 2
            self._steps = self._steps if self._gains().count(0) == waiting else 2 * done
        gains = self._gains()
        for at, (one, gain) in enumerate(zip(self._all, gains)):
            before_bytes = self._live_bytes()
            shorten(one.container, length(one.container) - max(gain, 0))
            self._lengths[at] -= max(gain, 0)
            self._weights.append((before_bytes - self._live_bytes()) / max(gain, 1))

    def _padded(self, one: Candidate, wanted: int, most_steps: int) -> Iterator[int]:
        value = pad(one.container, wanted)
        self._mark()
        references, last = sys.getrefcount(value), address(newest(one.container, 1)[0])
        at, end_s = self._all.index(one), time.process_time() + TRIAL_S
        done, steps = 0, min(self._steps, most_steps)
        while steps > 0:
            began_s = time.process_time()
            yield steps
            done, now_s = done + steps, time.process_time()
            if self._gains()[at] <= 0:
                break
            steps = min(
                done, most_steps - done, int((end_s - now_s) / max(now_s - began_s, 1e-6) * steps)
            )
        if length(one.container) < wanted / 2 and not isinstance(one.container, (set, bytearray)):
            self._is_moved = sys.getrefcount(value) >= references > wanted / 2 > 0 and (
                references < 2**30  # else it is immortal, and has no count
            )
        elif length(one.container) == wanted and isinstance(one.container, (list, deque)):
            self._is_moved = address(one.container[-1]) == last and references < 2**30

    def _at_likely_bounds(self, one: Candidate) -> Iterator[int]:
        at, end_s = self._all.index(one), time.process_time() + TRIAL_S
        steps = self._steps if one.entries_per_step < 1 else 3
        wanted_lengths = sorted(
            n for n in _likely_bounds(one.owners) if length(one.container) < n < PADDED_LENGTH
        )
        for wanted in wanted_lengths[: self._most_steps // steps]:
            if wanted > length(one.container) and time.process_time() < end_s:
                pad(one.container, wanted - 1)
                self._mark()
                yield steps
                if self._gains()[at] < 0:
                    return
        self._lengths = [-1] * len(self._all)  # so that none counts as stopped

    def _later(self) -> Iterator[int]:
        advance_clocks(YEAR_S)
        yield self._steps

    def _with_large_counts(self) -> Iterator[int]:
        """A cache may go by a size that it counts itself, which padding does not change."""
        before = {(address(table), key): value for table, key, value in self._counts()}
        yield self._steps
        _enlarge(self._counts(), before)
        self._mark()
        yield self._steps

    def _counts(self) -> List[Tuple[Any, Any, int]]:
        """A trial must not keep these: a container that loses a reference counts as replaced."""
        return _integers([owner for one in self._all for owner in one.owners])


def _enlarge(counts: List[Tuple[Any, Any, int]], before: Dict[Tuple[int, Any], int]) -> None:
    """Make those huge that have risen."""
    for table, key, value in counts:
        if value > before.get((address(table), key), value):
            if key is None:
                table.cell_contents = value + HUGE
            else:
                table[key] = value + HUGE


def _likely_bounds(owners: List[Any]) -> Set[int]:
    """Padding jumps over a bound that is tested for with `==`. Find the ints that it may be."""
    seen: Dict[int, Any] = {}
    pending = deque(owners)
    while pending and len(seen) < MOST_NEARBY:
        thing = pending.popleft()
        if address(thing) not in seen and _is_nearby(thing, owners):
            seen[address(thing)] = thing
            pending += thing.co_consts if type(thing) is types.CodeType else referents(thing)[:200]
    found = {thing for thing in seen.values() if type(thing) is int}
    return found | {2**power for power in range(18)} | {10**power for power in range(6)}


def _is_nearby(thing: Any, owners: List[Any]) -> bool:
    """Other modules, and the built-in names, lead to everything."""
    is_a_module = issubclass(type(thing), types.ModuleType) or thing is vars(builtins)
    return not is_a_module or any(thing is owner for owner in owners)


def _integers(owners: List[Any]) -> List[Tuple[Any, Any, int]]:
    """List the ints beside a container: in its owners' attributes, items and closures."""
    tables: List[Any] = []
    for owner in owners:
        tables += [owner, getattr(owner, "__dict__", None)]
        tables += (owner.__closure__ or ()) if type(owner) is types.FunctionType else ()
    tables += [v for table in tables if type(table) is dict for v in table.values()]
    found: List[Any] = []
    for table in tables:
        if type(table) is dict or (type(table) is list and len(table) <= 4):
            items = table.items() if type(table) is dict else enumerate(table)
            found += [(table, key, value) for key, value in items if key is not None]
        elif type(table).__name__ == "cell":
            with suppress(ValueError):
                found.append((table, None, table.cell_contents))
    return [entry for entry in found if type(entry[2]) is int]


def _goes_by_itself(container: Any) -> bool:
    """Tell whether its entries may be removed in a way that no trial brings about.

    Weak references go with their objects. A copy cannot set datetime's clock, and has no thread
    that could sweep out old entries.
    """
    things = newest(container, 1)
    if isinstance(container, dict):
        things += [dict.__getitem__(container, key) for key in things]
    if any(issubclass(type(thing), weakref.ref) for thing in things):
        return True
    for _ in range(2):
        things += referents_of_all([t for t in things[:100] if not issubclass(type(t), type)])
    clocks = (time.time(), time.monotonic()) if threading.active_count() > 1 else ()
    return any(
        issubclass(type(thing), datetime.datetime)
        or (type(thing) in (int, float) and any(now - 60 < thing < now + 86400 for now in clocks))
        for thing in things
    )
