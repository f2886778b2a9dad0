"""Make a bundle's runs with the local executor, and store each one as it ends."""

import functools
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from leaklab.bundle import CASES, pieces, results
from leaklab.bundle.cells import BundledCell
from leaklab.environments.copies import importing_first
from leaklab.experiment.model import Package
from leaklab.files import hash_value
from leaklab.runner.counters.host import installed_packages, this_machine
from leaklab.runner.display import CaseDisplay
from leaklab.runner.executor import LocalExecutor
from leaklab.runner.request import RunKey, RunRequest
from leaklab.runner.setup.workspace import Workspace
from leaklab.store.runs import Run, is_final, write_run
from leaklab.store.samples import Sample, at_steps, read_samples_csv

LOG_LINES = 10


@dataclass
class Measurer:
    bundle: Path
    unpacked: Path
    output: Path
    jobs: int
    missing_pieces: set[str] = field(default_factory=set)
    _workspaces: dict[RunKey, nullcontext[Workspace]] = field(default_factory=dict)

    def measure(self, cells: Sequence[BundledCell], *, retry: bool) -> None:
        """Make the runs that have no result yet, and with `retry` those whose failure may pass."""
        paths = {key: cell.path_of(key) for cell in cells for key in cell.requests}
        display = CaseDisplay(lambda line: print(f"{line}\n", end="", flush=True))
        storing = threading.Lock()

        def pack() -> None:
            for cell in cells:
                cell.describe_if_complete(self.jobs)
            results.pack(self.output)

        def store(request: RunRequest, run: Run) -> None:
            with storing:
                write_run(paths[request.key], run)
                pack()
            for line in run.record.log_tail.splitlines()[-LOG_LINES:] if run.record.failed else ():
                display.say(f"    {line[:300]}")

        def stored_samples(key: RunKey) -> list[Sample]:
            with suppress(OSError):  # it waits for a piece, or has failed to start
                return at_steps(read_samples_csv(paths[key].with_suffix(".csv")))
            return []

        try:
            requests = [request for cell in cells for request in self._pending(cell, retry=retry)]
            executor = LocalExecutor(lambda one: self._workspaces[one.key], display, store)
            replace(executor, stored_samples=stored_samples).execute(requests, self.jobs)
        finally:
            pack()

    def _pending(self, cell: BundledCell, *, retry: bool) -> list[RunRequest]:
        cell.write_setup()
        requests, waiting = [], set[RunKey]()
        for key, request in cell.requests.items():
            record, interpreter = cell.stored(key), cell.interpreters.get(key.arm)
            if record and (not retry or is_final(record["status"], record["ready"])):
                continue
            skip = request.skip_reason(this_machine())
            if not (skip or interpreter):
                skip = f"The bundle was given no interpreter for the arm {key.arm}."
            python, wanted = Path(sys.executable), {}
            if interpreter and not skip:
                python, wanted = interpreter.python, dict(interpreter.pieces)
            absent = pieces.missing(wanted, self.bundle)
            if absent or waiting.intersection(request.baselines):
                self.missing_pieces.update(absent)
                waiting.add(key)
                continue
            carried = pieces.unpacked(wanted, self.bundle) if wanted else None
            cache = self.unpacked / "cache" / hash_value([key.case, str(python), wanted])[:16]
            folder = self.unpacked / CASES / key.case
            self._workspaces[key] = nullcontext(Workspace(folder, python, cache, False, carried))
            arm = replace(request.arm, skip_reason=skip, packages=_packages(python, carried))
            requests.append(replace(request, arm=arm, shares_gpu=self.jobs > 1))
        return requests


@functools.cache
def _packages(python: Path, carried: Path | None) -> tuple[Package, ...]:
    return installed_packages(python, importing_first(os.environ, carried) if carried else None)
