"""Look inside the process when the supervisor asks: take a census, and test what it finds."""

import gc
from time import monotonic
from typing import Any, Callable, Dict

from ..counters import InsideCounters, clear_caches
from ..threads import EndingThreads
from .caches import Caches, Followed, References
from .census import CensusTaker
from .copies import Copy
from .trimming import TrimmingTest

COPY_WITHIN_S = 10


class Inspection:
    def __init__(
        self,
        counters: InsideCounters,
        threads: EndingThreads,
        tell: Callable[[Any], None],
        follows: bool,
    ) -> None:
        self._counters, self._threads, self._tell = counters, threads, tell
        self.caches = Caches(follows)

    def count(
        self,
        step: Any,
        has_ended: Callable[[], bool],
        steps: int,
        spare_bytes: int,
        trial_steps: int,
    ) -> Any:
        """Yield the batches of a census and of its trials. Then tell the findings, or None."""
        self._settle()
        before, interval_s = self._counters.weigh(), 0.0
        census = CensusTaker(
            step, self.caches.tables(), self._settle, self._counters.weigh, spare_bytes
        )
        counting = census.take(steps)
        try:
            while True:
                batch = next(counting)
                began_s = monotonic()
                yield batch
                interval_s = max(interval_s, monotonic() - began_s)
        except StopIteration as end:
            is_whole = end.value and not has_ended()
        if is_whole and census.candidates:
            test = TrimmingTest(
                census.candidates,
                (steps, trial_steps),
                interval_s,
                spare_bytes,
                self._live_bytes,
                has_ended,
            )
            yield from test.run()
            del test
        self._tell(self._follow(census) if is_whole else None)
        gained = census.gained
        del census, counting
        self._settle()
        left = (
            now - was - by_steps
            for now, was, by_steps in zip(self._counters.weigh(), before, gained)
        )
        self._counters.leave_out(*left)

    def _follow(self, census: CensusTaker) -> Dict[str, Any]:
        holders = [
            {
                "index": self.caches.follow(Followed(one.container, one.bound, one.name)),
                "is_keyed": isinstance(one.container, (dict, set)),
                **{key: value for key, value in vars(one).items() if key not in _NOT_SENT},
            }
            for one in census.candidates
            if one.is_growing
        ]
        drifts = [
            {
                "index": self.caches.follow(References(thing, 0, name)) if rate < 0 else None,
                "object": name,
                "per_step": rate,
                "of_class": issubclass(type(thing), type),
            }
            for thing, name, rate in census.drifting
        ]
        return {"holders": holders, "drifts": drifts}

    def release_in_a_copy(self, cache: Followed, length: int) -> Dict[str, Any]:
        """Return the counters without a container's newest entries, which the program keeps."""
        cache.wanted = length
        copy = Copy()
        if copy.is_inside:
            for one in self.caches.found:
                if isinstance(one, Followed):
                    one.release(one.wanted, None)
            copy.answer(dict(cache.describe(), counters=self._counters.read()))
        return dict(copy.wait(COPY_WITHIN_S) or dict(cache.describe(), counters={}), in_a_copy=True)

    def _settle(self) -> None:
        self._threads.wait()
        self._counters.collector.collect_our_own()
        clear_caches()

    def _live_bytes(self) -> int:
        gc.collect()
        return self._counters.live_bytes()


_NOT_SENT = ("container", "owners")
