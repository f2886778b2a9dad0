"""One run of a case: its request, and the hash of all that decides what it measures."""

import functools
from dataclasses import dataclass, field, replace
from pathlib import Path

from leaklab.cases.fields import ScaleName, TargetName
from leaklab.cases.folder import CaseFolder
from leaklab.environments.installed_first import INSTALLED_FIRST
from leaklab.environments.lockfile import Lock
from leaklab.files import hash_value
from leaklab.measure.host import Machine, installed_packages, this_machine
from leaklab.measure.process.limits import RunLimits
from leaklab.measure.request import NO_GPU, BuildRequest, PrepareRequest, RunRequest
from leaklab.results.runs import METHOD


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
    baselines: tuple[str, ...] = ()
    """The names of the runs whose leaks it must be long enough to rule out."""
    isolated: bool = False
    """Its interpreter has no lock, but is one that leaklab made."""
    whole: bool = False
    """A script with no step(), or a command, is run once from its start to its end."""
    installed_first: tuple[str, ...] = ()
    """Modules that are imported from the environment, wherever else a copy of them lies."""
    is_compared: bool = False
    """It runs in place, and must neither see the files of other runs nor show them its own."""

    @property
    def variables(self) -> dict[str, str]:
        return self.folder.case.variables_of(self.arm, self.target, self.scale)

    @property
    def arm_label(self) -> str:
        return f"{self.folder.name} {self.target} {self.arm}"

    @property
    def label(self) -> str:
        return f"{self.arm_label} #{self.repeat}"

    @property
    def skip_reason(self) -> str:
        """Why the run cannot be made, on its machine or with these extras; or else nothing."""
        return self.request.skip_reason(self.machine)

    def request_here(self) -> RunRequest:
        """For the machine that makes it, which may lack the GPU that its scheduler promised."""
        request, environment = self.request, self.environment
        lacks_gpu = self.uses_gpu and not request.has_gpu
        skip = self.skip_reason or (NO_GPU if lacks_gpu else "")
        if skip or isinstance(environment, Lock):
            return replace(request, skip=skip)
        return replace(request, packages=installed_packages(environment))

    @functools.cached_property
    def request(self) -> RunRequest:
        folder, case, arm, lock = self.folder, self.folder.case, self.arm, self.environment
        cell = {"LEAKLAB_TARGET": self.target, "LEAKLAB_SCALE": self.scale}
        shared = case.shared_variables_of(arm, self.target, self.scale) | cell
        own = {"LEAKLAB_ARM": arm} | (
            {INSTALLED_FIRST: " ".join(self.installed_first)} if self.installed_first else {}
        )
        of_python = case.python_patches_of(arm)
        build = BuildRequest(
            self.build_key,
            case.builds_of(arm),
            tuple(of_python),
            tuple(patch for patch in case.arms[arm].patches if patch not in of_python),
            case.build_of(arm) is not None,
            case.build_variables_of(arm, self.target) | {"LEAKLAB_TARGET": self.target},
        )
        prepared_key = hash_value([build.key, folder.files_sha256, case.prepare, shared])[:16]
        return RunRequest(
            case=folder.name,
            arm=arm,
            target=self.target,
            scale=self.scale,
            repeat=self.repeat,
            script=None if case.command else case.script_of(arm),
            arguments=(*case.command, *case.arguments),
            sampling=case.sampling,
            loop=case.loop,
            runs_whole=self.whole,
            stops="by-itself" if self.whole and case.command else "when-clear",
            files=tuple(str(path.relative_to(folder.path)) for path in folder.files),
            secret_files=case.secret_files,
            in_place=folder.in_memory,
            keeps_files=folder.in_memory,
            is_compared=self.is_compared,
            variables=self.variables | ({} if folder.in_memory else cell) | own,
            limits=RunLimits(**case.limits.model_dump()),
            steps=case.steps_of(arm, self.scale),
            budget_s=case.scales[self.scale].time_budget,
            compares_outputs=bool(case.comparisons),
            asks_growth=case.question == "growth",
            cores=case.cores,
            may_only_compile=arm in case.targets[self.target].without_gpu,
            skip=self._missing_extra,
            build=build if case.is_built(arm) else None,
            prepare=PrepareRequest(prepared_key, case.prepare, shared) if case.prepare else None,
            reproduction_sha256=folder.files_sha256,
            own_interpreter=not (isinstance(lock, Lock) or self.isolated or folder.in_memory),
            packages=lock.packages if isinstance(lock, Lock) else (),
        )

    @property
    def uses_gpu(self) -> bool:
        return self.target == "cuda" and self.machine.gpus > 0

    @property
    def needed_extras(self) -> dict[str, str]:
        """Each by what needs it."""
        case = self.folder.case
        environment = case.environment_of(self.arm)
        needs = {
            f"The arm {self.arm}": case.extra_of(self.arm),
            f"The environment {environment}": case.environments[environment].extra,
        }
        if isinstance(self.environment, Lock):
            needs[f"The {self.target} target"] = case.targets[self.target].extra
        return {who: extra for who, extra in needs.items() if extra}

    @property
    def _missing_extra(self) -> str:
        for who, extra in self.needed_extras.items():
            if extra not in self.extras:
                return f"{who} needs --extra {extra}. {self.folder.case.all_extras[extra]}"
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

    @property
    def name(self) -> str:
        """Of its stored files, before the number of the attempt."""
        return f"{self.arm}.{self.repeat}.{self.fingerprint}"

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes when the run must be made again; prose and expectations leave it alone."""
        case = self.folder.case
        steps = case.steps_of(self.arm, self.scale)
        return hash_value(
            [
                METHOD,
                self.baselines,
                case.question == "growth",
                self.build_key,
                self.folder.files_sha256,
                case.script_of(self.arm),
                case.prepare,
                case.model_dump(include={"command", "arguments", "sampling", "loop", "cores"}),
                steps or case.scales[self.scale].time_budget,
                case.limits.model_dump(),
                self.variables,
            ]
        )[:10]
