"""Read a case folder as an experiment, and name each of its runs by all that decides it."""

import functools
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from leaklab.environments import cache
from leaklab.environments.installers import gomodules
from leaklab.environments.lockfile import Lock
from leaklab.errors import LeaklabError
from leaklab.experiment.cases.fields import ScaleName, TargetName
from leaklab.experiment.cases.folder import CaseFolder
from leaklab.experiment.model import (
    Arm,
    BuildRequest,
    Experiment,
    PrepareRequest,
    Program,
    RunLimits,
    StoppingPolicy,
)
from leaklab.files import hash_value
from leaklab.runner.counters.host import Machine, installed_packages, this_machine
from leaklab.runner.plan import plan_runs
from leaklab.runner.request import NO_GPU, RunKey, RunRequest
from leaklab.runner.setup.building import built_variables
from leaklab.runner.setup.scratch import scratch_folder
from leaklab.runner.setup.workspace import SetupError, Workspace
from leaklab.scrub import scrub
from leaklab.store.runs import METHOD
from leaklab.units import counted

NOT_ASKED_FOR = "It was not asked for."


@dataclass(frozen=True)
class CaseExperiment:
    """A case at one scale on one target, with what the user has chosen for it."""

    folder: CaseFolder
    target: TargetName
    scale: ScaleName
    environments: Mapping[str, Lock | Path]
    """Each arm's lock, or an interpreter of the user's."""
    extras: tuple[str, ...] = ()
    repeats: int | None = None
    machine: Machine = field(default_factory=this_machine)
    left_out: frozenset[str] = frozenset()
    """The arms that were not asked for."""
    based_on: Mapping[str, str] = field(default_factory=dict)
    """For an arm that was made from another, the name by which the case's program knows it."""

    @functools.cached_property
    def experiment(self) -> Experiment:
        folder, case = self.folder, self.folder.case
        scale = case.scales[self.scale]
        program = Program(
            script=None if case.command else case.script,
            arguments=(*case.command, *case.arguments),
            limits=RunLimits(**case.limits.model_dump()),
            sampling=case.sampling,
            loop=case.loop,
            files=tuple(str(path.relative_to(folder.path)) for path in folder.files),
            secret_files=case.secret_files,
            sha256=folder.files_sha256,
            cores=case.cores,
        )
        every_step = scale.every_step or bool(case.reported)
        stopping = StoppingPolicy(scale.steps, scale.time_budget, scale.repeats, every_step)
        arms = tuple(self._arm(name, program) for name in case.arms)
        metric, comparisons = case.metric(self.scale), case.all_comparisons
        return Experiment(
            folder.name, program, arms, metric, stopping, comparisons, self.target, self.scale
        )

    def experiment_here(self) -> Experiment:
        """Return the experiment with its arms as this machine runs or skips them."""
        arms = {run.arm: run.request_here().arm for run in self.runs() if run.request.repeat == 1}
        return replace(self.experiment, arms=tuple(arms[arm.name] for arm in self.experiment.arms))

    def runs(self) -> list["CaseRun"]:
        """Return the runs of the experiment's plan, in its order."""
        runs: dict[RunKey, CaseRun] = {}
        for request in plan_runs(self.experiment):
            baselines = tuple(runs[key].name for key in request.baselines)
            runs[request.key] = CaseRun(self, request, baselines)
        return [*runs.values()]

    @property
    def uses_gpu(self) -> bool:
        return self.target == "cuda" and self.machine.gpus > 0

    def needed_extras(self, arm: str) -> dict[str, str]:
        """Return the extras that an arm needs, keyed by the arm, environment or target."""
        case = self.folder.case
        environment = case.environment_of(arm)
        needs = {
            f"The arm {arm}": case.extra_of(arm),
            f"The environment {environment}": case.environments[environment].extra,
        }
        if isinstance(self.environments[arm], Lock):
            needs[f"The {self.target} target"] = case.targets[self.target].extra
        return {who: extra for who, extra in needs.items() if extra}

    def build_key(self, arm: str) -> str:
        """Return the hash under which the arm's patched copies and build products are cached."""
        case, files_sha256 = self.folder.case, self.folder.files_sha256
        lock = self.environments[arm]
        packages = [lock.key, *(m.sum for m in lock.go)] if isinstance(lock, Lock) else [str(lock)]
        patches = [
            [patch, self.folder.sha256_with([patch])]
            if isinstance(patch, str)
            else patch.model_dump()
            for patch in case.arms[arm].patches
        ]
        patches += [[name] for name in case.arms[arm].unpatched_files]
        builds = [[build.command, files_sha256] for build in case.builds_of(arm)]
        variables = case.build_variables_of(arm, self.target)
        return hash_value([packages, builds, patches, variables, self.target, self.uses_gpu])[:16]

    def _arm(self, name: str, program: Program) -> Arm:
        case, own, lock = self.folder.case, self.folder.case.arms[name], self.environments[name]
        cell = {"LEAKLAB_TARGET": self.target, "LEAKLAB_SCALE": self.scale}
        shared = case.shared_variables_of(name, self.target, self.scale) | cell
        build = BuildRequest(
            self.build_key(name),
            case.builds_of(name),
            own.patches,
            tuple(case.environments[case.environment_of(name)].go_paths),
            case.build_of(name) is not None,
            case.build_variables_of(name, self.target) | {"LEAKLAB_TARGET": self.target},
            own.unpatched_files,
            case.patch_build_of(name) is not None,
        )
        prepared_key = hash_value([build.key, program.sha256, case.prepare, shared])[:16]
        missing = (
            f"{who} needs --extra {extra}. {case.all_extras[extra]}"
            for who, extra in self.needed_extras(name).items()
            if extra not in self.extras
        )
        named = [own.script, *own.patches]
        program = replace(
            program,
            script=None if case.command else case.script_of(name),
            added_files={n: str(path) for n, path in self.folder.added_files.items() if n in named},
            sha256=self.folder.sha256_with(named),
        )
        return Arm(
            name,
            shared | own.variables | {"LEAKLAB_ARM": self.based_on.get(name, name)},
            program,
            own.steps,
            self.repeats or own.repeats,
            build if build.builds or build.patches or build.unpatched_files else None,
            PrepareRequest(prepared_key, case.prepare, shared) if case.prepare else None,
            may_only_compile=name in case.targets[self.target].without_gpu,
            skip_reason=NOT_ASKED_FOR if name in self.left_out else next(missing, ""),
            own_interpreter=not isinstance(lock, Lock),
            packages=lock.packages if isinstance(lock, Lock) else (),
        )

    @contextmanager
    def workspace_of(self, request: RunRequest) -> Iterator[Workspace]:
        """Yield the run's workspace, or raise SetupError if its environment cannot be made."""
        lock, folder = self.environments[request.arm.name], self.folder.path
        if not isinstance(lock, Lock):
            makes_files = request.arm.build or request.arm.prepare
            with scratch_folder() if makes_files else nullcontext() as scratch:
                yield Workspace(folder, lock, scratch)
            return
        from leaklab.environments.build import interpreter_for  # py-rattler is slow to import

        try:
            with cache.in_use():
                python = interpreter_for(lock, folder)
                workspace = Workspace(folder, python, cache.cache_root(), isolated=True)
                if lock.go:
                    vendor = functools.partial(gomodules.vendor, lock.go, python.parents[1])
                    variables = gomodules.build_variables(lock)
                    workspace = replace(workspace, go_variables=variables, vendor=vendor)
                yield workspace
        except SetupError:
            raise
        except LeaklabError as error:
            raise SetupError(scrub(str(error), {"cache": cache.cache_root()})) from None


