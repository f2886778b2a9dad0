"""Run a reproduction and report what can only be seen from inside its process.

    start.py OPTIONS SCRIPT [ARGUMENT...]

It keeps nothing from one step to the next. Each sample is one JSON line to the descriptor
LEAKLAB_FD. The probe then waits while the supervisor reads /proc, for one of these answers:

    go                    do one step, with a sample at each of its phases
    go STEPS SECONDS      do that many steps, or as many as fit in that time
    count STEPS BYTES N   count objects that many steps apart, in that much memory, try the
                          containers that grow for up to N steps, and sample
    release CACHE LENGTH  free a bounded cache's newest entries, down to that many, and sample
    thaw                  collect the garbage that freezing has kept, and sample
    stop

OPTIONS is a comma-separated list: `main` runs an unchanged script and samples it on request,
`freeze` allows gc.freeze(), `caches` follows the bounded caches, `exact` has a loop go on to the
number of steps, `whole` makes one step of a script with no step(), and a number is the line of the
loop to take.
"""

import atexit
import ctypes
import errno
import fcntl
import gc
import itertools
import json
import os
import sys
import threading
import traceback
import types
import warnings
from contextlib import suppress
from time import monotonic
from typing import Any, Callable, Iterator, List, NoReturn, Tuple

from .allocators import libc
from .counters import InsideCounters
from .digests import digest, is_digested
from .new_files import NewFiles
from .objects.caches import Followed
from .objects.inspection import Inspection
from .script.running import CompiledScript, Stopped
from .script.sources import Unusable
from .script.stacks import AWAITED, answer_on
from .threads import EndingThreads

# A collection takes about 10 ms with this many objects, and PyTorch brings several times more.
FREEZE_OBJECTS = 50000
# Above the descriptors that a script closes in bulk, and below the usual limit of 1024.
HIGH_DESCRIPTOR = 1000
# The scan for lost memory knows Python's objects by these.
TYPE_ADDRESSES = id(type), id(list)

Batch = Tuple[int, float, bool]
"""Steps to be made, the time by which to end them, and whether their phases are sampled."""


class Reporter:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self.descriptor = descriptor
        with suppress(OSError):
            self.descriptor = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR)
            os.close(descriptor)
        self.pid = os.getpid()
        self.counters, self.threads = InsideCounters(), EndingThreads(self.pid)
        self.new_files = NewFiles(os.environ.pop("LEAKLAB_NEW_FILES"), HIGH_DESCRIPTOR)
        self.byte = ctypes.create_string_buffer(1)

    def sample(
        self,
        event: str,
        running: bool = False,
        more: Any = None,
        spent_s: float = 0,
        **details: Any,
    ) -> List[bytes]:
        """Send a sample, and return the words of the answer. A running script gets no pause.

        `more` gives further details, once the memory has been read. `spent_s` has already gone
        into preparing the sample, and must not pass for the script's work.
        """
        began_s = monotonic() - spent_s
        if not running:
            self.threads.wait()
        self.new_files.note_native()
        counters = self.counters.read(ends_step=event != "phase")
        details.update(more() if more else {})
        return self.ask(event, counters=counters, cost_s=monotonic() - began_s, **details)

    def ask(self, event: str, **details: Any) -> List[bytes]:
        """Send a message, and return the words of the supervisor's answer."""
        self.send(event, **details)
        line = b""
        while not line.endswith(b"\n") and self._keeping_the_gil(libc.read, self.byte):
            line += self.byte.raw
        return line.split() or [b"stop"]

    def send(self, event: str, **details: Any) -> None:
        """Send a message as one line of JSON."""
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
        """Say why the script cannot be measured, and end the process."""
        self.send("refused", reason=reason)
        os._exit(2)

    def fail(self, error: BaseException, script: CompiledScript, step: int) -> NoReturn:
        """Say what ended the script, and log its frames without the probe's."""
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not frame[0].startswith(os.path.dirname(__file__) + "/")
        ]
        last = traceback.format_exception_only(type(error), error)
        with suppress(OSError):
            os.write(2, "".join(traceback.format_list(frames) + last).encode(errors="replace"))
        if isinstance(error, SystemExit):
            reason = "called exit({})".format("" if error.code is None else repr(error.code))
        else:
            reason = f"raised {type(error).__name__}: {error}".rstrip(": ")
        lines = [frame[1] for frame in frames if frame[0] == script.path]
        where = f" at {script.place(lines[-1] or 0)}" if lines else ""
        with suppress(OSError):
            self.new_files.note_native()
            self.send("failed", reason=" ".join(reason.split())[:300] + where, number=step)
        sys.exit(1)


