"""Make a bundle's runs, each in a process of its own, and several at a time if asked."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from leaklab.bundle import CASES, pieces, results
from leaklab.bundle.cells import BundledCell
from leaklab.bundle.interpreters import Interpreter
from leaklab.engine.run import make_run
from leaklab.errors import EXIT_FAILED, EXIT_INTERRUPTED, LeaklabError, message_of
from leaklab.files import hash_value
from leaklab.measure.host import installed_packages, this_machine
from leaklab.measure.process import cgroup
from leaklab.measure.request import RunRequest, Workspace, cached_below
from leaklab.results.runs import is_final, progress_line, write_run
from leaklab.units import StepWords
from leaklab.watchdog import end_with_parent

LOG_LINES = 10


@dataclass(frozen=True)
class _Job:
    """One run, in the plain values that another process can be handed."""

    request: RunRequest
    python: Path
    case_folder: Path
    cache: Path
    carried_packages: Path | None
    result: Path


@dataclass
class Measurer:
    bundle: Path
    root: Path
    """Where the bundle is unpacked for this call."""
    output: Path
    jobs: int
    """How many runs are made at a time. If there are several, they share a GPU."""
    missing: set[str] = field(default_factory=set)
    """The pieces that runs wait for."""
    _running: dict[BaseProcess, BundledCell] = field(default_factory=dict)

    def measure(self, cells: Sequence[BundledCell], *, retry: bool) -> None:
        """Make the runs that have no result yet, or with `retry` those whose failure may pass."""
        cgroup.delegated()  # before any child starts
        try:
            for cell in cells:
                cell.write_setup()
                for run in cell.entry["runs"]:
                    record = cell.stored(run)
                    if record is None or (
                        retry and not is_final(record["status"], record["ready"])
                    ):
                        self._wait_until_running(self.jobs - 1)
                        self._start(cell, run)
            self._wait_until_running(0)
        finally:
            for process in self._running:
                process.terminate()
            for process in self._running:
                process.join()
            for cell in cells:
                cell.describe_if_complete(self.jobs)
            results.pack(self.output)

    def _wait_until_running(self, most: int) -> None:
        while len(self._running) > most:
            ended = wait([process.sentinel for process in self._running])
            for process in [one for one in self._running if one.sentinel in ended]:
                process.join()
                self._running.pop(process).describe_if_complete(self.jobs)
                if process.exitcode:
                    raise LeaklabError(f"{process.name}: left no result. The same command resumes.")
            results.pack(self.output)

    def _start(self, cell: BundledCell, entry: Any) -> None:
        request = RunRequest(**vars(_plain(entry["request"])))
        interpreter, skip = cell.interpreters.get(request.arm), request.skip_reason(this_machine())
        if interpreter is None and not skip:
            skip = f"The bundle was given no interpreter for the arm {request.arm}."
        if interpreter is None or skip:
            interpreter = Interpreter(Path(sys.executable))
        elif interpreter.pieces and (absent := pieces.missing(interpreter.pieces, self.bundle)):
            self.missing.update(absent)
            return
        key = hash_value([request.case, str(interpreter.python), interpreter.pieces])[:16]
        job = _Job(
            replace(request, skip=skip, shares_gpu=self.jobs > 1),
            interpreter.python,
            self.root / CASES / request.case,
            self.root / "cache" / key,
            pieces.unpacked(interpreter.pieces, self.bundle) if interpreter.pieces else None,
            cell.folder / entry["file"],
        )
        # Not forked, since this process has NVML open.
        process = multiprocessing.get_context("spawn").Process(
            target=_work, args=(job,), name=f"{request.case} {request.arm} #{request.repeat}"
        )
        process.start()
        self._running[process] = cell


def _work(job: _Job) -> None:
    """Make one run. Only the parent ends it early, with SIGTERM, so that it cleans up just once."""
    signal.signal(signal.SIGINT, lambda *_: None)  # SIG_IGN would be inherited by the program
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    end_with_parent(signal.SIGTERM)
    try:
        _make_and_store(job)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    except (LeaklabError, OSError) as error:
        print(message_of(error), file=sys.stderr)
        sys.exit(EXIT_FAILED)


def _make_and_store(job: _Job) -> None:
    if job.carried_packages:  # an installed Python's runs and builds inherit PYTHONPATH
        folders = [str(job.carried_packages), os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    packages = () if job.request.skip else installed_packages(job.python)
    workspace = Workspace(job.case_folder, job.python, job.cache, cached_below(job.cache))
    run = make_run(replace(job.request, packages=packages), nullcontext(workspace))
    write_run(job.result, run)
    log = run.record.log_tail.splitlines()[-LOG_LINES:] if run.record.failed else []
    lines = [progress_line(run.record, StepWords()), *(f"    {line[:300]}" for line in log)]
    print("\n".join(lines), flush=True)


def _plain(value: Any, key: str = "") -> Any:
    """A request, or a part of one, from its JSON."""
    if isinstance(value, list):
        return tuple(map(_plain, value))
    if isinstance(value, dict) and key not in ("variables", "secret_files"):
        return SimpleNamespace(**{name: _plain(part, name) for name, part in value.items()})
    return value
