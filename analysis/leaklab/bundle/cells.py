"""Describe each cell of a bundle: its runs, its stored results and the Python of each arm."""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from leaklab.bundle import DEFAULT_BUNDLE
from leaklab.bundle.pieces import Pieces
from leaklab.errors import InputError
from leaklab.experiment.model import Experiment
from leaklab.files import find_program, hash_value, write_atomically
from leaklab.flags import parse_arm_paths
from leaklab.runner.counters.gpu import gpus
from leaklab.runner.plan import plan_runs
from leaklab.runner.request import RunKey, RunRequest

_SETUP_FILE = "setup.sha256"


@dataclass(frozen=True)
class BundledCell:
    entry: Any
    """Its part of the manifest."""
    interpreters: Mapping[str, "ArmPython"]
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
        """Hash the bundle, interpreters and devices, which a resumed call must share."""
        pythons = {arm: str(one.python) for arm, one in self.interpreters.items()}
        on_gpu = self.entry["cell"]["target"] == "cuda" and bool(gpus())
        return hash_value([self.entry["files"], pythons, on_gpu])

    def require_resumable(self) -> None:
        """Raise InputError if the folder has results from another set-up."""
        path = self.folder / _SETUP_FILE
        if any(self.folder.glob("*.json")) and not (
            path.exists() and path.read_text() == self.setup
        ):
            raise InputError(
                f"{self.folder}: has results of another bundle, Python or kind of machine. "
                "Use another --output."
            )

    def stored(self, key: RunKey) -> Any:
        """Return a run's stored record as plain data, or None if it has none."""
        with suppress(OSError, ValueError):
            return json.loads(self.path_of(key).read_bytes())
        return None

    def write_setup(self) -> None:
        """Record the set-up that the folder's results come from."""
        write_atomically(self.folder / _SETUP_FILE, self.setup)

    def describe_if_complete(self, jobs: int) -> None:
        """Write the cell.json that `leaklab report` needs, once every run has a result."""
        if (self.folder / "cell.json").exists() or not all(map(self.stored, self.requests)):
            return
        named = (arm for arm, interpreter in self.interpreters.items() if interpreter.named)
        flags = "".join(f" --python {arm}=path/to/python" for arm in named)
        flags += f" --jobs {jobs}" if jobs > 1 else ""
        command = f"{self.entry['cell']['command']}\npython3 {DEFAULT_BUNDLE}{flags}"
        cell = json.dumps(self.entry["cell"] | {"command": command}, indent=1)
        write_atomically(self.folder / "cell.json", cell + "\n")


@dataclass(frozen=True)
class ArmPython:
    python: Path
    pieces: Pieces = field(default_factory=dict)
    named: bool = False
    """By the user, with --python."""


def named_pythons(flags: Sequence[str], entries: Sequence[Any]) -> dict[str, Path]:
    """Return the interpreter of each arm that `--python ARM=PATH` names."""
    arms = dict.fromkeys(arm for entry in entries for arm in entry["environments"])
    named: dict[str, Path] = {}
    for arm, name in parse_arm_paths(flags).items():
        if arm not in arms:
            raise InputError(f"--python {arm}: write ARM=PATH, with one of {', '.join(arms)}.")
        if not (found := find_program(name)):
            raise InputError(f"--python {name}: is not a program. Give the path of a Python.")
        named[arm] = found
    return named


def interpreters_of(entry: Any, named: Mapping[str, Path]) -> dict[str, ArmPython]:
    """Choose each arm's Python. One stands for two environments only if the case allows it."""
    environments, carried = entry["environments"], entry["carried"]
    found = {}
    for arm, environment in environments.items():
        if arm in named:
            found[arm] = ArmPython(named[arm], named=True)
        elif environment in carried or len(set(environments.values())) == 1:
            found[arm] = ArmPython(Path(sys.executable), carried.get(environment, {}))
    if not found:
        listing = ", ".join(f"{arm} ({name})" for arm, name in environments.items())
        raise InputError(
            f"{entry['cell']['case']}: its arms have different environments: {listing}. "
            "Give --python ARM=PATH for each arm that is to run."
        )
    wanted, ours = entry["python_version"], "{}.{}".format(*sys.version_info)
    if wanted != ours and any(interpreter.pieces for interpreter in found.values()):
        raise InputError(
            f"The bundle's packages are for Python {wanted}, and this is {ours}. "
            f"Start it with that one, or bundle again with --python-version {ours}."
        )
    return found
