"""Ask another tool about one program: peers.py TOOL PROGRAM SEED STEP_SECONDS.

The last line is its verdict. It runs in the benchmark's environment, which has the peers.
"""

import ast
import ctypes
import gc
import importlib
import os
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

from programs import build
from programs.catalogue import Step

# The tools that leave the count to their user get this many steps, or as many as fit in the time.
WARM_UP, STEPS, TIME_S = 100, 2000, 15
# Three quarters of what the smallest leak, of 16 bytes, adds up to. RSS moves in far larger steps.
TRACED_LIMIT_BYTES, RSS_LIMIT_BYTES = 12 * STEPS, 2**20

MEMRAY_TEST = """
import pytest
from peers import STEPS, WARM_UP, build, repeat

step = build({name!r}, {seed}, {step_s})
repeat(step, WARM_UP)

@pytest.mark.limit_leaks("{limit} B")
def test_step():
    repeat(step, STEPS)
"""


def repeat(step: Step, times: int) -> None:
    deadline_s = time.monotonic() + TIME_S * times / STEPS
    for _ in range(times):
        step()
        if time.monotonic() > deadline_s:
            break
    gc.collect()


def psleak(name: str, seed: int, step_s: float | None) -> bool:
    """With its defaults. Its docs ask for PYTHONMALLOC=malloc, which the caller sets."""
    module, step = importlib.import_module("psleak"), build(name, seed, step_s)
    step()  # its handle check has no warm-up of its own
    try:
        module.MemoryLeakTestCase().execute(step)
    except module.Error:
        return True
    return False


def memray(name: str, seed: int, step_s: float | None) -> bool:
    """The limit_leaks marker around a loop, as its docs advise, after a warm-up."""
    import pytest

    test = Path(tempfile.mkdtemp(), "test_program.py")
    test.write_text(
        MEMRAY_TEST.format(name=name, seed=seed, step_s=step_s, limit=TRACED_LIMIT_BYTES)
    )
    failures = []

    class Listener:
        def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
            if report.failed:
                failures.append(report.longreprtext)

    status = pytest.main(["--memray", "--hide-memray-summary", "-qq", str(test)], [Listener()])
    if status and not any("was allowed to leak" in failure for failure in failures):
        raise RuntimeError(failures)
    return bool(status)


def difference(step: Step, level: Callable[[], int]) -> int:
    repeat(step, WARM_UP)
    before = level()
    repeat(step, STEPS)
    return level() - before


def traced(name: str, seed: int, step_s: float | None) -> bool:
    tracemalloc.start()
    growth = difference(build(name, seed, step_s), lambda: tracemalloc.get_traced_memory()[0])
    return growth > TRACED_LIMIT_BYTES


def rss(name: str, seed: int, step_s: float | None) -> bool:
    def level() -> int:
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    return difference(build(name, seed, step_s), level) > RSS_LIMIT_BYTES


def leak_sanitizer(name: str, seed: int, step_s: float | None) -> bool:
    """GCC's library, which the caller preloads. Any lost block counts, as in a plain run."""
    step = build(name, seed, step_s)
    repeat(step, WARM_UP)
    return bool(ctypes.CDLL(None)["__lsan_do_recoverable_leak_check"]())


PEERS = {
    "psleak": psleak,
    "LeakSanitizer": leak_sanitizer,
    "pytest-memray": memray,
    "tracemalloc": traced,
    "RSS": rss,
}

if __name__ == "__main__":
    # LeakSanitizer does not read Python's frames, and would take what only they hold for lost.
    ARGUMENTS = sys.argv[2], int(sys.argv[3]), ast.literal_eval(sys.argv[4])
    leaks = PEERS[sys.argv[1]](*ARGUMENTS)
    print("\nleak" if leaks else "\nno-leak", flush=True)
    os._exit(0)  # leaked threads and children would hold up the exit
