"""Write a script's case down as a case folder, with locked environments."""

import io
import shutil
import tempfile
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from ruamel.yaml import YAML

from leaklab.cases.folder import WHEELS_FOLDER, load_folder
from leaklab.cases.model import MAX_STEPS
from leaklab.cases.recipes import Environment
from leaklab.environments import cache
from leaklab.environments.build import solve
from leaklab.environments.lockfile import write_lock
from leaklab.environments.on_demand import Say, is_version, python_for, version_of
from leaklab.environments.sources import wheel_of
from leaklab.errors import InputError
from leaklab.files import hash_file
from leaklab.measure.process.program import Reproduction
from leaklab.scripts.imports import local_imports
from leaklab.scripts.script import ARMS, Script
from leaklab.scripts.sides import Side


def write_case(folder: Path, given: Script, say: Say) -> None:
    """The folder appears whole or not at all."""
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
        yaml.dump(_definition(given, draft, say), text)
        (draft / "case.yaml").write_text(text.getvalue(), encoding="utf-8")
        case = load_folder(draft)
        for key, environment in case.case.environments.items():
            say(f"locking {key}")
            write_lock(case.lock_path(key), solve(environment, draft))
        draft.replace(folder)


def _definition(given: Script, draft: Path, say: Say) -> dict[str, Any]:
    options, compares = given.options, "before" in given.specs
    sides = {name: given.side_of(name) for name in (ARMS if compares else ("main",))}
    if patches := [path.name for side in sides.values() for path in side.patches]:
        raise InputError(f"{patches[0]}: a case lists its edits under `patches`. Add them there.")
    environments = {name: _environment(side, draft, say) for name, side in sides.items()}
    arms: dict[str, Any] = {arm: {"environment": arm if compares else "main"} for arm in ARMS}
    for arm in (arm for arm in sides if sides[arm].program):
        if not given.reproduction.script:
            raise InputError(f"--{arm}: the arms of a case share one command. Give it once.")
        arms[arm]["script"] = _reproduction(given.reproduction_of(arm), draft)["script"]
    released = all(isinstance(source, Requirement) for source in given.sources(*ARMS))
    evidence = ("released" if released else "patched") if compares else "script"
    if compares and len({(*map(str, s.sources), *s.conda, s.python) for s in sides.values()}) == 1:
        evidence = "workaround"
    limits = given.folder.case.limits
    fix = "What the fix does." + (
        "" if compares else " The script can tell the arms by LEAKLAB_ARM."
    )
    return {
        "title": f"A leak in {given.name}",
        "bug": {"summary": "What goes wrong."},
        "fix": {"summary": fix},
        "question": "growth",
        **_reproduction(given.reproduction, draft),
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


def _reproduction(reproduction: Reproduction, draft: Path) -> dict[str, Any]:
    """Files that the words name are copied in, since a case runs in its own folder."""
    script = reproduction.script
    if script:
        for path in local_imports(script):
            _copy(path, draft / path.relative_to(script.parent))
    words = []
    for index, word in enumerate(reproduction.arguments):
        path = Path(word)
        if _is_ours(path) and (script or index or "/" in word):
            _copy(path, draft / path.name)
            word = f"./{path.name}"
        words.append(word)
    keys: dict[str, Any] = (
        {"script": script.name, "arguments": words} if script else {"command": words}
    )
    keys["loop"] = reproduction.loop
    if reproduction.sampling:
        keys["sampling"] = reproduction.sampling.model_dump(exclude_defaults=True)
    return {key: value for key, value in keys.items() if value}


def _is_ours(path: Path) -> bool:
    try:
        return path.is_file() and path.absolute().is_relative_to(Path.cwd())
    except OSError:  # a word too long to be a file's name
        return False


def _copy(path: Path, to: Path) -> None:
    if to.exists() and hash_file(to) != hash_file(path):
        raise InputError(
            f"{path}: the case would have two different files of that name. Rename one."
        )
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(path, to)


def _environment(side: Side, draft: Path, say: Say) -> dict[str, Any]:
    version = side.python or ""
    if not is_version(version):
        version = version_of(python_for(side.python, say))
    pip, wheels = [], []
    for source in side.sources:
        if isinstance(source, Requirement):
            if source.url:
                raise InputError(
                    f"{source.name}: a lock holds no URL. Download it, and name the file."
                )
            pip.append(str(source))
            continue
        wheel = wheel_of(source, python_for(version, say), say)
        # A fix rarely changes the version, so each build has a folder of its own.
        name = f"{hash_file(wheel)[:8]}/{wheel.name}"
        _copy(wheel, draft / WHEELS_FOLDER / name)
        wheels.append(name)
    environment = Environment(
        python=version,
        conda=tuple(side.conda),
        pip=tuple(pip),
        wheels=tuple(wheels),
        variables=side.variables,
    )
    return environment.model_dump(mode="json", exclude_defaults=True)
