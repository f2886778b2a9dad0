"""Judge each stored cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from leaklab.cases.model import Case, Comparison
from leaklab.report.caveats import Caveats, caveats_of, lone_arm_sentence
from leaklab.report.store import StoredCell
from leaklab.trace.explanation import Explanation
from leaklab.verdict import judge
from leaklab.verdict.model import ArmRuns, ArmVerdict, PairVerdict


@dataclass(frozen=True, eq=False)
class Finding:
    name: str
    comparison: Comparison
    measured: PairVerdict
    """Without its caveats."""
    caveats: Caveats = field(default_factory=Caveats)
    lone_arm: str | None = None
    """The one of its arms that was run, if no other finding shows it."""

    @property
    def pair(self) -> PairVerdict:
        return self.caveats.applied_to(self.measured)

    @property
    def has_run(self) -> bool:
        return self.pair.verdict != "not-run"

    @property
    def has_curves(self) -> bool:
        return self.has_run or self.lone_arm is not None

    @property
    def unexpected(self) -> bool:
        expected = self.comparison.expected
        return self.has_run and expected not in (None, self.pair.verdict)


@dataclass(frozen=True, eq=False)
class JudgedCell:
    stored: StoredCell
    arms: dict[str, ArmRuns]
    verdicts: dict[str, ArmVerdict]
    findings: tuple[Finding, ...]
    threshold_bytes: int | None = None

    @property
    def controls(self) -> list[str]:
        """The arms that no comparison names."""
        return [arm for arm in self.arms if arm not in self.stored.cell.definition.compared_arms]

    @property
    def leaking(self) -> list[str]:
        """The compared arms that grow without bound."""
        verdicts = {arm: self.verdicts[arm] for arm in self.stored.cell.definition.compared_arms}
        return [
            arm for arm, found in verdicts.items() if found.verdict == "leak" and found.families
        ]

    def explanation_of(self, arm: str) -> Explanation | None:
        if arm not in self.stored.traces or arm not in self.leaking:
            return None
        words = self.stored.cell.definition.step_words
        return Explanation(self.stored.traces[arm].trace, self.verdicts[arm], words)


def judge_cell(stored: StoredCell) -> JudgedCell:
    case, samples = stored.cell.definition, stored.read_samples()
    arms = {
        arm: ArmRuns(
            arm, tuple(r for r in stored.records if r.arm == arm), samples[samples["arm"] == arm]
        )
        for arm in case.arms
    }
    if not stored.has_run:
        pair = PairVerdict("not-run", stored.cell.not_run or stored.records[0].reason)
        findings = tuple(Finding(name, c, pair) for name, c in case.comparisons.items())
        verdicts = dict.fromkeys(arms, ArmVerdict("not-run", "was not run"))
        return JudgedCell(stored, arms, verdicts, findings)

    allowance_bytes = case.scales[stored.cell.scale].allowance
    if case.budget:
        reference = arms[case.budget.reference]
        question = judge.budget_question(reference, case.budget.factor, case.step_name)
    elif case.phase and allowance_bytes:
        question = judge.retention_question(case.phase, allowance_bytes)
    else:
        question = judge.growth_question(case.step_words)
    verdicts = {name: judge.judge_arm(arm, question) for name, arm in arms.items()}
    findings = tuple(_finding(case, name, arms, verdicts, question) for name in case.comparisons)
    findings = tuple(_with_lone_arms(findings, arms, verdicts))
    return JudgedCell(stored, arms, verdicts, findings, question.threshold_bytes)


def _with_lone_arms(
    findings: Sequence[Finding], arms: dict[str, ArmRuns], verdicts: dict[str, ArmVerdict]
) -> Iterator[Finding]:
    """What was measured is shown, also where the arm to compare it with was not run."""
    shown = {
        arm for f in findings if f.has_run for arm in (f.comparison.before, f.comparison.after)
    }
    for finding in findings:
        for arm in (finding.comparison.before, finding.comparison.after):
            if arm not in shown and not arms[arm].not_run:
                shown.add(arm)
                yield _alone(finding, arms[arm], verdicts[arm])
                break
        else:
            yield finding


def _alone(finding: Finding, arm: ArmRuns, verdict: ArmVerdict) -> Finding:
    reason = f"{lone_arm_sentence(arm, verdict)} {finding.pair.reason}"
    counter = verdict.families[0].counter if verdict.families else "tree_memory_bytes"
    pair = replace(finding.measured, reason=reason, counter=counter)
    return replace(finding, measured=pair, lone_arm=arm.name)


def _finding(
    case: Case,
    name: str,
    arms: dict[str, ArmRuns],
    verdicts: dict[str, ArmVerdict],
    question: judge.Question,
) -> Finding:
    comparison = case.comparisons[name]
    before, after = arms[comparison.before], arms[comparison.after]
    pair = judge.judge_pair(before, verdicts[before.name], after, verdicts[after.name], question)
    return Finding(name, comparison, pair, caveats_of(pair, case, comparison, (before, after)))
