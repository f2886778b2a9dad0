"""Work out which arms the settings `arms` and `comparisons` ask for, and which come first."""

from collections.abc import Sequence

from leaklab.errors import InputError
from leaklab.experiment.cases.documents import suggestion
from leaklab.experiment.cases.folder import CaseFolder
from leaklab.experiment.cases.model import Case
from leaklab.workflow.settings import Settings

CITED_FIX, OTHER_COMPARISONS, CONTROLS = range(3)


def chosen_cases(folders: Sequence[CaseFolder], settings: Settings) -> list[CaseFolder]:
    """Keep the cases that have a chosen arm or comparison. Refuse a name that none has."""
    for setting in ("arms", "comparisons"):
        known = dict.fromkeys(name for one in folders for name in getattr(one.case, setting))
        for name in (name for name in getattr(settings, setting) if name not in known):
            raise InputError(
                f"The setting {setting}: there is no {setting[:-1]} {name!r}; "
                f"{suggestion(name, known)}"
            )
    return [one for one in folders if one.case.arms.keys() - arms_left_out(one.case, settings)]


def arms_left_out(case: Case, settings: Settings) -> frozenset[str]:
    """Return the arms that were not asked for, and that no other arm's run or verdict needs."""
    if not (settings.arms or settings.comparisons):
        return frozenset()
    pairs = [one for name, one in case.comparisons.items() if name in settings.comparisons]
    needed = [arm for arm in settings.arms if arm in case.arms]
    needed += [arm for one in pairs for arm in (one.before, one.after)]
    for arm in needed:
        # With no fixed number of steps, it runs until its before arm's leak would show.
        if settings.scale in case.scales and case.steps_of(arm, settings.scale) is None:
            befores = (one.before for one in case.all_comparisons.values() if one.after == arm)
            needed += [before for before in befores if before not in needed]
    needed += [case.budget.reference] if case.budget and needed else []
    return frozenset(case.arms).difference(needed)


def is_asked_for(case: Case, comparison: str, settings: Settings) -> bool:
    """Tell whether a comparison was named, or has an arm that was."""
    if not (settings.arms or settings.comparisons):
        return True
    one = case.comparisons[comparison]
    arms = {one.before, one.after}
    if set(settings.arms).isdisjoint(case.compared_arms):  # controls show with the first
        arms |= {*case.arms} if one is case.first_comparison else set()
    return comparison in settings.comparisons or not arms.isdisjoint(settings.arms)


def stage_of(case: Case, arm: str) -> int:
    """Return the stage in which an arm runs."""
    first = case.first_comparison
    if arm in (first.before, first.after, case.budget and case.budget.reference):
        return CITED_FIX
    return OTHER_COMPARISONS if arm in case.compared_arms else CONTROLS
