"""Provide processes for judging or drawing many cases at once."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager

from leaklab.errors import LeaklabError
from leaklab.runner.counters.host import usable_cores
from leaklab.watchdog import exit_with_parent

# A worker takes a second to start, and up to 300 MB.
CASES_FOR_A_WORKER, MOST_WORKERS = 10, 4


@contextmanager
def workers_for(cases: int) -> Iterator[Executor]:
    """Yield a pool whose size suits that many cases."""
    cores = usable_cores() if sys.platform == "linux" else 1
    count = min(cores, MOST_WORKERS, cases // CASES_FOR_A_WORKER)
    pool: Executor = ThreadPoolExecutor(1)
    if count > 1:  # not forked, since this process may have threads already
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _in_a_worker)
    try:
        yield pool
    except BrokenExecutor:
        raise LeaklabError("A process that judges or draws cases was ended. Run again.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _in_a_worker() -> None:
    exit_with_parent(signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    if parent and parent.pid != os.getppid():
        os._exit(1)
