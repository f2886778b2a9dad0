"""The result of `check` or `verify`: its sentence, its JSON and its exit code."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leaklab.errors import EXIT_FAILED, EXIT_INCONCLUSIVE, EXIT_LEAK
from leaklab.measure.program import Reproduction
from leaklab.measure.result import RunRecord
from leaklab.measure.samples import Sample
from leaklab.report.summary import FORMAT, growth_entry
from leaklab.units import StepWords
from leaklab.verdict.model import ArmRuns, ArmVerdict, PairVerdict

_EXIT_CODES = {"no-leak": 0, "fixed": 0, "inconclusive": EXIT_INCONCLUSIVE, "error": EXIT_FAILED}


@dataclass(frozen=True)
class TrialArm:
    runs: ArmRuns
    samples: Sequence[Sample]
    verdict: ArmVerdict
    specs: tuple[str, ...]
    python: Path | None
    """Listing its packages is slow, and is left to the page that shows them."""

    @property
    def record(self) -> RunRecord:
        return self.runs.records[0]


@dataclass(frozen=True)
class Trial:
    name: str
    reproduction: Reproduction
    words: StepWords
    arms: tuple[TrialArm, ...]
    pair: PairVerdict | None = None
    """None for a check."""

    @property
    def verdict(self) -> str:
        return (self.pair or self.arms[0].verdict).verdict

    @property
    def reason(self) -> str:
        return self.pair.reason if self.pair else f"{self.name} {self.arms[0].verdict.reason}."

    @property
    def sentence(self) -> str:
        reason = self.reason[:1].lower() + self.reason[1:] if self.pair else self.reason
        return f"{self.verdict.replace('-', ' ').capitalize()}: {reason}"

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES.get(self.verdict, EXIT_LEAK)

    def as_json(self) -> dict[str, Any]:
        """Its keys are public: add to them, and change none."""
        arms = [self._arm_json(arm) for arm in self.arms]
        head = {"format": FORMAT, "verdict": self.verdict, "reason": self.reason}
        if self.pair is None:
            return head | arms[0] | head
        removed = self.pair.removed
        return head | {
            "share_removed": None if removed is None else round(removed, 6),
            "outputs": self.pair.outputs,
            "before": arms[0],
            "after": arms[1],
        }

    def _arm_json(self, arm: TrialArm) -> dict[str, Any]:
        verdict, record = arm.verdict, arm.record
        return {
            "verdict": verdict.verdict,
            "reason": verdict.reason,
            **growth_entry(verdict),
            "seconds_per_step": self.words.tick_s,
            "unseen": verdict.unseen,
            "log_tail": record.log_tail if record.failed else None,
        }
