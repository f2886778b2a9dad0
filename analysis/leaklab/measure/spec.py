"""Everything that decides what one run measures."""

import functools
from dataclasses import dataclass
from pathlib import Path

from leaklab.cases.fields import ScaleName, TargetName
from leaklab.cases.folder import CaseFolder
from leaklab.environments.lockfile import Lock
from leaklab.files import hash_files, hash_value


@dataclass(frozen=True)
class RunSpec:
    folder: CaseFolder
    target: TargetName
    scale: ScaleName
    arm: str
    repeat: int
    environment: Lock | Path
    """A lock, or an interpreter that the user has."""

    @property
    def variables(self) -> dict[str, str]:
        return self.folder.case.variables_of(self.arm, self.target, self.scale)

    @property
    def label(self) -> str:
        return f"{self.folder.name} {self.target} {self.arm} #{self.repeat}"

    @property
    def fingerprint(self) -> str:
        """Changes when the run must be made again; prose and expectations leave it alone."""
        case = self.folder.case
        environment = self.environment
        return hash_value(
            [
                _measuring_code_sha256(),
                self.folder.files_sha256,
                environment.key if isinstance(environment, Lock) else str(environment),
                case.script_of(self.arm),
                case.prepare,
                case.model_dump(include={"command", "arguments", "sampling"}),
                case.steps_of(self.arm, self.scale) or case.scales[self.scale].time_budget,
                case.limits.model_dump(),
                self.variables,
            ]
        )[:10]


@functools.cache
def _measuring_code_sha256() -> str:
    here = Path(__file__).parent
    return hash_files(here, here.glob("*.py"))
