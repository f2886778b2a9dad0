"""Hold the plain words for verdicts, evidence and outputs, and the glossary."""

VERDICTS = {
    "fixed": "The before arm has the problem, and the after arm does not.",
    "reduced": "The after arm is better, and some of the problem is left.",
    "not-fixed": "The after arm has the problem as the before arm did.",
    "regressed": "The after arm is worse.",
    "not-reproduced": "The before arm shows no problem, so nothing can be said of the fix.",
    "breaks-behaviour": "The after arm computes something else, or it alone crashes.",
    "inconclusive": "The runs cannot decide it.",
    "not-run": "An arm that the comparison needs was not measured.",
    "error": "The reproduction or its environment failed.",
}

# Files, flags and JSON have the keys.
_NAMES = {"llvm": "CPU", "forward-ported": "reverted"}


def name_of(key: str) -> str:
    """Name a target, a verdict, or a kind of evidence or of bug as a reader knows it."""
    return _NAMES.get(key, key.replace("-", " "))


def role_label(role: str, arm: str) -> str:
    """Label an arm by its role, and by its own name if that is another."""
    return role if arm in ("before", "after") else f"{role} ({arm})"


EVIDENCE = {
    "released": "Two published versions.",
    "patched": "Upstream's change, applied to a published version.",
    "forward-ported": "Upstream's fix, taken back out of a later published version.",
    "script": "The fix is in the calling code, as upstream made it.",
    "workaround": "Calling code that avoids the bug. It is not upstream's fix.",
    "proposed": "A change that upstream has not made. It is not upstream's fix.",
    "emulated": "The fault is imitated from outside the library.",
}

KINDS = {
    "native-heap": "Native code allocates memory and never frees it.",
    "refcount": "Native code keeps a reference to a Python object that it no longer uses.",
    "cycle": "Objects refer to each other, so their memory is freed late or never.",
    "cache": "A cache or a registry has no bound.",
    "handles": "Descriptors, threads or processes stay open.",
    "retention": "Something that lives on holds data that is no longer needed.",
    "peak": "Nothing stays behind, but the work needs far more memory than its result.",
    "not-a-leak": "It was reported as a leak, and its growth has a bound.",
}

OUTPUTS = {
    "same": "Both arms compute the same outputs.",
    "different": "The arms compute different outputs.",
    "unsure": "The outputs differ, and these runs cannot rule out chance.",
    "unstable": "Outputs vary between the runs of before, so not all of them could be compared.",
    "not-compared": "Not all of the outputs could be compared.",
    "none": "No outputs were compared.",
}

FIX_STATUS = {"merged": "merged", "open": "still open", "closed": "closed without a merge"}


GLOSSARY = {
    "case": "One memory bug: its reproduction, its environments and what to compare.",
    "arm": "One version of the code under test, such as before or after the fix. "
    "A control is an arm that no comparison names.",
    "comparison": "Two arms of a case, before and after. It gets the verdict.",
    "evidence": "How the two arms of a comparison came about, such as two releases or a patch.",
    "target": "Where the code runs: the CPU, which commands and tables call llvm, "
    "or cuda, an NVIDIA GPU.",
    "scale": "The size of the workload: quick is the smallest that shows the bug, "
    "and faithful is the upstream report's.",
    "cell": "One case at one scale on one target.",
    "run": "One fresh process of one arm.",
    "step": "One repetition of the suspect work, such as a request or a build. Set-up is step 0.",
    "sample": "All counters, read at one moment of a run.",
    "counter": "One measured quantity, such as the live heap or the open descriptors.",
    "trace": "A separate run that records where the growing memory is allocated.",
}
