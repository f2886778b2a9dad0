"""Run a reproduction and report what can only be seen from inside its process.

    probe.py OPTIONS SCRIPT [ARGUMENT...]

This is the one file that runs in the measured interpreter. It needs CPython 3.6 and the
standard library, and it keeps nothing from one step to the next.

Each sample is one JSON line to the descriptor LEAKLAB_FD. The probe then waits while the
supervisor reads /proc, for one of these answers:

    go                 do one step, with a sample at each of its phases
    go STEPS SECONDS   do that many steps, or as many as fit in that time
    thaw               collect the garbage that freezing has kept, and sample again
    stop

OPTIONS is a comma-separated list: `main` runs an unchanged script and samples it on request,
`digest` sends digests of what step() returns, and `freeze` allows gc.freeze().
"""

import ctypes
import errno
import fcntl
import gc
import hashlib
import importlib.machinery
import importlib.util
import itertools
import json
import os
import re
import sys
import threading
import traceback
import types
import warnings
import weakref
from contextlib import suppress
from time import monotonic, sleep
from typing import Any, Callable, Dict, List, NoReturn

# Outputs are compared at these first steps, and then at each power of two.
DIGESTED_STEPS = 32
DIGEST_PICKS = 32
DIGEST_DEPTH = 4
# A collection takes about 10 ms with this many objects, and PyTorch brings several times more.
FREEZE_OBJECTS = 50000
# Above the descriptors that a script closes in bulk, and below the usual limit of 1024.
HIGH_DESCRIPTOR = 1000
# A new thread gets so many pauses to end. They are counted, so a busy machine gives it longer.
THREAD_EXIT_PAUSES, PAUSE_S = 20, 0.0005

# Calls through PyDLL keep the GIL, so no Python thread allocates in the middle of a sample.
libc = ctypes.PyDLL(None, use_errno=True)


class Malloc:
    """glibc's own account of the heap, over all arenas."""

    FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"

    def __init__(self) -> None:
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


class ThreadHeaps:
    """What the heaps of malloc's threads have given back to the kernel, and keep mapped.

    Only `malloc_info` tells, in the totals with which it ends.
    """

    TOTALS = re.compile(rb'"total" size="(\d+)"/>\s*<aspace type="mprotect" size="(\d+)"/>\s*</m')
    TAIL_BYTES = 200

    def __init__(self) -> None:
        self.stream = None
        if hasattr(libc, "malloc_info"):
            self.text = ctypes.create_string_buffer(2**20)
            self.stream = stream_to(self.text)

    def read(self) -> Dict[str, int]:
        if not self.stream:
            return {}
        libc.rewind(self.stream)
        libc.malloc_info(0, self.stream)
        libc.fflush(self.stream)
        start = max(0, libc.ftell(self.stream) - self.TAIL_BYTES)
        found = self.TOTALS.search(self.text[start : start + self.TAIL_BYTES])  # type: ignore[call-overload]
        return {"returned_heap_bytes": int(found[2]) - int(found[1])} if found else {}


def stream_to(buffer: Any) -> ctypes.c_void_p:
    libc.fmemopen.restype = ctypes.c_void_p
    return ctypes.c_void_p(libc.fmemopen(buffer, ctypes.c_size_t(len(buffer)), b"w"))


class PythonArenas:
    """Python's small-object allocator, which tells its bytes to C's `stderr` only.

    In glibc that is a plain variable, so it can point to memory for the length of the call.
    """

    USED = re.compile(rb"bytes in allocated blocks\s*=\s*([\d,]+)")
    MAPPED = re.compile(rb"bytes/arena\s*=\s*([\d,]+)")

    def __init__(self) -> None:
        self.stream = None
        if hasattr(libc, "gnu_get_libc_version"):
            self.text = ctypes.create_string_buffer(2**15)
            self.stderr = ctypes.c_void_p.in_dll(libc, "stderr")
            self.stream = stream_to(self.text)

    def read(self) -> Dict[str, int]:
        counters = {"python_blocks": sys.getallocatedblocks()}
        if not self.stream:
            return counters
        libc.rewind(self.stream)
        real, self.stderr.value = self.stderr.value, self.stream.value
        try:
            sys._debugmallocstats()
        finally:
            self.stderr.value = real
        libc.fflush(self.stream)
        for name, pattern in (("python_bytes", self.USED), ("python_arena_bytes", self.MAPPED)):
            found = pattern.search(self.text.value)
            if found:
                counters[name] = int(found.group(1).replace(b",", b""))
        return counters


def read_torch() -> Dict[str, int]:
    """PyTorch's account of its GPU memory, if the script has put it to use."""
    cuda: Any = sys.modules.get("torch.cuda")
    with suppress(Exception):  # it is absent, or half imported
        if cuda.is_initialized():
            devices = [cuda.memory_stats(device) for device in range(cuda.device_count())]
            return {
                f"gpu_{name}_bytes": sum(d.get(f"{name}_bytes.all.current", 0) for d in devices)
                for name in ("allocated", "reserved")
            }
    return {}


