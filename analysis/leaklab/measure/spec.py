"""Everything that decides what one run measures."""

import functools
from dataclasses import dataclass
from pathlib import Path

from leaklab.cases.fields import ScaleName, TargetName
from leaklab.cases.folder import CaseFolder
from leaklab.environments.lockfile import Lock
from leaklab.files import hash_files, hash_value
from leaklab.measure.host import gpus, usable_cores


@dataclass(frozen=True)
class RunSpec:
    folder: CaseFolder
    target: TargetName
    scale: ScaleName
    arm: str
    repeat: int
    environment: Lock | Path
    """A lock, or an interpreter that the user has."""
    extras: tuple[str, ...] = ()
    """Those that the user has turned on."""

    @property
    def variables(self) -> dict[str, str]:
        return self.folder.case.variables_of(self.arm, self.target, self.scale)

    @property
    def label(self) -> str:
        return f"{self.folder.name} {self.target} {self.arm} #{self.repeat}"

    @property
    def obstacle(self) -> str:
        """Why the run cannot be made, on this machine or with these extras; or else nothing."""
        case = self.folder.case
        if self.target == "cuda" and not gpus():
            return "The machine has no NVIDIA GPU."
        if (cores := usable_cores()) < case.cores:
            return f"The case needs {case.cores} cores, and the machine has {cores}."
        if (extra := case.arms[self.arm].extra) and extra not in self.extras:
            return f"The arm {self.arm} needs --extra {extra}. {case.extras[extra]}"
        return ""

    @property
    def build_key(self) -> str:
        """The same for all runs that can share patched copies and the product of a build."""
        case, environment = self.folder.case, self.environment
        build = case.build_of(self.arm)
        packages = (
            [environment.key, *(module.sum for module in environment.go)]
            if isinstance(environment, Lock)
            else [str(environment)]
        )
        return hash_value(
            [
                packages,
                build and [build.command, self.folder.files_sha256],
                [patch.model_dump() for patch in case.arms[self.arm].patches],
                case.build_variables_of(self.arm, self.target),
                self.target,
            ]
        )[:16]

    @property
    def fingerprint(self) -> str:
        """Changes when the run must be made again; prose and expectations leave it alone."""
        case = self.folder.case
        return hash_value(
            [
                _measuring_code_sha256(),
                self.build_key,
                self.folder.files_sha256,
                case.script_of(self.arm),
                case.prepare,
                case.model_dump(include={"command", "arguments", "sampling", "cores"}),
                case.steps_of(self.arm, self.scale) or case.scales[self.scale].time_budget,
                case.limits.model_dump(),
                self.variables,
            ]
        )[:10]


@functools.cache
def _measuring_code_sha256() -> str:
    here = Path(__file__).parent
    return hash_files(here, here.glob("*.py"))
