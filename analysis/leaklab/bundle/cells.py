"""One case, scale and target of a bundle, and the results that earlier calls have stored for it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leaklab.bundle import DEFAULT_BUNDLE
from leaklab.bundle.interpreters import Interpreter
from leaklab.errors import InputError
from leaklab.files import hash_value, write_atomically
from leaklab.measure.counters.gpu import gpus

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

    def write_setup(self) -> None:
        write_atomically(self.folder / _SETUP_FILE, self.setup)

    def describe_if_complete(self, jobs: int) -> None:
        """Once every run has a result, write the cell.json by which `leaklab report` takes them."""
        if (self.folder / "cell.json").exists() or not all(map(self.stored, self.entry["runs"])):
            return
        named = (arm for arm, interpreter in self.interpreters.items() if interpreter.named)
        flags = "".join(f" --python {arm}=path/to/python" for arm in named)
        flags += f" --jobs {jobs}" if jobs > 1 else ""
        command = f"{self.entry['cell']['command']}\npython3 {DEFAULT_BUNDLE}{flags}"
        cell = json.dumps(self.entry["cell"] | {"command": command}, indent=1)
        write_atomically(self.folder / "cell.json", cell + "\n")


def has_failed(record: Any) -> bool:
    return record["status"] not in ("finished", "not-run")
