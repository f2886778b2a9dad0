"""Add what limits the weight of a comparison to its reason, which is what gets quoted."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from leaklab.experiment.cases.model import Case
from leaklab.store.runs import RunRecord
from leaklab.store.store import StoredCell
from leaklab.verdict.model import ArmRuns, ArmVerdict, LaterAttempt, PairVerdict, Verdicts, curve_of

MOST_VERSIONS = 3
_ONLY_THE_HOST = "with no GPU, only the host is measured."
_NAMES_ON_PYPI = {"pytorch": "torch"}


def with_caveats(
    pair: PairVerdict, case: Case, evidence: str, arms: Sequence[ArmRuns]
) -> PairVerdict:
    """Add the caveats on the GPU, the evidence, the machines and unlocked environments."""
    if pair.verdict == "not-run":
        return pair
    leading, trailing = [], []
    records = [record for arm in arms for record in arm.records]
    if pair.verdict != "error":
        if any(record.compiled_only for record in records):
            note = case.targets["cuda"].without_gpu_note
            leading.append(f"Compiled, not executed: {note or _ONLY_THE_HOST}")
        elif all(map(_gpu_was_idle, arms)):
            leading.append("No run was seen to use the GPU, so this says nothing of cuda.")
            pair = replace(pair, verdict="inconclusive", share_removed=None)
        if evidence == "emulated":
            trailing.append("The fault is emulated, so this is no proof of upstream's fix.")
    if len({(r.host.cpu, r.host.libc, r.host.gpus[:1]) for r in records}) > 1:
        trailing.append("Its runs were made on different kinds of machine.")
    if own := [arm.records[0] for arm in arms if arm.records[0].own_interpreter]:
        trailing.append(f"The environment of {' and '.join(r.arm for r in own)} is not locked.")
        if others := list(dict.fromkeys(v for record in own for v in other_versions(case, record))):
            more = " and others" if len(others) > MOST_VERSIONS else ""
            listing = ", ".join(others[:MOST_VERSIONS])
            trailing.append(f"In place of the case's versions it has {listing}{more}.")
    reason, caveats = " ".join([*leading, pair.reason, *trailing]), " ".join(leading + trailing)
    return replace(pair, reason=reason, measured=caveats and pair.reason, caveats=caveats)


def with_only_arm(pair: PairVerdict, arm: ArmRuns, verdict: ArmVerdict) -> PairVerdict:
    """Add the verdict of the one arm of a comparison that was run."""
    how = ""
    if any(record.compiled_only for record in arm.records):
        how = " (compiled, not executed)"
    elif _gpu_was_idle(arm):
        how = " (not seen to use the GPU)"
    reason = f"Only {arm.name} was run{how}: it {verdict.reason}. {pair.reason}"
    counter = curve_of(verdict.families[0].counter) if verdict.families else "tree_memory_bytes"
    return replace(pair, reason=reason, counter=counter, only_arm=arm.name)


def with_later_attempt(
    shown: Verdicts, stored: StoredCell, later: StoredCell, found: Verdicts
) -> Verdicts:
    """Say how old each verdict is that a later attempt, which `found` these, did not replace."""

    def attempt_at(arms: Sequence[str], pair: PairVerdict | None) -> LaterAttempt | None:
        if all(stored.records_of(arm) == later.records_of(arm) for arm in arms):
            return None
        pair = pair or next(iter(found.comparisons.values()))
        started = max((record.started for record in later.records), default="")
        return LaterAttempt(started, pair.verdict, pair.reason)

    def dated(pair: PairVerdict, arms: Sequence[str], attempt: LaterAttempt | None) -> PairVerdict:
        if attempt is None or pair.verdict == "not-run":
            return pair
        day = min(record.started for arm in arms for record in stored.records_of(arm))[:10]
        when = f", on {attempt.started[:10]}," if attempt.started else ""
        how = "It only compiled." if later.compiled_only > stored.compiled_only else attempt.reason
        note = f"This result is from {day}. A later attempt{when} did not replace it: {how}"
        caveats, measured = f"{pair.caveats} {note}".strip(), pair.measured or pair.reason
        return replace(pair, reason=f"{pair.reason} {note}", measured=measured, caveats=caveats)

    case, pairs, attempts = stored.cell.definition, {}, dict[str, LaterAttempt]()
    for name, comparison in case.comparisons.items():
        reference = [case.budget.reference] if case.budget else []
        arms = [comparison.before, comparison.after, *reference]
        attempt = attempt_at(arms, found.comparisons.get(name))
        pairs[name] = dated(shown.comparisons[name], arms, attempt)
        attempts |= {name: attempt} if attempt else {}
    newest = shown.newest
    if newest and case.newest_arm:
        newest = dated(newest, [case.newest_arm], attempt_at([case.newest_arm], found.newest))
    return replace(shown, comparisons=pairs, newest=newest, later=attempts)


def _gpu_was_idle(arm: ArmRuns) -> bool:
    samples = (sample for run in arm.runs for sample in run.samples)
    return arm.on_gpu and all(sample.counters.get("gpu_bytes") == 0 for sample in samples)


def other_versions(case: Case, record: RunRecord) -> list[str]:
    """List the installed packages that are not what the arm's environment asks for."""
    environment = case.environments[case.environment_of(record.arm)]
    installed = {canonicalize_name(p.name): p for p in record.packages if record.own_interpreter}
    others = []
    # A conda spec reads as a requirement without its last word, the build.
    for text in (*(" ".join(spec.split()[:2]) for spec in environment.conda), *environment.pip):
        with suppress(InvalidRequirement, InvalidVersion, KeyError):
            wanted = Requirement(text)
            package = installed[canonicalize_name(_NAMES_ON_PYPI.get(wanted.name, wanted.name))]
            if not wanted.specifier.contains(Version(package.version), prereleases=True):
                others.append(f"{package.name} {package.version}")
    return others
