"""The first pass over a suite, in one process: which tests grow each time that they run again?"""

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

from leaklab.measure.inside.allocators import Malloc, PythonArenas
from leaklab.measure.inside.probe import NewThreads, clear_caches
from leaklab.measure.process.recorder import THREAD_EXIT_S
from leaklab.plugin import MARKER
from leaklab.plugin.repeating import Host, names_of
from leaklab.plugin.rerunning import NotPassed, Rerun, tear_down

# After one run as warm-up, a suspect grows in each of these numbers of runs. A slow test has only
# the first two.
ROUNDS, LEAST_ROUNDS, ROUNDS_WITHIN_S = (1, 1, 2, 4, 8, 16), 2, 0.2
# Further rounds only weed out, which is not worth its time once a leak is in so many tests.
MANY_SUSPECTS = 30
HANGS_FACTOR, HANGS_AFTER_S = 5, 5
RESOURCES = ("memory", "descriptors", "threads")
_LEAST = (16, 1, 1)  # in each run: the smallest object, or one handle


class FirstPass(Host):
    """Writes a line of JSON before each test, and another after it."""

    def __init__(self, plan: dict[str, Any]) -> None:
        super().__init__(plan)
        self._malloc, self._arenas, self._threads = Malloc(), PythonArenas(), NewThreads()
        self._suspects = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> NoReturn:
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
        return {"outcome": "suspect" if growth else "clean", "growth": growth}

    def _growth(self, run: Rerun) -> dict[str, float]:
        """For each run, of what has grown in every round."""
        end_s = time.monotonic() + (ROUNDS_WITHIN_S if self._suspects < MANY_SUSPECTS else 0)
        growth = dict.fromkeys(RESOURCES, 0.0)
        # Made beforehand, so that a reading does not add to the next.
        before, after = array("q", [0, 0, 0]), array("q", [0, 0, 0])
        for number, runs in enumerate(ROUNDS):
            if (number >= LEAST_ROUNDS and time.monotonic() > end_s) or not growth:
                break
            self._read(before, is_suspect=number > 0)
            for _ in range(runs):
                run()
            time.sleep(THREAD_EXIT_S if number and "threads" in growth else 0)
            self._read(after, is_suspect=number > 0)
            growth = {
                name: (after[at] - before[at]) / runs
                for at, name in enumerate(RESOURCES)
                if name in growth and after[at] - before[at] >= runs * _LEAST[at]
            }
        return growth

    def _read(self, levels: "array[int]", *, is_suspect: bool) -> None:
        if is_suspect:  # bounded caches, which each new boundary, port or name goes into
            re.purge()
            urllib.parse.urlsplit.cache_clear()  # type: ignore[attr-defined]
        self._threads.let_end()
        clear_caches()
        gc.collect()
        levels[0] = self._malloc.read().get("heap_bytes", 0)
        levels[0] += self._arenas.read().get("python_bytes", 0)
        levels[1], levels[2] = (len(os.listdir(f"/proc/self/{n}")) for n in ("fd", "task"))  # noqa: PTH208
