"""Choose the suspects of a suite, which are the tests that grow each time that they run again.

It reads the counters that the judge would, in one process for all tests, and gives no verdict.
"""

import faulthandler
import gc
import json
import os
import re
import time
import urllib.parse
from array import array
from pathlib import Path
from typing import Any, NoReturn

import pytest

from leaklab.counters import JUDGED_FOR_GROWTH
from leaklab.plugin import MARKER
from leaklab.plugin.repeating import LoopPlugin, names_of
from leaklab.plugin.rerunning import NotPassed, Rerun, tear_down
from leaklab.probe.counters import InsideCounters
from leaklab.probe.threads import EndingThreads
from leaklab.runner.counters.proc import ProcessTree
from leaklab.runner.sampling.recorder import combine_counters

# After one run as warm-up, a suspect grows in each of these numbers of runs. A slow test has only
# the first two.
ROUNDS, LEAST_ROUNDS, ROUNDS_WITHIN_S = (1, 1, 2, 4, 8, 16), 2, 0.2
# Further rounds only weed out, which is not worth its time once a leak is in so many tests.
MANY_SUSPECTS = 30
HANGS_FACTOR, HANGS_AFTER_S = 5, 5
SMALLEST_OBJECT_BYTES = 16


class FirstPass(LoopPlugin):
    """Writes a line of JSON before each test, and another after it."""

    def __init__(self, plan: dict[str, Any]) -> None:
        super().__init__(plan)
        self._inside, self._threads = InsideCounters(), EndingThreads(os.getpid())
        self._tree = ProcessTree(os.getpid(), os.getpid(), None, None)
        self._suspects = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> NoReturn:
        """Run each test again a few times, and write down what grew."""
        self._silence_reporters(session.config)
        usual_s: dict[str, float] = self._plan["tests"]
        items = [item for item in session.items if item.nodeid in usual_s]
        # Any test may have to set up the fixtures that the slowest did.
        patience_s = HANGS_AFTER_S + 2 * max(usual_s.values())
        with Path(self._plan["output"]).open("a", buffering=1) as output:
            for item, following in zip(items, [*items[1:], None], strict=False):
                test = {"test": item.nodeid, "file": str(item.path), "names": names_of(item)}
                print(json.dumps(test), file=output)
                limit_s = patience_s + HANGS_FACTOR * usual_s[item.nodeid]
                faulthandler.dump_traceback_later(limit_s, exit=True, file=2)
                print(json.dumps(test | self._look_at(item)), file=output)
                tear_down(item, following)
        os._exit(0)

    def _look_at(self, item: pytest.Item) -> dict[str, Any]:
        if item.get_closest_marker(MARKER):
            return {"outcome": "marked"}
        run, pid = Rerun(item), os.getpid()
        # What is frozen costs no time in the collections that follow.
        gc.collect()
        gc.freeze()
        try:
            run()
            growth = self._growth(run)
        except NotPassed as error:
            return {"outcome": "fails", "reason": str(error)}
        finally:
            if os.getpid() != pid:
                os._exit(0)  # a forked child that fell out of the test
        self._suspects += bool(growth)
        return {"outcome": "suspect" if growth else "unsuspected", "growth": growth}

    def _growth(self, run: Rerun) -> dict[str, float]:
        """Return the growth per run of each counter that has grown in every round."""
        end_s = time.monotonic() + (ROUNDS_WITHIN_S if self._suspects < MANY_SUSPECTS else 0)
        growth = dict.fromkeys(JUDGED_FOR_GROWTH, 0.0)
        # Made beforehand, so that a reading does not add to the next.
        before, after = (array("q", [0] * len(JUDGED_FOR_GROWTH)) for _ in range(2))
        for number, runs in enumerate(ROUNDS):
            if (number >= LEAST_ROUNDS and time.monotonic() > end_s) or not growth:
                break
            self._read(before, is_suspect=number > 0)
            for _ in range(runs):
                run()
            self._read(after, is_suspect=number > 0)
            growth = {
                name: rate
                for name, was, now in zip(JUDGED_FOR_GROWTH, before, after, strict=True)
                if name in growth
                and (rate := (now - was) / runs)
                >= (SMALLEST_OBJECT_BYTES if "bytes" in name else 1)
            }
        return growth

    def _read(self, values: "array[int]", *, is_suspect: bool) -> None:
        if is_suspect:  # bounded caches, which each new boundary, port or name goes into
            re.purge()
            urllib.parse.urlsplit.cache_clear()  # type: ignore[attr-defined]
        self._threads.wait()
        inside = self._inside.read()
        poll, expensive = self._tree.inspect(with_pss=False)
        counters = combine_counters(inside, poll | expensive)
        for at, name in enumerate(JUDGED_FOR_GROWTH):
            values[at] = counters.get(name, 0)
