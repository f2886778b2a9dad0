"""Write a script's case down as a case folder, with locked environments."""

import io
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from ruamel.yaml import YAML

from leaklab.cases.folder import WHEELS_FOLDER, load_folder
from leaklab.cases.model import MAX_STEPS
from leaklab.cases.recipes import Environment
from leaklab.engine.run import make_run
from leaklab.engine.spec import RunSpec
from leaklab.engine.workspaces import workspace_of
from leaklab.environments import cache
from leaklab.environments.build import solve
from leaklab.environments.lockfile import read_lock, write_lock
from leaklab.environments.on_demand import pip_requirements, version_named
from leaklab.environments.wheels import LocalWheel, Package, Say
from leaklab.errors import InputError
from leaklab.files import hash_file
from leaklab.measure.process.program import Reproduction
from leaklab.results.runs import RunRecord
from leaklab.scripts.imports import local_imports
from leaklab.scripts.installing import install, packages_for
from leaklab.scripts.new.files import copy, copy_inputs
from leaklab.scripts.new.secrets import CaseSecrets
from leaklab.scripts.script import Script
from leaklab.scripts.sides import ARMS, Side

TRIAL_STEPS, TRIAL_S = 2, 60


def write_case(folder: Path, given: Script, say: Say) -> CaseSecrets:
    """The folder appears whole or not at all. Return what was kept out of it."""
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
    """Of a few steps of each arm. One that is merely slow, or meets a limit, can run."""
    folder = load_folder(path).on("llvm")
    for arm in folder.case.arms:
        say(f"trying {arm}")
        lock = read_lock(folder, folder.case.environment_of(arm))
        spec = RunSpec(folder, "llvm", "quick", arm, 1, lock)
        limits = replace(spec.request.limits, time=min(spec.request.limits.time, TRIAL_S))
        request = replace(spec.request, steps=TRIAL_STEPS, limits=limits)
        record = make_run(request, workspace_of(spec)).record
        if record.status in ("refused", "raised", "crashed", "no-environment"):
            return record
    return None


def _definition(given: Script, draft: Path, secrets: CaseSecrets, say: Say) -> dict[str, Any]:
    options, compares = given.options, "before" in given.specs
    sides = {name: given.side_of(name) for name in (ARMS if compares else ("main",))}
    if patches := [path.name for side in sides.values() for path in side.patches]:
        raise InputError(f"{patches[0]}: a case lists its edits under `patches`. Add them there.")
    environments, installed = {}, set[str]()
    arms: dict[str, Any] = {arm: {"environment": arm if compares else "main"} for arm in ARMS}
    for name, side in sides.items():
        side.refuse_options("in a case")
        version = version_named(side.python)
        packages = packages_for(given, name, version, say)
        environments[name] = _environment(side, version, packages, draft, secrets)
        built = [p.described(whole=True) for p in packages if isinstance(p, LocalWheel)]
        for arm in ([name] if compares else ARMS) if built else ():
            arms[arm]["description"] = "; ".join(built)
        installed |= _installed_beside(given, name, say)
    for arm in (arm for arm in sides if sides[arm].program):
        if not given.reproduction.script:
            raise InputError(f"--{arm}: the arms of a case share one command. Give it once.")
        own = _reproduction(given.reproduction_of(arm), installed, draft, secrets, say)
        arms[arm]["script"] = own["script"]
    released = all(isinstance(source, Requirement) for source in given.sources(*ARMS))
    evidence = ("released" if released else "patched") if compares else "script"
    if compares and len({(*map(str, s.sources), *s.conda, s.python) for s in sides.values()}) == 1:
        evidence = "workaround"
    limits = given.folder.case.limits
    fix = "What the fix does." + (
        "" if compares else " The script can tell the arms by LEAKLAB_ARM."
    )
    reproduction = _reproduction(given.reproduction, installed, draft, secrets, say)
    return {
        "title": f"A leak in {given.name}",
        "bug": {"summary": "What goes wrong."},
        "fix": {"summary": fix},
        "question": "growth",
        **reproduction,
        **({"secret_files": secrets.files} if secrets.files else {}),
        "environments": environments,
        "arms": arms,
        "comparisons": {"fix": {"evidence": evidence}},
        "scales": {
            "quick": (
                {"steps": options.steps} if options.steps else {"time_budget": options.budget}
            )
            | {"repeats": 2}
        },
        "limits": {
            "memory": f"{-(-limits.memory // 2**20)}MiB",
            "processes": limits.processes,
            "time": limits.time,
        },
    }


def _installed_beside(given: Script, arm: str, say: Say) -> set[str]:
    """Modules under test that lie beside the script too. A copy in the case would hide them."""
    script = given.reproduction_of(arm).script
    if not script or local_imports(script) == [script] or not given.side_of(arm).has_packages:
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
    words = secrets.in_words(copy_inputs(reproduction, installed, draft, secrets, say))
    keys: dict[str, Any] = (
        {"script": script.name, "arguments": words} if script else {"command": words}
    )
    keys["loop"] = reproduction.loop
    if sampling:
        keys["sampling"] = sampling.model_dump(exclude_defaults=True)
        if sampling.client:
            keys["sampling"]["client"] = secrets.in_shell(sampling.client)
        if sampling.request:
            keys["sampling"]["request"] = secrets.in_words([sampling.request])[0]
    return {key: value for key, value in keys.items() if value}


def _environment(
    side: Side, version: str, packages: Sequence[Package], draft: Path, secrets: CaseSecrets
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
        conda=tuple(side.conda),
        pip=tuple(pip_requirements(packages)),
        wheels=tuple(wheels),
        variables=secrets.in_variables(side.variables),
    )
    return environment.model_dump(mode="json", exclude_defaults=True)
