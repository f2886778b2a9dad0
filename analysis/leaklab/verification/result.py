"""Verify a change on each target, and say how it compares with upstream's fix."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from leaklab.environments import cache
from leaklab.errors import EXIT_INCONCLUSIVE, InputError
from leaklab.report.labels import name_of
from leaklab.runner.display import Display
from leaklab.scripts.result import exit_code_of
from leaklab.store.definitions import public_definition
from leaklab.store.runs import FORMAT, Run
from leaklab.store.store import Cell, StoredCell
from leaklab.tables.findings import JudgedCell
from leaklab.tables.judging import judge_cell
from leaklab.tables.summary import comparison_entry, failure_entries
from leaklab.verdict.model import PairVerdict
from leaklab.verification.arms import (
    AGAINST_UPSTREAM,
    UPSTREAMS,
    YOURS,
    experiment_for,
    has_upstreams_fix,
)
from leaklab.verification.request import Request
from leaklab.verification.runs import runs_of
from leaklab.workflow.cells import sources_of
from leaklab.workflow.planning.plan import why_not_run
from leaklab.workflow.settings import Settings

Standing = Literal["better", "same", "worse", "unknown"]
_STANDINGS: dict[str, Standing] = {
    **{"fixed": "better", "reduced": "better", "regressed": "worse"},
    **{"not-fixed": "same", "not-reproduced": "same"},
}
_SENTENCES = {
    "better": "That is better than upstream's fix",
    "same": "That is the same as upstream's fix",
    "worse": "That is worse than upstream's fix",
    "unknown": "These runs cannot tell how that compares with upstream's fix",
}
_WORST_FIRST = (
    *("breaks-behaviour", "regressed", "not-fixed", "error", "not-reproduced"),
    *("inconclusive", "reduced", "fixed", "not-run"),
)


@dataclass(frozen=True)
class TargetResult:
    judged: JudgedCell
    runs: Sequence[Run]
    has_upstreams_fix: bool
    """The before arm has it, so the change is compared with it directly."""

    @property
    def target(self) -> str:
        return self.judged.stored.cell.target

    @property
    def pair(self) -> PairVerdict:
        return self.judged.verdicts.comparisons[YOURS]

    @property
    def standing(self) -> Standing | None:
        """Compare the change with upstream's fix. A change of behaviour outweighs any memory."""
        pairs, own = self.judged.verdicts.comparisons, self.pair.verdict
        if own in ("not-run", "error") or not (self.has_upstreams_fix or UPSTREAMS in pairs):
            return None
        theirs = "" if self.has_upstreams_fix else pairs[UPSTREAMS].verdict
        if own == "breaks-behaviour" and theirs != own:
            return "worse"
        if theirs == "breaks-behaviour" and own != theirs:
            return "better" if own in ("fixed", "reduced") else "unknown"
        if theirs and "not-reproduced" in (own, theirs):
            return "unknown"
        return _STANDINGS.get(pairs.get(AGAINST_UPSTREAM, self.pair).verdict, "unknown")

    @property
    def on_upstream(self) -> str:
        """Return the sentence on upstream's fix, if there is one to compare with."""
        if self.standing is None:
            return ""
        if self.has_upstreams_fix:
            return f"{_SENTENCES[self.standing]} alone, which the before arm has."
        verdict = self.judged.verdicts.arms[self.judged.case.comparisons[UPSTREAMS].after]
        breaks = self.judged.verdicts.comparisons[UPSTREAMS].verdict == "breaks-behaviour"
        also = "breaks behaviour and " * breaks
        return f"{_SENTENCES[self.standing]}, which {also}{verdict.reason}."

    @property
    def shown(self) -> JudgedCell:
        """Return the cell as it is shown, with the comparison to upstream's fix in plain words."""
        stored, own = self.judged.stored, self.judged.case.comparisons
        texts = {YOURS: "your change", UPSTREAMS: "upstream's fix"}
        kept = {n: own[n].model_copy(update={"description": texts[n]}) for n in texts if n in own}
        definition = self.judged.case.model_copy(update={"comparisons": kept})
        cell = stored.cell.model_copy(update={"definition": definition})
        pair = replace(self.pair, reason=f"{self.pair.reason} {self.on_upstream}".strip())
        pairs = self.judged.verdicts.comparisons | {YOURS: pair}
        verdicts = replace(self.judged.verdicts, comparisons=pairs)
        return JudgedCell(replace(stored, cell=cell), verdicts, self.judged.samples)

    @property
    def sentence(self) -> str:
        verdict = name_of(self.pair.verdict).capitalize()
        return f"{verdict} on {self.target}. {self.pair.reason} {self.on_upstream}".strip()


@dataclass(frozen=True)
class Verification:
    results: tuple[TargetResult, ...]

    @property
    def worst(self) -> TargetResult:
        return min(self.results, key=lambda result: _WORST_FIRST.index(result.pair.verdict))

    @property
    def exit_code(self) -> int:
        verdict = self.worst.pair.verdict
        question = self.worst.judged.case.question
        return EXIT_INCONCLUSIVE if verdict == "not-run" else exit_code_of(verdict, question)

    def as_json(self) -> dict[str, Any]:
        """Return the public JSON. Keys may be added to it, and none may change."""
        cells = [result.shown for result in self.results]
        return {
            "format": FORMAT,
            "verdict": self.worst.pair.verdict,
            "reason": self.worst.shown.findings[0].pair.reason,
            "upstream": {result.target: result.standing for result in self.results},
            "comparisons": [comparison_entry(c, finding) for c in cells for finding in c.findings],
            "failures": [entry for cell in cells for entry in failure_entries(cell.stored)],
        }


def verify_case(
    request: Request, settings: Settings, words: Sequence[str], display: Display, *, force: bool
) -> Verification:
    """Measure and judge on each target. `words` repeat the call, for the page."""
    case, results = request.folder.case, []
    targets = dict.fromkeys(settings.targets or case.targets)
    reasons = {target: why_not_run(case, target, settings) for target in targets}
    for target in targets:
        arms = case.on(target).arms
        missing = (one.base for one in (request.before, request.after) if one.base not in arms)
        reasons[target] = reasons[target] or next(
            (f"It has no arm {a} on {target}." for a in missing), None
        )
    if all(reasons.values()):
        raise InputError(f"{request.folder.name}: {next(iter(reasons.values()))} Choose another.")
    with cache.in_use():
        for target in (target for target in targets if not reasons[target]):
            source = experiment_for(request, target, settings, display.say)
            runs = runs_of(source, settings.layout, display, force=force)
            cell = Cell(
                case=source.folder.name,
                scale=settings.scale,
                target=target,
                definition=public_definition(source.folder.case),
                sources=sources_of(source.folder),
                command=shlex.join([*words, "--target", target, "--scale", settings.scale]),
                runs=(),
                not_run="",
            )
            stored = StoredCell(cache.cache_root(), cell, tuple(run.record for run in runs), {})
            judged = JudgedCell.with_samples(stored, judge_cell(stored, runs), runs)
            has_the_fix = has_upstreams_fix(case, request.before.base)
            results.append(TargetResult(judged, runs, has_the_fix))
    return Verification(tuple(results))
