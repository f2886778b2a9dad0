"""Turn the result of `check`, `verify` or `explain` into its sentence, JSON and exit code."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leaklab.errors import EXIT_FAILED, EXIT_INCONCLUSIVE, EXIT_LEAK
from leaklab.experiment.model import MetricKind
from leaklab.explain.changes import SiteChange, changes
from leaklab.explain.explanation import Explanation
from leaklab.scripts.script import Script
from leaklab.store.inspection import Loop
from leaklab.store.runs import FORMAT, Run, RunRecord
from leaklab.tables.summary import estimate_entry, growth_entry
from leaklab.units import StepWording, counted
from leaklab.verdict.model import ArmVerdict, PairVerdict, curve_of

_EXIT_CODES = {"no-leak": 0, "fixed": 0, "inconclusive": EXIT_INCONCLUSIVE, "error": EXIT_FAILED}


@dataclass(frozen=True)
class ScriptArm:
    name: str
    runs: tuple[Run, ...]
    verdict: ArmVerdict
    names: tuple[str, ...] = ()
    """Of what it has: versions, commits, patches and variables."""
    python: Path | None = None
    """Listing its packages is slow, and is left to the page that shows them."""
    explanation: Explanation | None = None

    @property
    def run(self) -> Run:
        """Return a run that failed, or else the first of the longest."""
        return max(self.runs, key=lambda run: (run.record.failed, run.record.steps))

    @property
    def record(self) -> RunRecord:
        return self.run.record


@dataclass(frozen=True)
class ScriptResult:
    name: str
    wording: StepWording
    arms: tuple[ScriptArm, ...]
    pair: PairVerdict | None = None
    """None for a check."""
    script: Script | None = None
    """None for what leaklab did not start."""
    explains: bool = False
    notes: tuple[str, ...] = ()
    """Sentences that limit the verdict."""

    @property
    def question(self) -> MetricKind:
        return self.script.options.question if self.script else "growth"

    @property
    def verdict(self) -> str:
        return (self.pair or self.arms[0].verdict).verdict

    @property
    def reason(self) -> str:
        found = self.pair.reason if self.pair else f"{self.name} {self.arms[0].verdict.reason}."
        loops = {loop_sentence(arm.record.loop): arm for arm in self.arms if arm.record.loop}
        if len(loops) > 1:
            loops = {f"{arm.name.capitalize()}: {text}": arm for text, arm in loops.items()}
        return " ".join([found, *loops, *self.notes])

    @property
    def sentence(self) -> str:
        reason = self.reason[:1].lower() + self.reason[1:] if self.pair else self.reason
        return f"{self.verdict.replace('-', ' ').capitalize()}: {reason}"

    @property
    def counter(self) -> str:
        """Return the counter to draw."""
        families = self.arms[0].verdict.families
        if self.pair and self.arms[0].run.curve(self.pair.counter):
            return self.pair.counter
        seen = (name for name in ("heap_bytes", "rss_bytes") if self.arms[0].run.curve(name))
        return curve_of(families[0].counter) if families else next(seen, "heap_bytes")

    @property
    def changes(self) -> list[SiteChange]:
        if self.pair is None:
            return []
        before, after = self.arms
        return changes(before.explanation, after.explanation, after.verdict)

    @property
    def details(self) -> str:
        """Return what `explain` adds to the sentence."""
        parts = []
        for arm in self.arms:
            if arm.explanation:
                head = [f"--- {arm.name} ---"] if self.pair else []
                parts.append("\n".join([*head, *arm.explanation.lines()]))
        if listed := [change.line(self.wording) for change in self.changes]:
            parts.append("\n".join(["--- what the fix changed ---", *listed]))
        return "\n\n".join(parts)

    @property
    def exit_code(self) -> int:
        return exit_code_of(self.verdict, self.question)

    def as_json(self) -> dict[str, Any]:
        """Return the public JSON. Keys may be added to it, and none may change."""
        arms = [self._arm_json(arm) for arm in self.arms]
        head = {"format": FORMAT, "verdict": self.verdict, "reason": self.reason}
        if self.pair is None:
            return head | arms[0] | head
        removed = self.pair.share_removed
        return head | {
            "share_removed": None if removed is None else round(removed, 6),
            "outputs": self.pair.outputs,
            "question": self.question,
            "saving": self.pair.saving and estimate_entry(self.pair.saving, "value"),
            "before": arms[0],
            "after": arms[1],
            **({"changes": [change.as_json() for change in self.changes]} if self.explains else {}),
        }

    def _arm_json(self, arm: ScriptArm) -> dict[str, Any]:
        verdict, record = arm.verdict, arm.record
        explanation = {"explanation": arm.explanation and arm.explanation.as_json()}
        return {
            "verdict": verdict.verdict,
            "reason": verdict.reason,
            **growth_entry(verdict),
            "seconds_per_step": self.wording.tick_s,
            "unseen": verdict.unseen,
            "log_tail": record.log_tail if record.failed else None,
            "loop": record.loop and {"line": record.loop.line, "text": record.loop.text},
            "kept_files": [str(run.kept_files) for run in arm.runs if run.kept_files],
            "notes": [note for run in arm.runs for note in run.notes],
            "levels": {level.name: level.runs for level in verdict.levels} or None,
            **(explanation if self.explains else {}),
        }


def exit_code_of(verdict: str, question: str) -> int:
    """Return the exit code of a verdict. A lower peak or level is all that their questions ask."""
    if question in ("peak", "retention") and verdict == "reduced":
        return 0
    return _EXIT_CODES.get(verdict, EXIT_LEAK)


def loop_sentence(loop: Loop) -> str:
    """Say which loop was measured, and how far it was run."""
    text = f"A step is a pass of `{loop.text}` at {loop.place}"
    if loop.written_passes:
        text += f", which was run past its {counted(loop.written_passes, 'pass')}"
    if loop.ended and loop.objection:
        text += f"; it was not run longer, as {loop.objection}"
        text += " (--steps N runs it longer)" if loop.can_go_on else ""
    if loop.others:
        flags = " or ".join(f"--loop {line}" for line in loop.others[:3])
        text += f". It has other loops, which were not measured: try {flags}"
    return f"{text}."
