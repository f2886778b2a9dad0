"""Find what changed between two stored reports, as from two dates or two machines."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from leaklab.report.differences import package_changes
from leaklab.store.runs import RunRecord
from leaklab.store.store import StoredCell
from leaklab.tables.findings import Finding, JudgedCell
from leaklab.units import amount
from leaklab.verdict.model import ArmVerdict, Estimate

# Runs of one call share a machine's load, so their interval is too narrow to judge another call.
LEAST_MOVE = 0.1
MOST_PACKAGES = 4

Status = Literal["verdict", "figures", "only-first", "only-second", "same"]
STATUS_LABELS: dict[Status, str] = {
    "verdict": "verdict changed",
    "figures": "figures moved",
    "only-first": "only in A",
    "only-second": "only in B",
    "same": "no change",
}


@dataclass(frozen=True)
class ReportedComparison:
    judged: JudgedCell
    finding: Finding

    @property
    def arms(self) -> dict[str, str]:
        """Return the name of the arm in each role: before, after and newest."""
        arms = {"before": self.finding.comparison.before, "after": self.finding.comparison.after}
        newest = self.judged.case.moving_arm
        if newest and not self.judged.stored.why_not_run(newest):
            arms["newest"] = newest
        return arms

    def verdict(self, role: str) -> ArmVerdict:
        """Return the verdict of the arm in that role."""
        return self.judged.verdicts.arms[self.arms[role]]

    def record(self, role: str) -> RunRecord:
        """Return the first record of the arm in that role."""
        return self.judged.stored.records_of(self.arms[role])[0]


@dataclass(frozen=True)
class Change:
    """One comparison that ran in either report."""

    first: ReportedComparison | None
    second: ReportedComparison | None
    whens: tuple[str, str] = ("in A", "in B")

    @property
    def latest(self) -> ReportedComparison:
        reported = self.second or self.first
        assert reported
        return reported

    @property
    def status(self) -> Status:
        if not (self.first and self.second):
            return "only-first" if self.first else "only-second"
        if self.first.finding.pair.verdict != self.second.finding.pair.verdict:
            return "verdict"
        return "figures" if self.moves else "same"

    @property
    def moves(self) -> list[str]:
        if not (self.first and self.second):
            return []
        roles, (then, now) = _roles(self.first, self.second), self.whens
        pairs = {role: (self.first.verdict(role), self.second.verdict(role)) for role in roles}
        return [
            f"{role.capitalize()}: {then} it {old.reason}; {now} it {new.reason}."
            if old.reason != new.reason
            else f"{role.capitalize()}: {_shown(old)} {then}, and {_shown(new)} {now}."
            for role, (old, new) in pairs.items()
            if _has_moved(old, new)
        ]

    @property
    def causes(self) -> list[str]:
        """List what else differs between the two reports' runs."""
        if not (self.first and self.second):
            return []
        return list(dict.fromkeys(_causes(self.first, self.second, self.whens)))


def overlap(first: Sequence[StoredCell], second: Sequence[StoredCell]) -> bool:
    """Tell whether both reports have run one of their cells."""
    return bool({s.key for s in first if s.has_run} & {s.key for s in second if s.has_run})


def compare(first: Iterable[JudgedCell], second: Iterable[JudgedCell]) -> list[Change]:
    """Pair the comparisons of two reports, the largest change first."""
    old, new = comparisons_of(first), comparisons_of(second)
    changes = (Change(old.get(key), new.get(key)) for key in sorted({*old, *new}))
    return sorted(changes, key=lambda change: list(STATUS_LABELS).index(change.status))


def comparisons_of(cells: Iterable[JudgedCell]) -> dict[tuple[str, ...], ReportedComparison]:
    """Return the comparisons that have run, by case, scale, target and name."""
    return {
        (*judged.stored.key, finding.name): ReportedComparison(judged, finding)
        for judged in cells
        for finding in judged.findings
        if finding.has_run
    }


def figure_of(verdict: ArmVerdict) -> Estimate | None:
    """Return an arm's peak, its rate of leaking, or what it holds. A clean arm has no rate."""
    if peaks := verdict.peak_bytes:
        return Estimate(sum(peaks) / len(peaks), min(peaks), max(peaks))
    if verdict.grows:
        return verdict.families[0].rate
    return verdict.held


def _shown(verdict: ArmVerdict) -> str:
    figure = figure_of(verdict)
    return amount(figure.value, figure.unit) if figure else verdict.verdict


def _has_moved(old: ArmVerdict, new: ArmVerdict) -> bool:
    one, other = figure_of(old), figure_of(new)
    if old.verdict != new.verdict or not (one and other):
        return old.verdict != new.verdict
    apart = one.high < other.low or other.high < one.low
    large = abs(one.value - other.value) > LEAST_MOVE * max(abs(one.value), abs(other.value))
    return one.unit != other.unit or (apart and large)


def _roles(first: ReportedComparison, second: ReportedComparison) -> list[str]:
    return [role for role in first.arms if role in second.arms]


def _causes(
    first: ReportedComparison, second: ReportedComparison, whens: tuple[str, str]
) -> Iterator[str]:
    for role in _roles(first, second):
        old, new = first.record(role), second.record(role)
        if old.reproduction_sha256 != new.reproduction_sha256:
            yield "The reproduction's files differ."
        if _settings(first, role) != _settings(second, role):
            yield "The case's variables, steps or patches differ."
        if moved := package_changes(old.packages, new.packages):
            named = [f"{name} {a or 'absent'} to {b or 'absent'}" for name, a, b in moved]
            more = f" and {len(named) - MOST_PACKAGES} more" if named[MOST_PACKAGES:] else ""
            yield f"Packages of {role}: {', '.join(named[:MOST_PACKAGES])}{more}."
        if old.host != new.host:
            yield "The machines differ."
        if old.compiled_only != new.compiled_only:
            yield f"It was compiled, and not executed, {whens[new.compiled_only]}."
        if old.leaklab != new.leaklab:
            yield f"Measured by leaklab {old.leaklab} and {new.leaklab}."


def _settings(reported: ReportedComparison, role: str) -> tuple[object, ...]:
    cell, arm = reported.judged.stored.cell, reported.arms[role]
    case = cell.definition
    variables = case.variables_of(arm, cell.target, cell.scale)
    return variables, case.steps_of(arm, cell.scale), case.arms[arm].patches