@dataclass(frozen=True)
class CaseRun:
    """One run of a case's plan."""

    source: CaseExperiment
    request: RunRequest
    baseline_names: tuple[str, ...]

    @property
    def arm(self) -> str:
        return self.request.arm.name

    @property
    def environment(self) -> Lock | Path:
        return self.source.environments[self.arm]

    @property
    def skip_reason(self) -> str:
        return self.request.skip_reason(self.source.machine)

    def request_here(self) -> RunRequest:
        """Return the request for this machine, which may lack a GPU that its scheduler promised."""
        lacks_gpu = self.source.uses_gpu and not self.request.has_gpu
        arm = replace(self.request.arm, skip_reason=self.skip_reason or NO_GPU * lacks_gpu)
        if not (arm.skip_reason or isinstance(self.environment, Lock)):
            arm = replace(arm, packages=installed_packages(self.environment))
        return replace(self.request, arm=arm)

    def fill_cache(self, stage: str, say: Callable[[str], None]) -> None:
        """Make the run's `environment` or its `build`, unless it is cached. Raise SetupError."""
        lock, is_build = self.environment, stage == "build"
        if not isinstance(lock, Lock) or (is_build and not self.request.arm.build):
            return
        name = f"environment {self.source.folder.case.environment_of(self.arm)}"
        doing, entry = f"installing {counted(len(lock.conda) + len(lock.pip), 'package')}", lock.key
        if is_build:
            name, doing = " ".join(self.request.key[:3]), "building"
            entry = self.source.build_key(self.arm)
        if cache.is_cached(f"{stage}s", entry):
            return
        say(f"{name}: {doing}")
        started_s = time.monotonic()
        try:
            with self.source.workspace_of(self.request) as workspace:
                if is_build:
                    built_variables(self.request, workspace, {"PATH": ""}, lambda *_: None)
        except SetupError as error:
            raise SetupError(f"{name}: {error}", error.reason) from None
        say(f"{name}: ready in {time.monotonic() - started_s:.0f} s")

    @functools.cached_property
    def name(self) -> str:
        """Name the run's stored files by a hash that changes when it must be made again."""
        request, program = self.request, self.request.program
        length = request.steps or request.experiment.stopping.time_budget_s
        build_key = self.source.build_key(self.arm)
        inputs = [
            [METHOD, self.baseline_names, request.asks_growth, request.runs_whole],
            [length, request.samples_every_step],
            [build_key, program.sha256, program.script, request.arm.variables],
            self.source.folder.case.model_dump(include=_KEYS_OF_THE_PROGRAM),
            *(["timed"] if request.experiment.metric.is_timed else []),
        ]
        return f"{self.arm}.{request.repeat}.{hash_value(inputs)[:10]}"


_KEYS_OF_THE_PROGRAM = {"prepare", "command", "arguments", "sampling", "loop", "cores", "limits"}