def is_digested(step: int) -> bool:
    return step <= DIGESTED_STEPS or step & (step - 1) == 0


def digest(value: Any) -> Dict[str, Any]:
    """What must match exactly, as a hash, and the numbers that may differ by rounding."""
    exact: List[str] = []
    numbers: List[float] = []
    try:
        _digest_into(value, exact, numbers, DIGEST_DEPTH)
    except Exception:  # it only looks like an array
        exact, numbers = ["object"], []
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


class NewThreads:
    """A thread that was told to end, such as a cancelled timer, needs the GIL to do so.

    A sample keeps the GIL. It would count that thread's memory, and hold it up into the next step.
    """

    def __init__(self) -> None:
        self.newest = weakref.ref(threading.main_thread())

    def let_end(self) -> None:
        for _ in range(THREAD_EXIT_PAUSES):
            if threading.enumerate()[-1] is self.newest():  # they are in the order of their starts
                return
            sleep(PAUSE_S)
        self.newest = weakref.ref(threading.enumerate()[-1])


class Reporter:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self.descriptor = descriptor
        with suppress(OSError):
            self.descriptor = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR)
            os.close(descriptor)
        self.pid = os.getpid()
        self.malloc = Malloc()
        self.thread_heaps = ThreadHeaps()
        self.arenas = PythonArenas()
        self.new_threads = NewThreads()
        self.byte = ctypes.create_string_buffer(1)
        # These caches hold on to names at random, which would look like leaked objects.
        self.clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache

    def sample(self, event: str, running: bool = False, **details: Any) -> List[bytes]:
        """Send a sample, and return the words of the answer. A running script gets no pause."""
        began_s = monotonic()
        if not running:
            self.new_threads.let_end()
        gc.collect()
        counters = read_torch()
        if counters:
            gc.collect()  # asking leaves cycles behind
        self.clear_caches()
        counters.update(self.thread_heaps.read())
        counters.update(self.malloc.read())
        counters.update(self.arenas.read())
        self.send(event, counters=counters, cost_s=monotonic() - began_s, **details)
        line = b""
        while not line.endswith(b"\n") and self._keeping_the_gil(libc.read, self.byte):
            line += self.byte.raw
        return line.split() or [b"stop"]

    def send(self, event: str, **details: Any) -> None:
        if os.getpid() != self.pid:
            os._exit(0)  # a forked child that fell out of the script
        line = json.dumps(dict(details, event=event)).encode() + b"\n"
        while line:
            line = line[self._keeping_the_gil(libc.write, line) :]

    def _keeping_the_gil(self, call: Any, buffer: Any) -> int:
        while True:
            size: int = call(self.descriptor, buffer, ctypes.c_size_t(len(buffer)))
            if size >= 0:
                return size
            if ctypes.get_errno() != errno.EINTR:
                raise OSError("the script closed the descriptor that leaklab samples it through")

    def refuse(self, reason: str) -> NoReturn:
        self.send("refused", reason=reason)
        os._exit(2)

    def fail(self, error: BaseException, script: str, step: int) -> NoReturn:
        """Say what ended the script, and log its frames without the probe's."""
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f[0] != __file__]
        last = traceback.format_exception_only(type(error), error)
        with suppress(OSError):
            os.write(2, "".join(traceback.format_list(frames) + last).encode(errors="replace"))
        if isinstance(error, SystemExit):
            reason = "called exit({})".format("" if error.code is None else repr(error.code))
        else:
            reason = f"raised {type(error).__name__}: {error}".rstrip(": ")
        lines = [frame[1] for frame in frames if frame[0] == script]
        where = f" at line {lines[-1]}" if lines else ""
        with suppress(OSError):
            self.send("failed", reason=" ".join(reason.split())[:300] + where, number=step)
        sys.exit(1)


