"""One case, scale and target of a bundle, and the results that earlier calls have stored for it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from leaklab.bundle import DEFAULT_BUNDLE
from leaklab.bundle.interpreters import Interpreter
from leaklab.errors import InputError
from leaklab.experiment.model import Experiment
from leaklab.files import hash_value, write_atomically
from leaklab.runner.counters.gpu import gpus
from leaklab.runner.plan import plan_runs
from leaklab.runner.request import RunKey, RunRequest

_SETUP_FILE = "setup.sha256"


@dataclass(frozen=True)
class BundledCell:
    entry: Any
    """Its part of the manifest."""
    interpreters: Mapping[str, Interpreter]
    folder: Path
    experiment: Experiment

    @cached_property
    def requests(self) -> dict[RunKey, RunRequest]:
        return {request.key: request for request in plan_runs(self.experiment)}

    def path_of(self, key: RunKey) -> Path:
        """Return the file of a run's record."""
        return self.folder / str(self.entry["files"][f"{key.arm}.{key.repeat}"])

    @property
    def setup(self) -> str:
        """Runs are resumed only from the same bundle, on the same interpreters and devices."""
        pythons = {arm: str(one.python) for arm, one in self.interpreters.items()}
        on_gpu = self.entry["cell"]["target"] == "cuda" and bool(gpus())
        return hash_value([self.entry["files"], pythons, on_gpu])

    def require_resumable(self) -> None:
        path = self.folder / _SETUP_FILE
        if any(self.folder.glob("*.json")) and not (
            path.exists() and path.read_text() == self.setup
        ):
            raise InputError(
                f"{self.folder}: has results of another bundle, Python or kind of machine. "
                "Use another --output."
            )

    def stored(self, key: RunKey) -> Any:
        with suppress(OSError, ValueError):
            return json.loads(self.path_of(key).read_bytes())
        return None

    def write_setup(self) -> None:
        write_atomically(self.folder / _SETUP_FILE, self.setup)

    def describe_if_complete(self, jobs: int) -> None:
        """Once every run has a result, write the cell.json by which `leaklab report` takes them."""
        if (self.folder / "cell.json").exists() or not all(map(self.stored, self.requests)):
            return
        named = (arm for arm, interpreter in self.interpreters.items() if interpreter.named)
        flags = "".join(f" --python {arm}=path/to/python" for arm in named)
        flags += f" --jobs {jobs}" if jobs > 1 else ""
        command = f"{self.entry['cell']['command']}\npython3 {DEFAULT_BUNDLE}{flags}"
        cell = json.dumps(self.entry["cell"] | {"command": command}, indent=1)
        write_atomically(self.folder / "cell.json", cell + "\n")