class Stepper:
    def __init__(self, reporter: Reporter, options: List[str], digests: bool = True) -> None:
        self.reporter, self.digests = reporter, digests
        self.may_freeze = "freeze" in options and hasattr(gc, "freeze")
        self.exact = "exact" in options
        self.inspection = Inspection(
            reporter.counters,
            reporter.threads,
            lambda found: reporter.send("counted", found=found),
            "caches" in options,
        )
        self.caches = self.inspection.caches
        self.frozen = False
        self.number = 0
        self.loop: Any = None
        self.described: Any = None
        """The script's loop, where its passes are the steps."""
        self.ending = ""
        """Once no more steps can be had: `whole`, or `cut` if the last one was left midway."""

    def run(self, step: Callable[[], Any]) -> None:
        """Call a step() in the batches that the supervisor asks for."""
        for batch in self.batches(step):
            self._batch(step, *batch)

    def run_loop(self, script: CompiledScript) -> None:
        """Run the script's own loop, and ask for the batches from within it."""
        self.described = script.loop
        self.may_freeze = False  # a run that freezing distorts is made again, passes and all
        batches, last, deadline = self.batches(None), 0, 0.0

        def passed() -> None:
            nonlocal last, deadline
            self.number += bool(last)
            if self.number >= last or monotonic() > deadline:
                steps, deadline, _ = next(batches, (0, 0, False))
                last = self.number + steps
                if not steps:
                    raise Stopped

        def ended(is_whole: bool) -> None:
            self.number += is_whole
            self.ending = "whole" if is_whole else "cut"
            for _ in batches:
                pass
            raise Stopped

        script.run_loop(passed, ended)

    def run_whole(self, script: CompiledScript) -> None:
        """Run the script once, from its first line to its last, as one step."""

        def step() -> None:
            try:
                script.run_as_main()
            except SystemExit as error:
                if error.code:
                    raise
            self.ending = "whole"

        self.run(step)

    def batches(self, step: Any) -> Iterator[Batch]:
        """Talk to the supervisor, and yield each batch, which must be made before the next."""
        answer = self.sample("ready")
        while answer[0] != b"stop":
            if answer[0] == b"go":
                steps, seconds = answer[1:] or (b"1", b"0")
                yield int(steps), monotonic() + float(seconds), len(answer) == 1
                answer = self.sample("step")
            elif answer[0] == b"count":
                yield from self.inspection.count(
                    step, lambda: bool(self.ending), *map(int, answer[1:])
                )
                answer = self.sample("step")
            elif answer[0] == b"release":
                answer = self._release(step, int(answer[1]), int(answer[2]))
            else:
                gc.unfreeze()
                answer = self.reporter.sample("thawed")

    def sample(self, event: str) -> List[bytes]:
        """Send a sample. If set-up has made many objects, freeze them out of collections."""
        began_s = monotonic()
        self.caches.find(self.number)
        if self.may_freeze and self.number <= 1 and len(gc.get_objects()) > FREEZE_OBJECTS:
            self.reporter.counters.collector.collect_our_own()
            gc.freeze()
            self.frozen = True
        spent_s = monotonic() - began_s
        return self.reporter.sample(
            event, more=self.caches.changes, spent_s=spent_s, frozen=self.frozen, **self._progress()
        )

    def _progress(self) -> Any:
        progress = {"number": self.number, "loop": self.described, "ending": self.ending}
        return dict(progress, types=TYPE_ADDRESSES)

    def _release(self, step: Callable[[], Any], index: int, length: int) -> List[bytes]:
        cache = self.caches.found[index]
        if isinstance(cache, Followed):
            return self.reporter.ask("released", **self.inspection.release_in_a_copy(cache, length))
        cache.release(length, step)
        return self.reporter.sample("released", more=cache.describe)

    def _batch(self, step: Callable[[], Any], steps: int, deadline: float, phases: bool) -> None:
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
        if self.digests and is_digested(number) and value is not None:
            # Sent on its own, so that the digest is gone by the time of the sample.
            self.reporter.send("output", output=digest(value), number=number)

    def wait(self, awaitable: Any) -> Any:
        """Await something in the one event loop of all steps, which may be the script's own."""
        if self.loop is None:
            import asyncio

            with warnings.catch_warnings(), suppress(RuntimeError):
                warnings.simplefilter("ignore")
                self.loop = asyncio.get_event_loop()
            if self.loop is None or self.loop.is_closed():
                self.loop = asyncio.new_event_loop()
                asyncio.set_event_loop(self.loop)
        AWAITED[0] = awaitable
        try:
            return self.loop.run_until_complete(awaitable)
        finally:
            AWAITED[0] = None


def load_script(path: str, reporter: Reporter) -> CompiledScript:
    """Compile the script, or refuse it with the reason."""
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    try:
        return CompiledScript(path)
    except Unusable as error:
        reporter.refuse(str(error))


def _run_unchanged(script: CompiledScript, reporter: Reporter) -> None:
    def sample_on_request() -> None:
        while os.read(reporter.descriptor, 1):
            reporter.sample("step", running=True)

    reporter.sample("ready")
    threading.Thread(target=sample_on_request, name="leaklab", daemon=True).start()
    script.run_as_main()


def _run_script(script: CompiledScript, stepper: Stepper, options: List[str]) -> None:
    line = next((int(option) for option in options if option.isdigit()), 0)
    if "main" in options:
        _run_unchanged(script, stepper.reporter)
    elif script.has_step and not line:
        script.run_steps(stepper.run)
    elif "whole" in options and not (line or script.has_an_endless_loop):
        stepper.run_whole(script)
    elif script.take_loop(line, forced=stepper.exact):
        stepper.run_loop(script)
    else:
        script.run_steps(stepper.run)


def wait_for_the_resource_tracker() -> None:
    """Let multiprocessing remove the script's shared memory before the process is killed."""
    module: Any = sys.modules.get("multiprocessing.resource_tracker")
    with suppress(Exception):
        module._resource_tracker._stop()


def main() -> None:
    """Run the script that the arguments name, and report how it ends."""
    atexit.register(wait_for_the_resource_tracker)
    reporter = Reporter(int(os.environ.pop("LEAKLAB_FD")))
    answer_on(reporter.descriptor)
    options, path = sys.argv[1].split(","), sys.argv[2]
    del sys.argv[:2]
    script, stepper = load_script(path, reporter), Stepper(reporter, options)
    try:
        _run_script(script, stepper, options)
    except Unusable as error:
        reporter.refuse(str(error))
    except BaseException as error:
        exits = isinstance(error, SystemExit)
        if os.getpid() != reporter.pid or (exits and "main" in options):
            raise
        reporter.fail(error, script, stepper.number)
