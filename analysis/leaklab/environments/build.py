"""From a request to a lock, and from a lock to an interpreter."""

import subprocess
import tempfile
from pathlib import Path

from leaklab.cases.folder import WHEELS_FOLDER
from leaklab.cases.model import Environment
from leaklab.environments import cache, conda, pypi
from leaklab.environments.lockfile import Lock, PipPackage, requested_by, wheels_of
from leaklab.errors import LeaklabError


def solve(environment: Environment, folder: Path) -> Lock:
    """`folder` is the case's, which holds any wheels of its own."""
    version = environment.python or ""
    python_spec = (
        f"python {version}.*" if version.replace(".", "").isdigit() else f"python {version}"
    )
    conda_packages = conda.solve([python_spec, *environment.conda])
    pip_packages: tuple[PipPackage, ...] = ()
    if environment.pip or environment.wheels:
        wheels = [folder / WHEELS_FOLDER / name for name in environment.wheels]
        with tempfile.TemporaryDirectory(dir=cache.cache_root() / "downloads") as prefix:
            conda.install(conda_packages, Path(prefix))
            pip_packages = pypi.resolve(environment.pip, wheels, Path(prefix, "bin", "python"))
    return Lock(
        platform=conda.platform(),
        requested=requested_by(environment),
        conda=conda_packages,
        pip=pip_packages,
        wheels=wheels_of(environment, folder),
    )


def interpreter_for(lock: Lock, folder: Path) -> Path:
    """The locked environment's Python. Nothing is solved: the lock is met or this fails."""

    def build(prefix: Path) -> None:
        if lock.platform != conda.platform():
            raise LeaklabError(
                f"The lock is for {lock.platform}, and this machine is {conda.platform()}. "
                "Run `leaklab lock --update` here."
            )
        conda.install(lock.conda, prefix)
        wheels = {folder / WHEELS_FOLDER / wheel.file: wheel.sha256 for wheel in lock.wheels}
        pypi.install(lock.pip, wheels, prefix / "bin" / "python")
        _compile_bytecode(prefix)

    return cache.cached("environments", lock.key, build) / "bin" / "python"


def _compile_bytecode(prefix: Path) -> None:
    """Or the first run would, and with PyTorch it would be 20 MiB larger than its repeats."""
    packages = {str(path.resolve()) for path in prefix.glob("lib/python*/site-packages")}
    command = [str(prefix / "bin" / "python"), "-I", "-m", "compileall", "-qq", "-j0", *packages]
    # Packages ship files that are not meant to compile, so the status means nothing.
    subprocess.run(command, capture_output=True, check=False)
