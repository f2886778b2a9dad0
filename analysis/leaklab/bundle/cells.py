"""Make the runs of a bundle's cells, but for those that an earlier call has made."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from leaklab.bundle import CASES, DEFAULT_BUNDLE, pieces, results
from leaklab.bundle.interpreters import Interpreter
from leaklab.engine.run import make_run
from leaklab.errors import InputError
from leaklab.files import hash_value, write_atomically
from leaklab.measure.counters.gpu import gpus
from leaklab.measure.host import installed_packages, this_machine
from leaklab.measure.request import RunRequest, Workspace, cached_below
from leaklab.results.runs import is_final, progress_line, write_run
from leaklab.units import StepWords

LOG_LINES = 10
_SETUP_FILE = "setup.sha256"


@dataclass(frozen=True)
class BundledCell:
    entry: Any
    """Its part of the manifest."""
    interpreters: Mapping[str, Interpreter]
    folder: Path

    @property
    def setup(self) -> str:
        """Runs are resumed only from the same bundle, on the same interpreters and devices."""
        pythons = {arm: str(one.python) for arm, one in self.interpreters.items()}
        on_gpu = self.entry["cell"]["target"] == "cuda" and bool(gpus())
        files = [run["file"] for run in self.entry["runs"]]
        return hash_value([files, pythons, on_gpu])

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
    _workspaces: dict[str, Workspace] = field(default_factory=dict)

    def measure(self, cell: BundledCell, *, retry: bool) -> None:
        """The runs that have no result yet, or with `retry` those whose failure may pass."""
        write_atomically(cell.folder / _SETUP_FILE, cell.setup)
        for run in cell.entry["runs"]:
            record = cell.stored(run)
            if record is None or (retry and not is_final(record["status"], record["ready"])):
                self._measure(cell, run)
        if all(map(cell.stored, cell.entry["runs"])):
            cell.write_description()
        results.pack(self.output)

    def _measure(self, cell: BundledCell, entry: Any) -> None:
        request = RunRequest(**vars(_plain(entry["request"])))
        interpreter, skip = cell.interpreters.get(request.arm), request.skip_reason(this_machine())
        if interpreter is None and not skip:
            skip = f"The bundle was given no interpreter for the arm {request.arm}."
        if interpreter is None or skip:
            interpreter = Interpreter(Path(sys.executable))
        elif interpreter.pieces and (absent := pieces.missing(interpreter.pieces, self.bundle)):
            self.missing.update(absent)
            return
        with self._carried(interpreter):
            packages = () if skip else installed_packages(interpreter.python)
            request = replace(request, skip=skip, packages=packages)
            run = make_run(request, nullcontext(self._workspace(request.case, interpreter)))
        write_run(cell.folder / entry["file"], run)
        results.pack(self.output)
        print(progress_line(run.record, StepWords()), flush=True)
        for line in run.record.log_tail.splitlines()[-LOG_LINES:] if run.record.failed else ():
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

    def _workspace(self, case: str, interpreter: Interpreter) -> Workspace:
        key = hash_value([case, str(interpreter.python), interpreter.pieces])[:16]
        root = self.root / "cache" / key
        made = Workspace(self.root / CASES / case, interpreter.python, root, cached_below(root))
        return self._workspaces.setdefault(key, made)


def has_failed(record: Any) -> bool:
    return record["status"] not in ("finished", "not-run")


def _plain(value: Any, key: str = "") -> Any:
    """A request, or a part of one, from its JSON."""
    if isinstance(value, list):
        return tuple(map(_plain, value))
    if isinstance(value, dict) and key != "variables":
        return SimpleNamespace(**{name: _plain(part, name) for name, part in value.items()})
    return value
