"""Carry out run requests on this machine, one after another or several at a time."""

import json
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from leaklab.runner.display import Delays, Display
from leaklab.runner.process import cgroup
from leaklab.runner.request import RunKey, RunRequest
from leaklab.runner.run import make_run
from leaklab.runner.setup.workspace import Workspace
from leaklab.store.runs import Run
from leaklab.store.samples import Sample, Stall

# If this variable names a file, a line of JSON is added to it as each run starts.
RUN_LOG_VARIABLE = "LEAKLAB_RUN_LOG"


@dataclass
class LocalExecutor:
    workspace_of: Callable[[RunRequest], AbstractContextManager[Workspace]]
    display: Display = field(default_factory=Display)
    on_finished: Callable[[RunRequest, Run], None] = lambda *_: None
    stored_samples: Callable[[RunKey], Sequence[Sample]] = lambda _: ()
    """Reads the step samples of a baseline that an earlier call has made."""
    runs: dict[RunKey, Run] = field(default_factory=dict)

    def execute(self, requests: Sequence[RunRequest], jobs: int = 1) -> None:
        """Make the runs in their order, up to `jobs` at a time, and add them to `runs`."""
        unfinished, cancelled = {request.key for request in requests}, threading.Event()
        cgroup.delegated()  # which must come before any child
        if jobs == 1:
            for request in requests:
                self._make(request, unfinished, cancelled)
            return
        with ThreadPoolExecutor(jobs) as pool:
            try:
                futures = [pool.submit(self._make, one, unfinished, cancelled) for one in requests]
                for future in as_completed(futures):
                    future.result()
            finally:
                cancelled.set()
                pool.shutdown(cancel_futures=True)

    def _make(
        self, request: RunRequest, unfinished: set[RunKey], cancelled: threading.Event
    ) -> None:
        def baselines() -> list[Sequence[Sample]] | None:
            if not unfinished.isdisjoint(request.baselines):
                return None
            return [
                self.runs[key].step_samples if key in self.runs else self.stored_samples(key)
                for key in request.baselines
            ]

        def progress(step_samples: Sequence[Sample], elapsed_s: float, stall: Stall | None) -> None:
            if cancelled.is_set():
                raise CancelledError
            if reason := delays.new_reason(step_samples, elapsed_s):
                self.display.say(f"{self.display.label(request.key)}: {reason}")
            show(step_samples, elapsed_s, stall)

        delays = Delays(None if request.steps else request.experiment.stopping.time_budget_s)
        if (log := os.environ.get(RUN_LOG_VARIABLE)) and not request.arm.skip_reason:
            with Path(log).open("a") as stream:
                stream.write(f"{json.dumps(request.describe())}\n")
        with self.display.watch(request.key, request.experiment.metric.wording) as show:
            run = make_run(request, self.workspace_of(request), progress, baselines)
        self.runs[request.key] = run
        unfinished.remove(request.key)
        self.display.tell_of_run(request.key, run, request.experiment.metric.wording)
        self.on_finished(request, run)
