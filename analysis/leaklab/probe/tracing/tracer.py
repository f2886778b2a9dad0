"""Run a reproduction, and write down what it holds at some of its steps.

    start.py trace PLAN SCRIPT [ARGUMENT...]

PLAN is a JSON file that `leaklab.explain.run` wrote. Steps are first run under a recorder of
allocations, and then without one, between counts of objects and handles.
"""

import gc
import json
import os
import random
import re
import sys
import threading
import time
from pathlib import Path
from typing import Any, Callable, Dict, List

from .. import main as probe
from ..script.running import wait_for_threads
from . import allocations, growing_types, handles, origins

# The levels are read about this often.
CHECKPOINTS = 32
# Of the steps that the plan allows. The rest are for the counts.
TRACED_SHARE = 0.75
COUNTS = 3


class Tracer:
    def __init__(self, plan: Dict[str, Any]) -> None:
        self.plan = plan
        self.recorder = allocations.recorder_for(plan)
        self.steps = 0
        self.traced: List[int] = []
        self.counted: List[int] = []
        self.handles: List[str] = []
        self.census = growing_types.TypeCounts([self.counted, self.handles, *origins.TABLES])
        self.tracing, self.least_checkpoints = True, 4
        self.worked_s = self.resumed_s = self.due_s = 0.0
        self.due = 1
        self.random = random.Random(0)
        self.has_started = False

    def start_aside(self) -> None:
        """Start the recorder from a thread, or memray would cut our frames from each stack."""
        starter = threading.Thread(target=self.recorder.start)
        starter.start()
        starter.join()
        origins.follow()
        self.has_started = True

    def skip_warm_up(self, step: Callable[[], None]) -> None:
        """Make one slow step untraced, so that two traced steps show the growth."""
        step()
        gc.collect()
        self.steps, self.least_checkpoints, self.worked_s = 1, 3, self.plan["budget_s"]

    def checkpoint(self) -> None:
        """Have the recorder mark the present step."""
        self.recorder.checkpoint()
        self.traced.append(self.steps)

    def stepped(self) -> bool:
        """Call it after each step, until it returns True."""
        self.steps += 1
        if self.steps < self.due and time.monotonic() < self.due_s:
            return False
        self.worked_s += time.monotonic() - self.resumed_s if self.resumed_s else 0
        gc.collect()
        most_steps, time_budget_s = self.plan["steps"], self.plan["budget_s"]
        if self.tracing:
            self.checkpoint()
            spent = self.worked_s >= time_budget_s or self.steps >= most_steps * TRACED_SHARE
            if len(self.traced) < self.least_checkpoints or not (spent or self.recorder.is_full()):
                # Uneven, so that the checkpoints cannot keep time with a cycle.
                part = self.random.uniform(0.5, 1.5) / CHECKPOINTS
                self._resume(most_steps * part, time_budget_s * part)
                return False
            self.recorder.stop()
            self.tracing = False
        self.counted.append(self.steps)
        self.handles.append(json.dumps(handles.count(origins.started)))
        self.census.take()
        self._resume(most_steps * (1 - TRACED_SHARE) / (COUNTS - 1), time_budget_s / 8)
        return len(self.counted) == COUNTS

    def _resume(self, steps: float, seconds: float) -> None:
        self.resumed_s = time.monotonic()
        self.due, self.due_s = self.steps + max(1, int(steps)), self.resumed_s + seconds

    def write(self) -> None:
        """Write all findings to the plan's output file."""
        if self.tracing:
            self.recorder.stop()
        whole = len(self.counted) == COUNTS
        labels = {key: f"Task {what}" for key, what in handles.tasks(origins.started).items()}
        types = self.census.growing(self.counted, labels) if whole else []
        found = self.recorder.read(self.traced)
        found["types"] = types
        counts = [json.loads(count) for count in self.handles]
        found["handles"] = handles.growing(counts, self.counted) if whole else []
        found["paths"] = sys.path
        Path(self.plan["output"]).write_text(json.dumps(found))


