"""Find what differs between the two arms of a comparison."""

import difflib
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from leaklab.experiment.cases.model import Comparison
from leaklab.experiment.cases.recipes import Patch
from leaklab.experiment.model import Package
from leaklab.tables.findings import JudgedCell

Difference = tuple[str, str | None, str | None]
"""A name, its value before and its value after."""


@dataclass(frozen=True)
class Differences:
    packages: list[Difference]
    variables: list[Difference]
    code: str
    """A unified diff, if the arms have different scripts."""
    patches: list[tuple[str, Patch | str, str]]
    """Each that only one arm has: that arm, the patch, and its edits as a diff."""
    builds: list[tuple[str, str]]
    """Each arm whose build is not the other's, and its command."""


def differences(judged: JudgedCell, comparison: Comparison) -> Differences:
    """Compare the arms' packages, variables, scripts, patches and builds."""
    cell = judged.stored.cell
    case, arms = cell.definition, (comparison.before, comparison.after)
    variables = [case.variables_of(arm, cell.target, cell.scale) for arm in arms]
    old, new = map(case.script_of, arms)
    lines = [cell.sources.get(script, "").splitlines() for script in (old, new)]
    builds = {arm: shlex.join(build.command) for arm in arms if (build := case.build_of(arm))}
    return Differences(
        package_changes(*(judged.stored.records_of(arm)[0].packages for arm in arms)),
        _changes(variables[0], variables[1]),
        "\n".join(difflib.unified_diff(lines[0], lines[1], old, new, lineterm="")),
        [
            (arm, patch, cell.sources.get(patch, "") if isinstance(patch, str) else _edits(patch))
            for arm, other in (arms, arms[::-1])
            for patch in case.arms[arm].patches
            if patch not in case.arms[other].patches
        ],
        [] if builds.get(arms[0]) == builds.get(arms[1]) else list(builds.items()),
    )


def _edits(patch: Patch) -> str:
    hunks = []
    for edit in patch.edits:
        old, new = edit.find.splitlines(), edit.replace.splitlines()
        lines = list(difflib.unified_diff(old, new, n=len(old), lineterm=""))
        hunks.append("\n".join(lines[3:]))  # its head has no true file names or line numbers
    return "\n…\n".join(hunks)


def package_changes(before: Sequence[Package], after: Sequence[Package]) -> list[Difference]:
    """List the packages whose versions or builds differ."""
    return _changes(*({p.name: _version(p) for p in listing} for listing in (before, after)))


def _version(package: Package) -> str:
    return f"{package.version} {package.build}".strip()


def _changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[Difference]:
    both = ((name, before.get(name), after.get(name)) for name in sorted({*before, *after}))
    return [change for change in both if change[1] != change[2]]
