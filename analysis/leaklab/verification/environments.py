"""Put the packages that a user names on top of a case's locked environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from leaklab.environments import cache
from leaklab.environments.build import interpreter_for, solve
from leaklab.environments.lockfile import Lock, write_lock
from leaklab.environments.on_demand import is_version, pip_requirements, python_for
from leaklab.environments.patched_releases import release_for
from leaklab.environments.patches import Diff
from leaklab.environments.sources import is_exact
from leaklab.environments.wheels import Installable, LocalWheel, Say, packages_of
from leaklab.errors import InputError
from leaklab.experiment.cases.folder import CaseFolder
from leaklab.experiment.cases.recipes import Environment
from leaklab.files import hash_file, hash_value
from leaklab.scripts.arms import conda_name
from leaklab.scripts.imports import modules_of, versions_in
from leaklab.verification.request import Change
from leaklab.workflow.planning.plan import environment_for


@dataclass(frozen=True)
class ArmEnvironment:
    source: Lock | Path
    names: tuple[str, ...] = ()
    """Of what the user has put into it."""
    replaced: tuple[str, ...] = ()
    """The modules that those take the place of."""


def environment_with(
    folder: CaseFolder, change: Change, compiled: Sequence[Diff], say: Say
) -> ArmEnvironment:
    """Return the environment of a changed arm.

    The release that the `compiled` patches are for is built from source, with the arm's own ones.
    """
    spec, lock = change.spec, environment_for({}, folder, change.base)
    has_packages = spec.has_packages or change.go_modules or compiled
    if spec.python and not is_version(spec.python):
        lock = python_for(spec.python, say)
    elif spec.python or has_packages:
        has_packages = True
    if not has_packages:
        return ArmEnvironment(lock, ("your interpreter",) * bool(spec.python))
    if not isinstance(lock, Lock):
        raise InputError(
            f"{folder.name}: the arm {change.base} runs in an installed interpreter, and leaklab "
            "installs nothing into one. Install the fix into another, and name its Python."
        )
    own = folder.case.environments[folder.case.environment_of(change.base)]
    wanted = own.model_copy(
        update={
            "python": spec.python or own.python,
            "conda": _replaced(own.conda, spec.conda),
            "go": _replaced(own.go, change.go_modules),
        }
    )
    moved = _on_top(lock, wanted, (), folder, say) if wanted != own else lock
    packages: list[Installable] = []
    if spec.sources:
        packages = packages_of((), spec.sources, interpreter_for(moved, folder.path), say)
        moved = _on_top(moved, wanted, packages, folder, say)
    names = [*(p.name for p in packages), *map(conda_name, spec.conda)]
    python = interpreter_for(moved, folder.path)
    versions = versions_in(python, names)
    shown = [p.described() for p in packages if isinstance(p, LocalWheel)]
    shown += [
        f"{p.name} {versions.get(p.name, '')}" for p in packages if isinstance(p, Requirement)
    ]
    shown += [*spec.conda, *change.go_modules, *[f"Python {spec.python}"] * bool(spec.python)]
    replaced = (*modules_of(python, names), *(one.partition("@")[0] for one in change.go_modules))
    if compiled:
        asked = [*names, *(Requirement(line).name for line in own.pip), *map(conda_name, own.conda)]
        release = release_for(compiled, versions_in(python, asked), spec.options.indexes, say)
        wheel = release.wheel(change.diffs, python, say)
        moved = _on_top(moved, wanted, [wheel], folder, say)
        shown.append(f"{release.name} {release.version} built from source")
    return ArmEnvironment(moved, tuple(shown), replaced)


def _replaced(specs: Sequence[str], others: Sequence[str]) -> tuple[str, ...]:
    def name(spec: str) -> str:
        return spec.partition("@")[0] if "@" in spec else conda_name(spec)

    return (*(spec for spec in specs if name(spec) not in map(name, others)), *others)


def _on_top(
    lock: Lock, wanted: Environment, packages: Sequence[Installable], folder: CaseFolder, say: Say
) -> Lock:
    """Solve it once, unless a package has no exact version and so may have a new release."""
    names = {package.name for package in packages}
    kept = [w.file for w in lock.wheels if parse_wheel_filename(Path(w.file).name)[0] not in names]
    wheels = [package.path.absolute() for package in packages if isinstance(package, LocalWheel)]
    pip = pip_requirements(packages)
    wanted = wanted.model_copy(update={"pip": (*pip,), "wheels": (*kept, *map(str, wheels))})

    def solved() -> Lock:
        say(f"adding {', '.join(sorted(names)) or 'your change'} to the case's environment")
        return solve(wanted, folder.path, lock)

    if not all(is_exact(package) for package in packages if isinstance(package, Requirement)):
        return solved()
    key = hash_value([lock.model_dump(), wanted.model_dump(), *map(hash_file, wheels)])[:16]
    entry = cache.cached("requests", key, lambda to: write_lock(to / "lock.json", solved()))
    return Lock.model_validate_json((entry / "lock.json").read_bytes())
