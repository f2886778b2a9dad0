"""Environments that a command line asks for: a Python, and packages on top of it."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from leaklab.cases.folder import WHEELS_FOLDER
from leaklab.cases.recipes import Environment
from leaklab.environments import cache
from leaklab.environments.diffs import Diff, patch_all, patched_source
from leaklab.environments.installers.pypi import wheel_requirement
from leaklab.environments.installers.uv import install_pins, uv
from leaklab.environments.lockfile import Lock, write_lock
from leaklab.environments.sources import Source, wheel_of
from leaklab.errors import InputError, LeaklabError
from leaklab.files import find_program, hash_file, hash_value, write_atomically

OLDEST_PYTHON = Version("3.6")
Say = Callable[[str], None]


def is_version(python: str) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d+){0,2}", python))


def python_for(wanted: str | None, say: Say) -> Path:
    """Ours, a version from conda-forge, or an interpreter that the user has."""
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
    ask = [str(python), "-Sc", "import sys; print('%d.%d' % sys.version_info[:2])"]
    try:
        done = subprocess.run(
            ask, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60, check=False
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        done = None
    if done is None or not is_version(done.stdout.strip()):
        raise InputError(f"{python}: does not run as a Python. Give a version, or another path.")
    return done.stdout.strip()


def _from_conda_forge(version: str, say: Say) -> Path:
    try:
        return conda_environment(version, [], [], say)
    except LeaklabError as error:
        raise LeaklabError(f"Python {version} cannot be had; check the version.\n{error}") from None


def conda_environment(
    version: str | None, conda: Sequence[str], sources: Sequence[Source], say: Say
) -> Path:
    """Where it has its Python, if it has one. It is solved once, and pip replaces none of it."""
    from leaklab.environments.build import interpreter_for, solve  # rattler is slow to import

    pip = [str(source) for source in sources if isinstance(source, Requirement)]
    wheels = [
        wheel_of(source, python_for(version, say), say)
        for source in sources
        if not isinstance(source, Requirement)
    ]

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
    return interpreter_for(Lock.model_validate_json((folder / "lock.json").read_bytes()), folder)


def environment_with(
    python: Path, sources: Sequence[Source], say: Say, patches: Sequence[Path] = ()
) -> Path:
    """The interpreter of a virtual environment with these packages and no others."""
    diffs = [*map(Diff, patches)]
    if not any(diff.needs_a_build for diff in diffs):
        return environment_holding(python, sources, (), say, diffs)[0]
    held = environment_holding(python, sources, (), say)[1]
    named = {canonicalize_name(s.name): s for s in sources if isinstance(s, Requirement)}
    exact = [pin for name in named for pin in held if pin.startswith(f"{name}==")]
    pin, folder = patched_source(exact, diffs, say)
    others = [
        source for source in sources if source is not named[canonicalize_name(pin.split("=")[0])]
    ]
    return environment_holding(python, [*others, folder], held, say)[0]


def environment_holding(
    python: Path,
    sources: Sequence[Source],
    held: Sequence[str],
    say: Say,
    diffs: Sequence[Diff] = (),
) -> tuple[Path, list[str]]:
    """The same with its pins, which are the `held` ones wherever the requirements allow."""
    lines, hashes = [], []
    for source in sources:
        if isinstance(source, Requirement):
            lines.append(str(source))
        else:
            wheel = wheel_of(source, python, say)
            lines.append(wheel_requirement(wheel))
            hashes.append(hash_file(wheel))
    base = [str(python.resolve()), python.stat().st_mtime_ns, hashes]
    floating = any(isinstance(source, Requirement) and _floats(source) for source in sources)
    pins = _pins(python, lines, held, hash_value([base, lines, *held])[:16], floating=floating)

    def build(folder: Path) -> None:
        say(f"installing {', '.join(line.partition(' @ ')[0] for line in lines)}")
        uv(python, "venv", "--allow-existing", "--no-project", folder)
        # uv knows a local wheel by its path and date, and a rebuilt one may have both.
        refresh = [f"--refresh-package={pin.split()[0]}" for pin in pins if " @ file:" in pin]
        install_pins(folder / "bin" / "python", *refresh, lines=pins)
        if diffs:
            patch_all(diffs, next(folder.glob("lib/python*/site-packages")), say)

    key = hash_value([base, pins, *(hash_file(diff.path) for diff in diffs)])[:16]
    folder = cache.cached("environments", key, build)
    return folder / "bin" / "python", pins


def _floats(requirement: Requirement) -> bool:
    exact = (s.operator in ("==", "===") and "*" not in s.version for s in requirement.specifier)
    return not (requirement.url or any(exact))


def _pins(
    python: Path, lines: Sequence[str], held: Sequence[str], key: str, *, floating: bool
) -> list[str]:
    """A bare name means today's release, so it is resolved whenever the index answers."""
    path = cache.cached("requests", key, lambda _: None) / "pins.txt"
    if floating or not path.exists():
        try:
            # uv keeps what it can of the pins in the file that it is to write.
            with tempfile.NamedTemporaryFile("w", suffix=".txt") as earlier:
                print(*held, sep="\n", file=earlier, flush=True)
                flags = ("--no-header", "--no-annotate", "--output-file", earlier.name)
                write_atomically(path, uv(python, "pip", "compile", "-", *flags, lines=lines))
        except (LeaklabError, OSError):
            if not path.exists():
                raise
    return path.read_text(encoding="utf-8").splitlines()
