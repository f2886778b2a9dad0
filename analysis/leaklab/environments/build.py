"""Solve an environment into a lock, and install a lock into the cache."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from leaklab.environments import cache
from leaklab.environments.installers import conda, gomodules, index, pypi
from leaklab.environments.installers.process import run_tool
from leaklab.environments.lockfile import (
    CondaPackage,
    GoModule,
    Lock,
    PipPackage,
    requested_by,
    wheels_of,
)
from leaklab.environments.patches import Diff, patch_all
from leaklab.environments.wheels import Say
from leaklab.errors import LeaklabError
from leaklab.experiment.cases.folder import WHEELS_FOLDER
from leaklab.experiment.cases.recipes import Environment
from leaklab.files import hash_value
from leaklab.store.runs import version_in


def solve(environment: Environment, folder: Path, held: Lock | None = None) -> Lock:
    """Return the lock of an environment. `folder` is the case's, which holds its own wheels.

    With a `held` lock, the environment's packages go on top of it, and as little moves as can.
    """
    conda_packages = _conda_packages(environment, held)
    pip_packages: tuple[PipPackage, ...] = ()
    go_modules: tuple[GoModule, ...] = ()
    needs_pip = environment.pip or environment.wheels or (held and held.pip)
    if needs_pip or environment.go:
        with tempfile.TemporaryDirectory(dir=cache.cache_root() / "downloads") as name:
            prefix = Path(name)
            conda.install(conda_packages, prefix)
            if needs_pip:
                wheels = [folder / WHEELS_FOLDER / wheel for wheel in environment.wheels]
                pip_packages = pypi.resolve(environment.pip, wheels, prefix / "bin/python", held)
            if environment.go:
                go_modules = gomodules.resolve(environment.go, prefix)
    return Lock(
        platform=conda.platform(),
        requested=requested_by(environment),
        conda=conda_packages,
        pip=pip_packages,
        wheels=wheels_of(environment, folder),
        go=go_modules,
    )


def _conda_packages(environment: Environment, held: Lock | None) -> tuple[CondaPackage, ...]:
    def of_conda(requested: Sequence[str]) -> list[str]:
        return [line for line in requested if line.startswith(("python ", "cuda ", "conda "))]

    if held and of_conda(held.requested) == of_conda(requested_by(environment)):
        return held.conda
    specs = [*environment.conda, *(["go"] if environment.go else [])]
    if version := environment.python:
        exact = version.replace(".", "").isdigit()
        specs.insert(0, f"python {version}.*" if exact else f"python {version}")
    if environment.cuda:
        specs.append(f"cuda-version {environment.cuda}.*")
    return conda.solve(specs, environment.cuda, held.conda if held else ())


def with_newer_release(lock: Lock, package: str) -> Lock:
    """Note in the lock a newer release that the solver has silently passed over."""
    locked = version_in(lock.packages, package)
    if locked is None:
        raise LeaklabError(f"It has no package {package}. Correct `package` under `newest`.")
    if not version_in([one for one in lock.packages if one.source == "pip"], package):
        return lock
    newest = index.newest_version(package)
    return lock.model_copy(update={"newer": str(newest) if newest > Version(locked) else None})


def interpreter_for(lock: Lock, folder: Path, diffs: Sequence[Diff] = (), say: Say = print) -> Path:
    """Install the lock once, and return where its Python lies, if it has one.

    Nothing is solved: the lock is met or this fails. With diffs, the environment is its own.
    """

    def build(prefix: Path) -> None:
        if lock.platform != conda.platform():
            raise LeaklabError(
                f"The lock is for {lock.platform}, and this machine is {conda.platform()}. "
                "Run `leaklab lock --update` here."
            )
        conda.install(lock.conda, prefix)
        wheels = {folder / WHEELS_FOLDER / wheel.file: wheel.sha256 for wheel in lock.wheels}
        pypi.install(lock.pip, wheels, prefix / "bin" / "python")
        if diffs:
            patch_all(diffs, next(prefix.glob("lib/python*/site-packages")), say)
        _compile_bytecode(prefix)

    key = hash_value([lock.key, *(diff.text for diff in diffs)])[:16] if diffs else lock.key
    return cache.cached("environments", key, build) / "bin" / "python"


def _compile_bytecode(prefix: Path) -> None:
    """Or the first run would, and with PyTorch it would be 20 MiB larger than its repeats."""
    packages = {str(path.resolve()) for path in prefix.glob("lib/python*/site-packages")}
    if packages:
        script = Path(__file__).with_name("installers") / "bytecode.py"
        store = cache.cache_root() / "downloads" / "bytecode"
        run_tool([prefix / "bin" / "python", "-I", "-S", script, store, *packages])
