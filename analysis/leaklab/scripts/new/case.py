"""Write a script's case down as a case folder, with locked environments."""

import io
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from ruamel.yaml import YAML

from leaklab.environments import cache
from leaklab.environments.build import solve
from leaklab.environments.lockfile import read_lock, write_lock
from leaklab.environments.on_demand import pip_requirements, version_named
from leaklab.environments.patches import Diff
from leaklab.environments.wheels import Installable, LocalWheel, Say
from leaklab.errors import InputError
from leaklab.experiment.cases.folder import WHEELS_FOLDER, load_folder
from leaklab.experiment.cases.model import MAX_STEPS
from leaklab.experiment.cases.recipes import Environment
from leaklab.files import hash_file
from leaklab.runner.cases import CaseExperiment
from leaklab.runner.driver import run_experiment
from leaklab.runner.executor import LocalExecutor
from leaklab.runner.plan import LEVEL_REPEATS
from leaklab.runner.process.launch import Reproduction
from leaklab.runner.request import RunRequest
from leaklab.scripts.arms import ARMS, ArmSpec
from leaklab.scripts.imports import local_imports
from leaklab.scripts.installing import compiled_patches, install, packages_for
from leaklab.scripts.new.files import copy, copy_inputs
from leaklab.scripts.new.secrets import CaseSecrets
from leaklab.scripts.script import Options, Script
from leaklab.store.runs import RunRecord

TRIAL_STEPS, TRIAL_S = 2, 60


def write_case(folder: Path, given: Script, say: Say) -> CaseSecrets:
    """Write the folder whole or not at all, and return the secrets that were kept out of it."""
    secrets = CaseSecrets()
    if (given.options.steps or 0) > MAX_STEPS:
        raise InputError(f"--steps: a case has up to {MAX_STEPS:,}. Use --budget for more.")
    folder.absolute().parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix=".leaklab-", dir=folder.absolute().parent) as name,
        cache.in_use(),
    ):
        draft = Path(name, "case")
        draft.mkdir()
        text = io.StringIO()
        yaml = YAML(pure=True)
        yaml.width = 100
        yaml.dump(_definition(given, draft, secrets, say), text)
        (draft / "case.yaml").write_text(text.getvalue(), encoding="utf-8")
        case = load_folder(draft)
        for key, environment in case.case.environments.items():
            say(f"locking {key}")
            write_lock(case.lock_path(key), solve(environment, draft))
        draft.replace(folder)
    return secrets


def first_failure(path: Path, say: Say) -> RunRecord | None:
    """Try a few steps of each arm, and return the record of one that cannot run."""
    folder = load_folder(path).on("llvm")
    locks = {arm: read_lock(folder, folder.case.environment_of(arm)) for arm in folder.case.arms}
    case = CaseExperiment(folder, "llvm", "quick", locks)
    for arm in case.experiment.arms:
        say(f"trying {arm.name}")
        request = RunRequest(case.experiment, arm)
        limits = replace(request.program.limits, time=min(request.program.limits.time, TRIAL_S))
        steps = None if request.runs_whole else TRIAL_STEPS
        arm = replace(arm, steps=steps, repeats=1, program=replace(request.program, limits=limits))
        trial = replace(case.experiment, arms=(arm,), comparisons={})
        (run,), _ = run_experiment(trial, LocalExecutor(case.workspace_of))
        if run.record.status in ("refused", "raised", "crashed", "no-environment"):
            return run.record
    return None