class Stepper:
    def __init__(self, reporter: Reporter, options: List[str]) -> None:
        self.reporter = reporter
        self.digests = "digest" in options
        self.may_freeze = "freeze" in options and hasattr(gc, "freeze")
        self.frozen = False
        self.number = 0
        self.loop: Any = None

    def run(self, step: Callable[[], Any]) -> None:
        answer = self.sample("ready")
        while answer[0] == b"go":
            steps, seconds = answer[1:] or (b"1", b"0")
            self.batch(step, int(steps), monotonic() + float(seconds), len(answer) == 1)
            answer = self.sample("step")
        if answer[0] == b"thaw":
            gc.unfreeze()
            self.reporter.sample("thawed")

    def sample(self, event: str) -> List[bytes]:
        """Set-up's objects, and those of a first step that imports, are left out of collections."""
        if self.may_freeze and self.number <= 1 and len(gc.get_objects()) > FREEZE_OBJECTS:
            gc.collect()
            gc.freeze()
            self.frozen = True
        return self.reporter.sample(event, number=self.number, frozen=self.frozen)

    def batch(self, step: Callable[[], Any], steps: int, deadline: float, phases: bool) -> None:
        getpid, pid = os.getpid, self.reporter.pid
        for _ in itertools.repeat(None, steps):
            self.number += 1
            value = step()
            if value is not None:
                self.finish(value, phases)
                del value
            if getpid() != pid or monotonic() > deadline:
                break

    def finish(self, value: Any, phases: bool) -> None:
        """Run what step() returned to its end. A step that yields names a phase with each yield."""
        if isinstance(value, types.CoroutineType):
            value = self.wait(value)
        elif isinstance(value, (types.GeneratorType, types.AsyncGeneratorType)):
            names: Any = value
            plain = isinstance(value, types.GeneratorType)
            try:
                while True:
                    name = next(names) if plain else self.wait(names.__anext__())
                    if phases:
                        self.reporter.sample("phase", name=str(name))
            except (StopIteration, StopAsyncIteration) as end:
                value = getattr(end, "value", None)
        number = self.number
        wanted = self.digests and is_digested(number)
        if wanted and value is not None:
            # Sent on its own, so that the digest is gone by the time of the sample.
            self.reporter.send("output", output=digest(value), number=number)

    def wait(self, awaitable: Any) -> Any:
        """One loop for all steps: the script's own, if its set-up made one."""
        if self.loop is None:
            import asyncio

            with warnings.catch_warnings(), suppress(RuntimeError):
                warnings.simplefilter("ignore")
                self.loop = asyncio.get_event_loop()
            if self.loop is None or self.loop.is_closed():
                self.loop = asyncio.new_event_loop()
                asyncio.set_event_loop(self.loop)
        return self.loop.run_until_complete(awaitable)


def compile_script(script: str, reporter: Reporter) -> types.CodeType:
    with open(script, "rb") as stream:
        source = stream.read()
    try:
        utf16 = source[:2] in (b"\xff\xfe", b"\xfe\xff")
        return compile(
            source.decode("utf-16") if utf16 else source, script, "exec", dont_inherit=True
        )
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None)
        reporter.refuse(
            "has a syntax error{} for Python {}.{}: {}".format(
                f" at line {line}" if line else "",
                *sys.version_info[:2],
                getattr(error, "msg", error),
            )
        )


def new_module(name: str, script: str) -> types.ModuleType:
    loader = importlib.machinery.SourceFileLoader(name, script)
    spec = importlib.util.spec_from_file_location(name, script, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    return module


def run_steps(
    script: str, code: types.CodeType, reporter: Reporter, run: Callable[[Any], None]
) -> None:
    """Import the script under its own name, so that spawned children can import it too.

    One that must be in control, as pytest must, has `leaklab_host(run)` and gives `run` its step.
    """
    names: Dict[str, Any] = {}
    # A script that cannot have a step() is not started: it might never end.
    if {"step", "leaklab_host"} & set(code.co_names) or ("*",) in code.co_consts:
        name = os.path.splitext(os.path.basename(script))[0]
        names = vars(new_module("reproduction" if name in sys.modules else name, script))
        exec(code, names)
    if "leaklab_host" in names:
        names["leaklab_host"](run)
    elif callable(names.get("step")):
        run(names["step"])
    else:
        reporter.refuse("has no `def step():`")


def run_unchanged(script: str, code: types.CodeType, reporter: Reporter) -> None:
    def sample_on_request() -> None:
        while os.read(reporter.descriptor, 1):
            reporter.sample("step", running=True)

    module = new_module("__main__", script)
    module.__spec__ = None
    reporter.sample("ready")
    threading.Thread(target=sample_on_request, name="leaklab", daemon=True).start()
    exec(code, vars(module))


def main() -> None:
    reporter = Reporter(int(os.environ.pop("LEAKLAB_FD")))
    options, script = sys.argv[1].split(","), sys.argv[2]
    del sys.argv[:2]
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    code = compile_script(script, reporter)
    stepper = Stepper(reporter, options)
    try:
        if "main" in options:
            run_unchanged(script, code, reporter)
        else:
            run_steps(script, code, reporter, stepper.run)
    except BaseException as error:
        exits = isinstance(error, SystemExit)
        if os.getpid() != reporter.pid or (exits and "main" in options):
            raise
        reporter.fail(error, script, stepper.number)


if __name__ == "__main__":
    # This folder's modules must not shadow the reproduction's.
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]
    # An unchanged script takes this module's place, and old Pythons clear a module that is dropped.
    sys.modules["_leaklab_probe"] = sys.modules["__main__"]
    main()
