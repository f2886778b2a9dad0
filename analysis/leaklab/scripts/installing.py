"""Make the environment of a script's arm, and name what it has."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from leaklab.environments.on_demand import (
    conda_environment,
    environment_with,
    is_version,
    python_for,
    version_named,
    version_of,
)
from leaklab.environments.wheels import Installable, LocalWheel, Say, with_extras
from leaklab.errors import InputError, LeaklabError
from leaklab.masking import mask
from leaklab.scripts.imports import installed_in, prefer_installed
from leaklab.scripts.script import Installed, Script

MOST_NAMED = 6
_CONDA_NAME = re.compile(r"[^\w.-]")


def install(script: Script, arm: str, say: Say) -> Installed:
    """Make an arm's environment, or take the caller's Python if it names no packages."""
    spec, reproduction = script.spec_of(arm), script.reproduction_of(arm)
    python = python_for(spec.python, say) if not spec.conda else Path(sys.executable)
    if not spec.has_packages:
        return Installed(python)
    try:
        if spec.conda:
            needs_python = spec.python or reproduction.script or spec.sources  # a command may not
            version = version_named(spec.python) if needs_python else None
            packages = packages_for(script, arm, version, say)
            python = conda_environment(version, spec.conda, packages, say)
        else:
            packages = script.packages_of(arm, python, say)
            python = environment_with(python, packages, say, spec.patches, spec.options)
    except InputError:
        raise
    except LeaklabError as error:
        typed = " ".join(f"--{f} {spec}" for f in ("with", arm) for spec in script.specs.get(f, ()))
        raise LeaklabError(
            f"{typed or arm}: cannot be installed; check the names and versions.\n{error}"
        ) from None
    tested = packages if arm == "check" else under_test(script, arm, packages)
    names = [package.name for package in tested] + [_CONDA_NAME.split(s)[0] for s in spec.conda]
    return Installed(python, packages, prefer_installed(reproduction.script, python, names))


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
