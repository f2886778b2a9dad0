"""Join a stored cell with its verdicts and its samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

from leaklab.experiment.cases.model import Case, Comparison
from leaklab.explain.explanation import Explanation
from leaklab.store.runs import Run, version_in
from leaklab.store.store import StoredCell
from leaklab.verdict.model import PairOutcome, PairVerdict, Verdicts

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Finding:
    name: str
    comparison: Comparison
    pair: PairVerdict

    @property
    def has_run(self) -> bool:
        return self.pair.verdict != "not-run"

    @property
    def has_curves(self) -> bool:
        return self.has_run or self.pair.only_arm is not None

    @property
    def unexpected(self) -> bool:
        return self.has_run and self.comparison.expected not in (None, self.pair.verdict)


@dataclass(frozen=True)
class NewestFinding:
    """Whether the library's newest release has the bug."""

    verdict: PairOutcome
    reason: str
    package: str | None = None
    version: str | None = None
    arm: str | None = None
    newer_release: str | None = None


@dataclass(frozen=True, eq=False)
class JudgedCell:
    stored: StoredCell
    verdicts: Verdicts
    samples: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """By arm, for the charts."""

    @classmethod
    def with_samples(cls, stored: StoredCell, verdicts: Verdicts, runs: Sequence[Run]) -> Self:
        """Join a cell with the samples of its runs, where no table has them."""
        from leaklab.tables.samples import samples_of  # pandas is slow to import

        arms = stored.cell.definition.arms
        samples = {arm: samples_of([run for run in runs if run.record.arm == arm]) for arm in arms}
        return cls(stored, verdicts, samples)

    @property
    def case(self) -> Case:
        return self.stored.cell.definition

    @cached_property
    def findings(self) -> list[Finding]:
        pairs = self.verdicts.comparisons
        return [Finding(name, one, pairs[name]) for name, one in self.case.comparisons.items()]

    @property
    def newest(self) -> NewestFinding | None:
        wanted, pair = self.case.newest, self.verdicts.newest
        if wanted and wanted.not_run:
            return NewestFinding("not-run", wanted.not_run)
        if not (wanted and wanted.package and pair):
            return None
        packages = self.stored.records_of(wanted.arm)[0].packages
        version = version_in(packages, wanted.package)
        newer = self.stored.cell.newer_release
        return NewestFinding(pair.verdict, pair.reason, wanted.package, version, wanted.arm, newer)

    @property
    def controls(self) -> list[str]:
        """List the arms that no comparison names."""
        return [arm for arm in self.case.arms if arm not in self.case.compared_arms]

    @property
    def leaking(self) -> list[str]:
        """List the compared arms that grow steadily."""
        return [arm for arm in self.case.compared_arms if self.verdicts.arms[arm].grows]

    def explanation_of(self, arm: str) -> Explanation | None:
        """Return the explanation of an arm that leaks and was traced."""
        if arm not in self.stored.traces or arm not in self.leaking:
            return None
        return Explanation(
            self.stored.traces[arm].trace, self.verdicts.arms[arm], self.case.step_wording
        )
