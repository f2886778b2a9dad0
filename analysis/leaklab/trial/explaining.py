"""`explain`: a check or a verification, and then a traced run of each arm that is not clean."""

import dataclasses

from leaklab.errors import InputError
from leaklab.report.trial import Trial, TrialArm
from leaklab.trace.explanation import Explanation
from leaklab.trace.run import extent_of, trace
from leaklab.trial import runs
from leaklab.trial.request import Request


def explain(request: Request, display: runs.Display) -> Trial:
    arms = {"before", "after"} & request.specs.keys()
    if len(arms) == 1:
        raise InputError("Give both --before and --after, or name one version with --with.")
    if not request.reproduction.is_probed:
        raise InputError(
            f"{request.name}: only a Python script can be traced, and without --protocol. "
            "`leaklab check` gives its verdict."
        )

    def explained(arm: TrialArm) -> TrialArm:
        if arm.verdict.verdict not in ("leak", "inconclusive") or not arm.record.steps:
            return arm
        assert arm.python is not None
        name = arm.record.arm
        display.say(f"{name}: tracing")
        steps = [(sample.step, sample.time_s) for sample in arm.samples if sample.kind == "step"]
        with runs.program_for(request, name if arms else "check", arm.python) as program:
            found = trace(program, extent_of(steps, request.options.budget), display.say)
        return dataclasses.replace(arm, explanation=Explanation(found, arm.verdict, trial.words))

    with runs.holding_the_cache(request):
        trial = (runs.verify if arms else runs.check)(request, display)
        return dataclasses.replace(trial, arms=tuple(map(explained, trial.arms)), explains=True)