def _trace_steps(trace: Tracer, stepper: Any, step: Callable[[], Any]) -> None:
    trace.census.roots = getattr(step, "leaklab_roots", {})
    if trace.plan["slow"]:
        trace.skip_warm_up(lambda: stepper.finish(step(), False))
    origins.follow()
    # From this frame: memray leaves as many frames out of each stack as lay below its start.
    trace.recorder.start()
    if trace.steps:
        trace.checkpoint()
    pid, done = os.getpid(), False
    while not done:
        stepper.number += 1
        stepper.finish(step(), False)
        if os.getpid() != pid:
            os._exit(0)  # a forked child that fell out of the step
        done = trace.stepped()
    trace.write()


class Lines:
    """A text stream that takes each matching line for a step."""

    def __init__(self, stream: Any, pattern: str, stepped: Callable[[], None]) -> None:
        self._stream, self._pattern, self._stepped = stream, re.compile(pattern), stepped
        self._partial = ""

    def write(self, text: str) -> int:
        """Pass the text on, and take a step for each whole line that matches."""
        size: int = self._stream.write(text)
        *lines, self._partial = re.split("[\r\n]", self._partial + text)
        for _ in filter(self._pattern.search, filter(None, lines)):
            self._stepped()
        return size

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Steps:
    """For a script that is in control, and may end before the trace does."""

    def __init__(self, trace: Tracer, reporter: Any) -> None:
        self.trace, self.reporter, self.lock = trace, reporter, threading.RLock()

    def stepped(self, last: bool = False) -> None:
        """Note one step. Once the trace has enough, write it and end the process."""
        with self.lock:
            if os.getpid() != self.reporter.pid:
                return
            if not self.trace.has_started:
                self.trace.start_aside()
            if last or self.trace.stepped():
                self.trace.write()
                self.reporter.new_files.note_native()
                os._exit(0)

    def follow_the_clock(self) -> None:
        """Take each tick for a step."""
        while True:
            time.sleep(self.trace.plan["every"])
            self.stepped()

    def follow_requests(self) -> None:
        """Take each request that the supervisor reports for a step."""
        while os.read(self.reporter.descriptor, 1):
            self.stepped()
            self.reporter.send("stepped")


def trace_from_within(steps: Steps, script: Any) -> None:
    """Trace a script whose steps are passes of its loop, output lines, ticks or requests."""
    plan = steps.trace.plan
    if script.loop:
        script.run_loop(steps.stepped, lambda _: steps.stepped(last=True))
        return
    if plan["match"]:
        sys.stdout, sys.stderr = (
            Lines(stream, plan["match"], steps.stepped) for stream in (sys.stdout, sys.stderr)
        )
    else:
        follow = steps.follow_the_clock if plan["every"] else steps.follow_requests
        threading.Thread(target=follow, name="leaklab", daemon=True).start()
    try:
        script.run_as_main()
        wait_for_threads()
    except SystemExit as exit:
        if exit.code:
            raise
    steps.stepped(last=True)


def main() -> None:
    """Trace the script that the arguments name."""
    reporter = probe.Reporter(int(os.environ.pop("LEAKLAB_FD")))
    plan, path = json.loads(Path(sys.argv[2]).read_text()), sys.argv[3]
    del sys.argv[:3]
    trace, stepper = Tracer(plan), probe.Stepper(reporter, [], digests=False)
    script = probe.load_script(path, reporter)
    try:
        if plan["unchanged"] or (plan["loop"] and script.take_loop(plan["loop"], plan["forced"])):
            trace_from_within(Steps(trace, reporter), script)
        else:
            script.run_steps(lambda step: _trace_steps(trace, stepper, step))
    except BaseException as error:
        reporter.fail(error, script, stepper.number)
    reporter.new_files.note_native()
    os._exit(0)  # threads that leaked would keep it waiting