def _definition(given: Script, draft: Path, secrets: CaseSecrets, say: Say) -> dict[str, Any]:
    options, compares = given.options, "before" in given.specs
    arm_specs = {name: given.spec_of(name) for name in (ARMS if compares else ("main",))}
    environments, installed = {}, set[str]()
    arms: dict[str, Any] = {arm: {"environment": arm if compares else "main"} for arm in ARMS}
    for name, spec in arm_specs.items():
        spec.refuse_options("in a case")
        version = version_named(spec.python)
        packages = packages_for(given, name, version, say)
        patches = [path.name for path in spec.patches]
        if compiled_patches(given, name):  # the case keeps the wheel that is built
            packages = [*install(given, name, say).packages]
            patches *= not any(Diff.from_file(path).needs_a_build for path in spec.patches)
        for path in spec.patches:
            copy(path, draft / path.name)
        environments[name] = _environment(spec, version, packages, draft, secrets)
        built = "; ".join(p.described(whole=True) for p in packages if isinstance(p, LocalWheel))
        own: dict[str, Any] = {"description": built, "patches": patches}
        for arm in [name] if compares else ARMS:
            arms[arm] |= {key: value[:] for key, value in own.items() if value}
        installed |= _installed_beside(given, name, say)
    for arm in (arm for arm in arm_specs if arm_specs[arm].program):
        if not given.reproduction.script:
            raise InputError(f"--{arm}: the arms of a case share one command. Give it once.")
        own = _reproduction(given.reproduction_of(arm), installed, draft, secrets, say)
        arms[arm]["script"] = own["script"]
    limits = given.program_of("check").limits
    fix = "What the fix does." + " The script can tell the arms by LEAKLAB_ARM." * (not compares)
    reproduction = _reproduction(given.reproduction, installed, draft, secrets, say)
    return {
        "title": f"A leak in {given.name}",
        "bug": {"summary": "What goes wrong."},
        "fix": {"summary": fix},
        "question": options.question,
        **reproduction,
        **({"secret_files": secrets.files} if secrets.files else {}),
        "environments": environments,
        "arms": arms,
        "comparisons": {"fix": {"evidence": _evidence(given) if compares else "script"}},
        "scales": {"quick": _scale(options)},
        "limits": vars(limits) | {"memory": f"{-(-limits.memory // 2**20)}MiB"},
    }


def _evidence(given: Script) -> str:
    before, after = map(given.spec_of, ARMS)
    if before.patches != after.patches:
        return "patched"
    if len({(*map(str, one.sources), *one.conda, one.python) for one in (before, after)}) == 1:
        return "workaround"
    return (
        "released" if all(isinstance(s, Requirement) for s in given.sources(*ARMS)) else "patched"
    )


def _scale(options: Options) -> dict[str, float]:
    steps: dict[str, float] = {"steps": options.steps} if options.steps else {}
    if options.question != "growth":
        return steps | {"repeats": LEVEL_REPEATS}
    return (steps or {"time_budget": options.budget}) | {"repeats": 2}


def _installed_beside(given: Script, arm: str, say: Say) -> set[str]:
    """Modules under test that lie beside the script too. A copy in the case would hide them."""
    script = given.reproduction_of(arm).script
    if not script or local_imports(script) == [script] or not given.spec_of(arm).has_packages:
        return set()
    return {module.partition(".")[0] for module in install(given, arm, say).modules}


def _reproduction(
    reproduction: Reproduction,
    installed: Collection[str],
    draft: Path,
    secrets: CaseSecrets,
    say: Say,
) -> dict[str, Any]:
    script, sampling = reproduction.script, reproduction.sampling
    argv = secrets.in_argv(copy_inputs(reproduction, installed, draft, secrets, say))
    keys: dict[str, Any] = (
        {"script": script.name, "arguments": argv} if script else {"command": argv}
    )
    keys["loop"] = reproduction.loop
    if sampling:
        keys["sampling"] = sampling.model_dump(exclude_defaults=True)
        if sampling.client:
            keys["sampling"]["client"] = secrets.in_shell(sampling.client)
        if sampling.request:
            keys["sampling"]["request"] = secrets.in_argv([sampling.request])[0]
    return {key: value for key, value in keys.items() if value}


def _environment(
    spec: ArmSpec, version: str, packages: Sequence[Installable], draft: Path, secrets: CaseSecrets
) -> dict[str, Any]:
    wheels = []
    for package in packages:
        if isinstance(package, LocalWheel):
            # A fix rarely changes the version, so each build has a folder of its own.
            wheels.append(f"{hash_file(package.path)[:8]}/{package.path.name}")
            copy(package.path, draft / WHEELS_FOLDER / wheels[-1])
        elif package.url:
            raise InputError(
                f"{package.name}: a lock holds no URL. Download it, and name the file."
            )
    environment = Environment(
        python=version,
        conda=tuple(spec.conda),
        pip=tuple(pip_requirements(packages)),
        wheels=tuple(wheels),
        variables=secrets.in_variables(spec.variables),
    )
    return environment.model_dump(mode="json", exclude_defaults=True)
