"""Make the environments that a command line asks for: a Python, and packages on top of it."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from leaklab.environments import cache
from leaklab.environments.installers.uv import install_pins, settings_for, uv
from leaklab.environments.lockfile import Lock, write_lock
from leaklab.environments.patches import Diff, patch_all
from leaklab.environments.sources import InstallOptions, is_exact
from leaklab.environments.wheels import Installable, LocalWheel, Say, with_extras
from leaklab.errors import InputError, LeaklabError
from leaklab.experiment.cases.folder import WHEELS_FOLDER
from leaklab.experiment.cases.recipes import Environment
from leaklab.files import capture, find_program, hash_file, hash_value, write_atomically
from leaklab.masking import secrets_in

OLDEST_PYTHON = Version("3.6")
NO_OPTIONS = InstallOptions()


def is_version(python: str) -> bool:
    """Tell whether --python was given a version, and not a path."""
    return bool(re.fullmatch(r"\d+(\.\d+){0,2}", python))


def python_for(wanted: str | None, say: Say) -> Path:
    """Return this Python, a version from conda-forge, or an interpreter of the user's."""
    if wanted is None:
        return Path(sys.executable)
    if is_version(wanted):
        if wanted != "3" and Version(wanted) < OLDEST_PYTHON:
            raise InputError(f"--python {wanted}: leaklab measures Python 3.6 and later.")
        return _from_conda_forge(wanted, say)
    python = find_program(f"{wanted}/bin/python" if Path(wanted).expanduser().is_dir() else wanted)
    if python is None:
        raise InputError(
            f"--python {wanted}: is not a program. Give a version such as 3.12, or a Python's path."
        )
    if Version(version_of(python)) < OLDEST_PYTHON:
        raise InputError(f"--python {wanted}: leaklab measures Python 3.6 and later.")
    return python


def version_of(python: Path) -> str:
    """Ask an interpreter for its version, such as 3.12."""
    ask = [str(python), "-Sc", "import sys; print('%d.%d' % sys.version_info[:2])"]
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        if is_version(version := capture(ask, timeout=60).stdout.strip()):
            return version
    raise InputError(f"{python}: does not run as a Python. Give a version, or another path.")


def version_named(wanted: str | None) -> str:
    """Return the version that `python_for` would give, without fetching anything."""
    is_given = wanted and is_version(wanted)
    return str(wanted) if is_given else version_of(python_for(wanted, lambda _: None))


def _from_conda_forge(version: str, say: Say) -> Path:
    try:
        return conda_environment(version, [], [], say)
    except LeaklabError as error:
        raise LeaklabError(f"Python {version} cannot be had; check the version.\n{error}") from None


def conda_environment(
    version: str | None,
    conda: Sequence[str],
    packages: Sequence[Installable],
    say: Say,
    diffs: Sequence[Diff] = (),
) -> Path:
    """Solve and install a conda environment once, and return where its Python lies."""
    from leaklab.environments.build import interpreter_for, solve  # rattler is slow to import

    pip = pip_requirements(packages)
    wheels = [package.path for package in packages if isinstance(package, LocalWheel)]

    def remember(folder: Path) -> None:
        say(f"fetching {', '.join(conda) or f'Python {version}'}")
        (folder / WHEELS_FOLDER).mkdir()
        names = tuple(Path(shutil.copy(wheel, folder / WHEELS_FOLDER)).name for wheel in wheels)
        wanted = Environment.model_construct(
            python=version, conda=tuple(conda), pip=tuple(pip), wheels=names
        )
        write_lock(folder / "lock.json", solve(wanted, folder))

    key = hash_value(["python", version, *conda, *pip, *map(hash_file, wheels)])[:16]
    folder = cache.cached("requests", key, remember)
    lock = Lock.model_validate_json((folder / "lock.json").read_bytes())
    return interpreter_for(lock, folder, diffs, say)


def pip_requirements(packages: Sequence[Installable]) -> list[str]:
    """Return the requirements for an environment that lists its wheels apart."""
    return [
        with_extras(package) if isinstance(package, LocalWheel) else str(package)
        for package in packages
        if isinstance(package, Requirement) or package.extras
    ]


def environment_holding(
    python: Path,
    packages: Sequence[Installable],
    options: InstallOptions,
    held: Sequence[str],
    say: Say,
    diffs: Sequence[Diff] = (),
) -> tuple[Path, list[str]]:
    """Return an environment's Python and pins, which are the `held` ones where they can be."""
    lines = [*map(str, packages)]
    hashes = [hash_file(package.path) for package in packages if isinstance(package, LocalWheel)]
    # One version may be another package on another index.
    places = settings_for(python, options.indexes).variables
    base = [str(python.resolve()), python.stat().st_mtime_ns, hashes, places, options.lines]
    pins = _pins(python, packages, options, held, hash_value([base, lines, *held])[:16])
    checked = [f"{pin} {options.hashes.get(pin, '')}".strip() for pin in pins]

    def build(folder: Path) -> None:
        names = [line.partition("@")[0].strip() for line in lines]
        say(f"installing {', '.join(names) if len(names) < 9 else f'{len(names)} packages'}")
        uv(python, "venv", "--allow-existing", "--no-project", folder)
        # uv knows a local wheel by its path and date, and a rebuilt one may have both.
        refresh = [f"--refresh-package={pin.split()[0]}" for pin in pins if " @ file:" in pin]
        own = folder / "bin" / "python"
        install_pins(own, *refresh, lines=[*options.lines, *checked], indexes=options.indexes)
        if diffs:
            patch_all(diffs, next(folder.glob("lib/python*/site-packages")), say)

    key = hash_value([base, checked, *(diff.text for diff in diffs)])[:16]
    folder = cache.cached("environments", key, build)
    return folder / "bin" / "python", pins


def _pins(
    python: Path,
    wanted: Sequence[Installable],
    options: InstallOptions,
    held: Sequence[str],
    key: str,
) -> list[str]:
    """A bare name means today's release, so it is resolved whenever the index answers."""
    path = cache.cached("requests", key, lambda _: None) / "pins.txt"
    are_exact = all(is_exact(one) for one in wanted if isinstance(one, Requirement))
    if options.lines or not (are_exact and path.exists()):
        try:
            # uv keeps what it can of the pins in the file that it is to write.
            with tempfile.NamedTemporaryFile("w", suffix=".txt") as earlier:
                print(*held, sep="\n", file=earlier, flush=True)
                flags = ("--no-header", "--no-annotate", "--output-file", earlier.name)
                given, indexes = [*options.lines, *map(str, wanted)], options.indexes
                pins = uv(python, "pip", "compile", "-", *flags, lines=given, indexes=indexes)
            if secrets_in(pins):  # such as the password in a wheel's URL
                return pins.splitlines()
            write_atomically(path, pins)
        except (LeaklabError, OSError):
            if not path.exists():
                raise
    return path.read_text(encoding="utf-8").splitlines()
