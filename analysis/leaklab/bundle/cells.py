"""Make the runs of a bundle's cells, but for those that an earlier call has made."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from leaklab.bundle import CASES, DEFAULT_BUNDLE, pieces, results
from leaklab.bundle.interpreters import Interpreter
from leaklab.errors import InputError, LeaklabError
from leaklab.files import hash_value, write_atomically
from leaklab.measure.host import installed_packages
from leaklab.measure.job import Job, Site, has_gpu, kept_below, obstacle_of, this_machine
from leaklab.measure.pace import Look
from leaklab.measure.performing import perform, recorded, unmet_outcome
from leaklab.measure.samples import is_final, write_run
from leaklab.measure.supervisor import Outcome
from leaklab.units import counted

# No verdict can be reached here, so a run with no number of steps takes its whole time budget.
LEAST_SAMPLES = 24
LOG_LINES = 10
_SETUP_FILE = "setup.sha256"


@dataclass(frozen=True)
class Cell:
    entry: Any
    """Its part of the manifest."""
    interpreters: Mapping[str, Interpreter]
    folder: Path

    @property
    def setup(self) -> str:
        """Runs are resumed only from the same bundle, on the same interpreters and devices."""
        pythons = {arm: str(one.python) for arm, one in self.interpreters.items()}
        files = [run["file"] for run in self.entry["runs"]]
        return hash_value([files, pythons, has_gpu(self.entry["cell"]["target"] == "cuda")])

    def require_resumable(self) -> None:
        path = self.folder / _SETUP_FILE
        if any(self.folder.glob("*.json")) and not (
            path.exists() and path.read_text() == self.setup
        ):
            raise InputError(
                f"{self.folder}: has results of another bundle, Python or kind of machine. "
                "Use another --output."
            )

    def stored(self, run: Any) -> Any:
        with suppress(OSError, ValueError):
            return json.loads((self.folder / run["file"]).read_bytes())
        return None

    def write_description(self) -> None:
        """With it, `leaklab report` takes the cell."""
        named = (arm for arm, interpreter in self.interpreters.items() if interpreter.named)
        flags = "".join(f" --python {arm}=path/to/python" for arm in named)
        command = f"{self.entry['cell']['command']}\npython3 {DEFAULT_BUNDLE}{flags}"
        cell = json.dumps(self.entry["cell"] | {"command": command}, indent=1)
        write_atomically(self.folder / "cell.json", cell + "\n")


@dataclass
class Measurer:
    bundle: Path
    root: Path
    """Where the bundle is unpacked for this call."""
    output: Path
    missing: set[str] = field(default_factory=set)
    """The pieces that runs wait for."""
    _sites: dict[str, Site] = field(default_factory=dict)

    def measure(self, cell: Cell, *, retry: bool) -> None:
        """The runs that have no result yet, or with `retry` those whose failure may pass."""
        write_atomically(cell.folder / _SETUP_FILE, cell.setup)
        for run in cell.entry["runs"]:
            record = cell.stored(run)
            if record is None or (retry and not is_final(record["status"], record["ready"])):
                self._measure(cell, run)
        if all(map(cell.stored, cell.entry["runs"])):
            cell.write_description()
        results.pack(self.output)

    def _measure(self, cell: Cell, run: Any) -> None:
        identity, plain = run["identity"], _plain(run["job"])
        interpreter = cell.interpreters.get(identity["arm"])
        if interpreter is None and not plain.left_off:
            plain.left_off = f"The bundle was given no interpreter for the arm {identity['arm']}."
        job = cast(Job, plain)
        if interpreter is None or obstacle_of(job, this_machine()):
            self._store(cell, run, *recorded(job, lambda: Outcome("not-run", job.left_off)), [])
            return
        if absent := pieces.missing(interpreter.pieces, self.bundle):
            self.missing.update(absent)
            return

        def is_over(look: Look) -> bool:
            is_late = look.stepping_s >= float(cell.entry["time_budget_s"])
            return is_late and len(look.levels) > LEAST_SAMPLES

        def run_it() -> Outcome:
            try:
                site = self._site(identity["case"], interpreter)
                return perform(job, site, lambda *_: None, is_over)
            except LeaklabError as error:
                return unmet_outcome(error, self.root)

        with self._carried(interpreter):
            self._store(cell, run, *recorded(job, run_it), installed_packages(interpreter.python))

    def _store(self, cell: Cell, run: Any, measured: Any, samples: Any, packages: Any) -> None:
        record = {"format": 1, **run["identity"], **measured, "attempt": 1, "packages": packages}
        write_run(cell.folder / run["file"], json.dumps(record), samples)
        results.pack(self.output)
        done = f"{counted(record['steps'], 'step')} in {record['duration_s']:.0f} s"
        label = "{case} {target} {arm} #{repeat}".format(**record)
        print(f"{label}: {record['reason'] or done}", flush=True)
        if has_failed(record):
            for line in record["log_tail"].splitlines()[-LOG_LINES:]:
                print(f"    {line[:300]}")

    @contextmanager
    def _carried(self, interpreter: Interpreter) -> Iterator[None]:
        """An installed Python's runs and builds inherit PYTHONPATH."""
        earlier = dict(os.environ)
        if interpreter.pieces:
            folders = [pieces.unpacked(interpreter.pieces, self.bundle), earlier.get("PYTHONPATH")]
            os.environ["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, folders)))
        try:
            yield
        finally:
            os.environ.pop("PYTHONPATH", None)
            os.environ.update(earlier)

    def _site(self, case: str, interpreter: Interpreter) -> Site:
        key = hash_value([case, str(interpreter.python), interpreter.pieces])[:16]
        kept = self.root / "kept" / key
        site = Site(self.root / CASES / case, interpreter.python, kept_below(kept), kept)
        return self._sites.setdefault(key, site)


def has_failed(record: Any) -> bool:
    return record["status"] not in ("finished", "not-run")


def _plain(value: Any, key: str = "") -> Any:
    """A job, or a part of one, from its JSON."""
    if isinstance(value, list):
        return tuple(map(_plain, value))
    if isinstance(value, dict) and key != "variables":
        return SimpleNamespace(**{name: _plain(part, name) for name, part in value.items()})
    return value
