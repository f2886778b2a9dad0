"""Make the environment of a script's arm, and name what it has."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from leaklab.environments.on_demand import (
    conda_environment,
    environment_holding,
    is_version,
    python_for,
    version_named,
    version_of,
)
from leaklab.environments.patched_releases import release_for
from leaklab.environments.patches import Diff
from leaklab.environments.wheels import Installable, LocalWheel, Say, with_extras
from leaklab.errors import InputError, LeaklabError
from leaklab.masking import mask
from leaklab.scripts.arms import conda_name, flag_of
from leaklab.scripts.imports import installed_in, prefer_installed, versions_in
from leaklab.scripts.script import Installed, Script

MOST_NAMED = 6


def install(script: Script, arm: str, say: Say) -> Installed:
    """Make an arm's environment, or take the caller's Python if it names no packages."""
    spec, reproduction = script.spec_of(arm), script.reproduction_of(arm)
    python = python_for(spec.python, say) if not spec.conda else Path(sys.executable)
    if not spec.has_packages:
        return Installed(python)
    try:
        python, packages = _environment(script, arm, python, say)
    except InputError:
        raise
    except LeaklabError as error:
        typed = (f"--{flag_of(f)} {one}" for f in ("with", arm) for one in script.specs.get(f, ()))
        raise LeaklabError(
            f"{' '.join(typed) or arm}: cannot be installed; check the names and versions.\n{error}"
        ) from None
    tested = packages if arm == "check" else under_test(script, arm, packages)
    names = [package.name for package in tested] + [*map(conda_name, spec.conda)]
    return Installed(python, packages, prefer_installed(reproduction.script, python, names))


def _environment(script: Script, arm: str, base: Path, say: Say) -> tuple[Path, list[Installable]]:
    """Return the Python of the arm's environment, and the packages that it was made from."""
    spec, version = script.spec_of(arm), None
    if spec.conda:
        needs_python = spec.python or script.reproduction_of(arm).script or spec.sources
        version = version_named(spec.python) if needs_python or spec.patches else None
        packages = packages_for(script, arm, version, say)
    else:
        packages = script.packages_of(arm, base, say)

    def made(diffs: Sequence[Diff], held: Sequence[str] = ()) -> tuple[Path, list[str]]:
        if spec.conda:
            return conda_environment(version, spec.conda, packages, say, diffs), []
        return environment_holding(base, packages, spec.options, held, say, diffs)

    own, held = [*map(Diff.from_file, spec.patches)], list[str]()
    if compiled := compiled_patches(script, arm):
        is_own = any(diff.needs_a_build for diff in own)
        stock, held = made(())
        names = [p.name for p in packages if isinstance(p, Requirement)]
        versions = versions_in(stock, [*names, *map(conda_name, spec.conda)])
        try:
            release = release_for(compiled, versions, spec.options.indexes, say)
        except LeaklabError:
            if is_own:  # another arm's patch may be for a release that this arm does not have
                raise
        else:
            packages = _with_wheel(packages, release.wheel(own if is_own else (), stock, say))
            own = [] if is_own else own
    return made(own, held)[0], packages


def compiled_patches(script: Script, arm: str) -> list[Diff]:
    """Return the arm's patches if they change compiled code, or else those of an arm that do.

    Both arms are then built from source, so that the compiler and its flags are no difference.
    """
    for name in (arm, *script.arm_specs):
        diffs = [*map(Diff.from_file, script.spec_of(name).patches)]
        if any(diff.needs_a_build for diff in diffs):
            return diffs
    return []


def _with_wheel(packages: Sequence[Installable], wheel: LocalWheel) -> list[Installable]:
    replaced = [one for one in packages if canonicalize_name(one.name) == wheel.name]
    extras = frozenset(extra for one in replaced for extra in one.extras)
    return [*(one for one in packages if one not in replaced), replace(wheel, extras=extras)]


def under_test(script: Script, arm: str, packages: Sequence[Installable]) -> list[Installable]:
    """Keep the packages that are the arm's own, and all that were built."""
    shared = len(packages) - len(script.sources(arm))
    return [p for at, p in enumerate(packages) if at >= shared or isinstance(p, LocalWheel)]


def packages_for(script: Script, arm: str, version: str | None, say: Say) -> list[Installable]:
    """Return an arm's packages. That Python is fetched only if there is something to build."""
    builds = any(not isinstance(source, Requirement) for source in script.spec_of(arm).sources)
    return script.packages_of(arm, python_for(version if builds else None, say), say)


def names_of(script: Script, arm: str, installed: Installed) -> tuple[str, ...]:
    """Name an arm's versions, commits, patches and variables, its own ones first."""
    spec, packages = script.spec_of(arm), installed.packages
    distributions = installed_in(installed.python) if packages else []
    versions = {canonicalize_name(one.name): one.version for one in distributions}

    def name(package: Installable) -> str:
        if isinstance(package, LocalWheel):
            return package.described()
        version = versions.get(canonicalize_name(package.name))
        return f"{with_extras(package)}=={version}" if version else ""

    first = under_test(script, arm, packages)
    names = [*filter(None, dict.fromkeys(map(name, (*first, *packages)))), *spec.conda]
    if len(names) > MOST_NAMED:
        names[MOST_NAMED - 1 :] = [f"{len(names) - MOST_NAMED + 1} more"]
    names += [path.name for path in (*spec.patches, spec.program) if path]
    for flag in (flag for flag in (arm, "with") if flag in script.arm_specs):
        variables = script.arm_specs[flag].variables
        names += [f"{key}={mask(value, key)}" for key, value in variables.items()]
        if python := script.arm_specs[flag].python:
            names.append(f"Python {python if is_version(python) else version_of(installed.python)}")
    return tuple(names)
