"""Run a reproduction's step() and report what can only be seen from inside its process.

This is the one file that runs in the measured interpreter. It needs CPython 3.6 and the
standard library, and it keeps nothing from one step to the next.

It writes one JSON line to the descriptor LEAKLAB_FD after set-up, each phase and each step,
and then waits for "go" or "stop" while the supervisor reads /proc.
"""

import ctypes
import gc
import hashlib
import importlib.machinery
import importlib.util
import inspect
import itertools
import json
import os
import re
import sys
import tempfile
from typing import Any, Callable, Dict, List

# Outputs are compared at these first steps, and then at each power of two.
DIGESTED_STEPS = 32
DIGEST_PICKS = 32
DIGEST_DEPTH = 4


class Malloc:
    """glibc's own account of the heap, over all arenas."""

    FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"

    def __init__(self) -> None:
        libc = ctypes.CDLL(None)
        self.wide = hasattr(libc, "mallinfo2")
        self.call = getattr(libc, "mallinfo2" if self.wide else "mallinfo", None)
        width = ctypes.c_size_t if self.wide else ctypes.c_uint

        class Info(ctypes.Structure):
            _fields_ = [(name, width) for name in self.FIELDS.split()]

        if self.call is not None:
            self.call.restype = Info

    def read(self) -> Dict[str, int]:
        if self.call is None or not (self.wide or self._fits_32_bits()):
            return {}
        info = self.call()
        return {"heap_bytes": info.uordblks + info.hblkhd, "free_heap_bytes": info.fordblks}

    @staticmethod
    def _fits_32_bits() -> bool:
        """Before glibc 2.33 the fields wrap around at 4 GiB."""
        with open("/proc/self/statm", "rb") as statm:
            return int(statm.read().split()[5]) * os.sysconf("SC_PAGE_SIZE") < 2**32


class PythonArenas:
    """Python's small-object allocator, which tells its bytes to standard error only."""

    USED = re.compile(rb"bytes in allocated blocks\s*=\s*([\d,]+)")
    MAPPED = re.compile(rb"bytes/arena\s*=\s*([\d,]+)")

    def __init__(self) -> None:
        self.capture = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - lives with the process

    def read(self) -> Dict[str, int]:
        counters = {"python_blocks": sys.getallocatedblocks()}
        self.capture.seek(0)
        self.capture.truncate()
        try:
            stderr = os.dup(2)
        except OSError:
            return counters
        os.dup2(self.capture.fileno(), 2)
        try:
            sys._debugmallocstats()
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        self.capture.seek(0)
        text = self.capture.read()
        for name, pattern in (("python_bytes", self.USED), ("python_arena_bytes", self.MAPPED)):
            found = pattern.search(text)
            if found:
                counters[name] = int(found.group(1).replace(b",", b""))
        return counters


def digest(value: Any) -> Dict[str, Any]:
    """What must match exactly, as a hash, and the numbers that may differ by rounding."""
    exact: List[str] = []
    numbers: List[float] = []
    _digest_into(value, exact, numbers, DIGEST_DEPTH)
    text = "|".join(exact).encode("utf-8", "backslashreplace")
    return {"exact": hashlib.sha256(text).hexdigest()[:16], "numbers": numbers}


def _digest_into(value: Any, exact: List[str], numbers: List[float], depth: int) -> None:
    if isinstance(value, float) and value - value == 0:
        exact.append("float")
        numbers.append(float(value))
    elif isinstance(value, (bytes, bytearray)):
        exact.append(hashlib.sha256(value).hexdigest())
    elif value is None or isinstance(value, (str, int, float, complex)):
        exact.append(hex(value) if isinstance(value, int) else repr(value))
    elif depth and hasattr(value, "tolist") and hasattr(value, "shape"):
        exact.append(repr(tuple(value.shape)))
        _digest_into(_summary(value), exact, numbers, depth - 1)
    elif depth and hasattr(value, "numpy"):
        _digest_into(value.numpy(), exact, numbers, depth)
    elif depth and isinstance(value, (dict, list, tuple, set, frozenset)):
        exact.append(str(len(value)))
        for item in _spread(value):
            _digest_into(item, exact, numbers, depth - 1)
    else:
        exact.append("object")


def _spread(items: Any) -> Any:
    """Evenly spaced items, in an order that does not depend on hashing."""
    stride = len(items) // (2 * DIGEST_PICKS) + 1
    if isinstance(items, dict):
        items = sorted(items.items(), key=lambda item: repr(item[0]))
    elif isinstance(items, (set, frozenset)):
        items = sorted(items, key=repr)
    return itertools.islice(items, 0, None, stride)


def _summary(array: Any) -> List[Any]:
    """Evenly spaced elements, and the extremes and mean so that every element has a say."""
    flat: Any = array.reshape(-1) if hasattr(array, "reshape") else getattr(array, "values", [])
    if not len(flat):
        return []
    picks: List[Any] = flat[:: len(flat) // DIGEST_PICKS + 1].tolist()
    if isinstance(picks[0], (int, float)):
        total = flat.sum().tolist()
        picks += [flat.min().tolist(), flat.max().tolist()]
        picks.append(total / len(flat) if isinstance(total, float) else total)
    return picks


class Reporter:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self.descriptor = descriptor
        self.pid = os.getpid()
        self.malloc = Malloc()
        self.arenas = PythonArenas()
        # These caches hold on to names at random, which would look like leaked objects.
        self.clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache

    def report(self, event: str, **details: Any) -> bool:
        """Send a sample, and say whether to go on."""
        if os.getpid() != self.pid:
            os._exit(0)  # a forked child that fell out of step()
        gc.collect()
        self.clear_caches()
        counters = self.malloc.read()
        counters.update(self.arenas.read())
        self.send(dict(details, event=event, counters=counters))
        return os.read(self.descriptor, 16) == b"go\n"

    def send(self, message: Dict[str, Any]) -> None:
        line = json.dumps(message).encode() + b"\n"
        while line:
            line = line[os.write(self.descriptor, line) :]


def load_step(script: str) -> Callable[[], Any]:
    """Import the script under its own name, so that spawned children can import it too."""
    sys.argv = [script]
    sys.path.insert(0, os.path.dirname(script))
    name = os.path.splitext(os.path.basename(script))[0]
    if name in sys.modules:
        name = "reproduction"
    loader = importlib.machinery.SourceFileLoader(name, script)
    spec = importlib.util.spec_from_file_location(name, script, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    step: Any = getattr(module, "step", None)
    if not callable(step) or inspect.iscoroutinefunction(step) or inspect.isasyncgenfunction(step):
        sys.exit(f"{os.path.basename(script)} has no plain `def step():`. Add one.")
    return step  # type: ignore[no-any-return]


def run_step(step: Callable[[], Any], number: int, reporter: Reporter) -> None:
    """Do one step and digest its value. A step that yields names a phase with each yield."""
    value = step()
    if inspect.isgenerator(value):
        phases = value
        try:
            while True:
                reporter.report("phase", name=str(next(phases)))
        except StopIteration as end:
            value = end.value
    if value is not None and (number <= DIGESTED_STEPS or number & (number - 1) == 0):
        # Sent on its own, so that the digest is gone by the time of the sample.
        reporter.send({"event": "output", "output": digest(value)})


def main() -> None:
    reporter = Reporter(int(os.environ.pop("LEAKLAB_FD")))
    step = load_step(sys.argv[1])
    number = 0
    going = reporter.report("ready")
    while going:
        number += 1
        run_step(step, number, reporter)
        going = reporter.report("step")


if __name__ == "__main__":
    # This folder's modules must not shadow the reproduction's.
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]
    main()
