"""What limits the weight of a comparison. The reason is what gets quoted, so these go into it."""

import dataclasses
import re
from collections.abc import Sequence
from contextlib import suppress

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from leaklab.cases.model import Case, Comparison
from leaklab.measure.result import Host
from leaklab.verdict.model import ArmRuns, ArmVerdict, PairVerdict

MOST_VERSIONS = 3
_REQUEST = re.compile(r"(?P<name>[\w.-]+)(\[.*\])?\s*(?P<versions>[<>=!~]\S+)")
_NAMES_ON_PYPI = {"pytorch": "torch"}


@dataclasses.dataclass(frozen=True)
class Caveats:
    leading: tuple[str, ...] = ()
    """What must be read before the figures."""
    trailing: tuple[str, ...] = ()
    undecided: bool = False
    """They leave no verdict."""

    @property
    def text(self) -> str:
        return " ".join([*self.leading, *self.trailing])

    def applied_to(self, pair: PairVerdict) -> PairVerdict:
        if self.undecided:
            pair = dataclasses.replace(pair, verdict="inconclusive", removed=None)
        reason = " ".join([*self.leading, pair.reason, *self.trailing])
        return dataclasses.replace(pair, reason=reason)


def caveats_of(
    pair: PairVerdict, case: Case, comparison: Comparison, arms: Sequence[ArmRuns]
) -> Caveats:
    if pair.verdict == "not-run":
        return Caveats()
    leading, sentences, undecided = [], [], False
    if pair.verdict != "error":
        if any(record.compiled_only for arm in arms for record in arm.records):
            note = (
                case.targets["cuda"].without_gpu_note or "with no GPU, only the host is measured."
            )
            leading.append(f"Compiled, not executed: {note}")
        elif undecided := all(map(_left_the_gpu_idle, arms)):
            leading.append("No run was seen to use the GPU, so this says nothing of cuda.")
        if comparison.evidence == "emulated":
            sentences.append("The fault is emulated, so this is no proof of upstream's fix.")
    if len({_kind_of(r.host) for arm in arms for r in arm.records}) > 1:
        sentences.append("Its runs were made on different kinds of machine.")
    if own := [arm for arm in arms if arm.records[0].own_interpreter]:
        names = " and ".join(arm.name for arm in own)
        sentences.append(f"The environment of {names} is not locked.")
        if others := list(dict.fromkeys(v for arm in own for v in other_versions(case, arm))):
            more = " and others" if len(others) > MOST_VERSIONS else ""
            listing = ", ".join(others[:MOST_VERSIONS])
            sentences.append(f"In place of the case's versions it has {listing}{more}.")
    return Caveats(tuple(leading), tuple(sentences), undecided)


def _kind_of(host: Host) -> tuple[object, ...]:
    return host.cpu, host.libc, host.gpus[:1]


def lone_arm_sentence(arm: ArmRuns, verdict: ArmVerdict) -> str:
    how = ""
    if any(record.compiled_only for record in arm.records):
        how = " (compiled, not executed)"
    elif _left_the_gpu_idle(arm):
        how = " (not seen to use the GPU)"
    return f"Only {arm.name} was run{how}: it {verdict.reason}."


def _left_the_gpu_idle(arm: ArmRuns) -> bool:
    return arm.on_gpu and bool(arm.samples["gpu_bytes"].eq(0).all())


def other_versions(case: Case, arm: ArmRuns) -> list[str]:
    """The installed packages that are not what the arm's environment asks for."""
    if not arm.records[0].own_interpreter:
        return []
    others = []
    environment = case.environments[case.environment_of(arm.name)]
    installed = {canonicalize_name(p.name): p for p in arm.records[0].packages}
    for request in filter(None, map(_REQUEST.match, (*environment.conda, *environment.pip))):
        name = canonicalize_name(_NAMES_ON_PYPI.get(request["name"], request["name"]))
        if package := installed.get(name):
            with suppress(InvalidSpecifier, InvalidVersion):
                if not SpecifierSet(request["versions"]).contains(Version(package.version), True):
                    others.append(f"{package.name} {package.version}")
    return others
