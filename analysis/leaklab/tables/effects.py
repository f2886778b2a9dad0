"""Say in a few words what a comparison found, for a table with one line for each."""

from collections.abc import Callable

from leaklab.experiment.cases.model import Case
from leaklab.units import amount
from leaklab.verdict.model import ArmVerdict, Verdicts

_WITHOUT_FIGURES = ("not-run", "error", "inconclusive")
_LEVELS = {"peak": "peaks at", "held": "holds", "live": "holds", "resident": "has resident"}


def effect_of(case: Case, verdicts: Verdicts, name: str) -> str:
    """Return both arms' figures and the caveats, or the whole reason where nothing was decided."""
    pair, comparison = verdicts.comparisons[name], case.comparisons[name]
    arms = (verdicts.arms[comparison.before], verdicts.arms[comparison.after])
    if pair.verdict in _WITHOUT_FIGURES or any(arm.verdict == "error" for arm in arms):
        return pair.reason

    def both(write: Callable[[ArmVerdict], str]) -> str:
        return " -> ".join(map(write, arms))

    if case.question != "growth" and all(arm.levels for arm in arms):
        at = next((i for i, one in enumerate(arms[0].levels) if one.counter == pair.counter), 0)
        verb = _LEVELS.get(arms[0].levels[at].name, "has on the GPU")
        effect = f"{verb} {both(lambda arm: amount(arm.levels[at].mean))}"
    elif pair.counter == "garbage_bytes":
        garbage = both(lambda arm: amount(arm.observed.garbage_bytes or 0))
        effect = f"garbage of {garbage} per {case.step_wording.name}"
    elif pair.counter == "anon_resident_bytes" and not any(arm.grows for arm in arms):
        rises = both(
            lambda arm: amount(arm.observed.resident.value if arm.observed.resident else 0)
        )
        effect = f"resident memory grows by {rises}"
    else:
        effect = both(lambda arm: _growth(arm, case))
    note = "cuda" in case.targets and case.targets["cuda"].without_gpu_note
    caveats = pair.caveats.replace(f": {note}", ".") if note else pair.caveats
    return f"{effect}. {caveats}" if caveats else effect


def _growth(arm: ArmVerdict, case: Case) -> str:
    if not arm.grows:
        return arm.verdict.replace("-", " ")
    trend = arm.families[0]
    noun = "" if trend.is_host_memory else trend.resource.replace("_", " ")
    return case.step_wording.rate(trend.rate.value, trend.rate.unit, noun)
