"""Everything that decides what one run measures."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from leaklab.cases.fields import ScaleName, TargetName
from leaklab.cases.folder import CaseFolder
from leaklab.environments.lockfile import Lock
from leaklab.files import hash_files, hash_value
from leaklab.measure.job import (
    NO_GPU,
    Job,
    Machine,
    Making,
    Preparing,
    has_gpu,
    obstacle_of,
    this_machine,
)


@dataclass(frozen=True)
class RunSpec:
    folder: CaseFolder
    """As it is on the target."""
    target: TargetName
    scale: ScaleName
    arm: str
    repeat: int
    environment: Lock | Path
    """A lock, or an interpreter that the user has."""
    extras: tuple[str, ...] = ()
    """Those that the user has turned on."""
    machine: Machine = field(default_factory=this_machine)
    """The one that it is planned for."""

    @property
    def variables(self) -> dict[str, str]:
        return self.folder.case.variables_of(self.arm, self.target, self.scale)

    @property
    def label(self) -> str:
        return f"{self.folder.name} {self.target} {self.arm} #{self.repeat}"

    @property
    def obstacle(self) -> str:
        """Why the run cannot be made, on its machine or with these extras; or else nothing."""
        return obstacle_of(self.job, self.machine)

    @property
    def obstacle_here(self) -> str:
        """A node may lack the GPU that its scheduler has promised."""
        return self.obstacle or (NO_GPU if self.uses_gpu and not has_gpu(cuda=True) else "")

    @functools.cached_property
    def job(self) -> Job:
        case, arm = self.folder.case, self.arm
        everyones = {"LEAKLAB_TARGET": self.target, "LEAKLAB_SCALE": self.scale}
        shared = case.shared_variables_of(arm, self.target, self.scale) | everyones
        of_python = case.python_patches_of(arm)
        making = Making(
            self.build_key,
            case.builds_of(arm),
            tuple(of_python),
            tuple(patch for patch in case.arms[arm].patches if patch not in of_python),
            case.build_of(arm) is not None,
            case.build_variables_of(arm, self.target) | {"LEAKLAB_TARGET": self.target},
        )
        prepared_key = hash_value([making.key, self.folder.files_sha256, case.prepare, shared])[:16]
        # Each repeat has its own hash order, and every arm has the same ones.
        seed = {"PYTHONHASHSEED": str(self.repeat)}
        return Job(
            files=tuple(str(path.relative_to(self.folder.path)) for path in self.folder.files),
            script=None if case.command else case.script_of(arm),
            words=(*case.command, *case.arguments),
            sampling=case.sampling,
            variables=seed | self.variables | everyones | {"LEAKLAB_ARM": arm},
            limits=case.limits,
            steps=case.steps_of(arm, self.scale),
            cores=case.cores,
            cuda=self.target == "cuda",
            may_only_compile=arm in case.targets[self.target].without_gpu,
            left_off=self._left_off,
            making=making if case.is_built(arm) else None,
            preparing=Preparing(prepared_key, case.prepare, seed | shared)
            if case.prepare
            else None,
        )

    @property
    def identity(self) -> dict[str, Any]:
        """The part of its record that is known before it runs."""
        return {
            "case": self.folder.name,
            "target": self.target,
            "scale": self.scale,
            "arm": self.arm,
            "repeat": self.repeat,
            "reproduction_sha256": self.folder.files_sha256,
            "own_interpreter": isinstance(self.environment, Path),
        }

    @property
    def uses_gpu(self) -> bool:
        return self.target == "cuda" and self.machine.gpus > 0

    @property
    def needed_extras(self) -> dict[str, str]:
        """Each by what needs it."""
        case = self.folder.case
        environment = case.environment_of(self.arm)
        needs = {
            f"The arm {self.arm}": case.arms[self.arm].extra,
            f"The environment {environment}": case.environments[environment].extra,
        }
        if isinstance(self.environment, Lock):
            needs[f"The {self.target} target"] = case.targets[self.target].extra
        return {who: extra for who, extra in needs.items() if extra}

    @property
    def _left_off(self) -> str:
        for who, extra in self.needed_extras.items():
            if extra not in self.extras:
                return f"{who} needs --extra {extra}. {self.folder.case.extras[extra]}"
        return ""

    @functools.cached_property
    def build_key(self) -> str:
        """The same for all runs that can share patched copies and the product of a build."""
        case, environment = self.folder.case, self.environment
        packages = (
            [environment.key, *(module.sum for module in environment.go)]
            if isinstance(environment, Lock)
            else [str(environment)]
        )
        return hash_value(
            [
                packages,
                [[build.command, self.folder.files_sha256] for build in case.builds_of(self.arm)],
                [patch.model_dump() for patch in case.arms[self.arm].patches],
                case.build_variables_of(self.arm, self.target),
                self.target,
                self.uses_gpu,
            ]
        )[:16]

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes when the run must be made again; prose and expectations leave it alone."""
        case = self.folder.case
        return hash_value(
            [
                measuring_code_sha256(),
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
def measuring_code_sha256() -> str:
    here = Path(__file__).parent
    return hash_files(here, here.glob("*.py"))
