"""Make the runs of a script's arms, judge them, and trace those that are not clean."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from leaklab.engine.judge import judge_case
from leaklab.engine.run import make_run
from leaklab.engine.spec import RunSpec
from leaklab.engine.trace import make_trace
from leaklab.engine.workspaces import workspace_of
from leaklab.environments import cache
from leaklab.environments.on_demand import environment_with, python_for
from leaklab.errors import InputError, LeaklabError
from leaklab.explain.explanation import Explanation
from leaklab.measure.inside.probe import DIGESTED_STEPS
from leaklab.results.runs import Run, RunRecord
from leaklab.results.samples import Progress
from leaklab.scripts.imports import refuse_local_copy
from leaklab.scripts.result import ScriptArm, ScriptResult
from leaklab.scripts.script import Script
from leaklab.units import StepWords
from leaklab.verdict.behaviour import compare_outputs
from leaklab.verdict.model import ArmRuns

_NEXT_STEPS = {
    "has no `def step():`": "Put the suspect work in one, or measure the script as it is with "
    "--every SECONDS or --match PATTERN."
}


class Display:
    """Shows nothing."""

    def say(self, line: str) -> None:
        """Tell of slow work."""

    def watch(self, label: str, words: StepWords) -> AbstractContextManager[Progress]:
        return nullcontext(lambda *_: None)


def run_script(script: Script, display: Display, *, explain: bool = False) -> ScriptResult:
    """One arm after the other, so that each has the machine to itself."""
    if explain and not script.reproduction.is_probed:
        raise InputError(
            f"{script.name}: only a Python script can be traced, and without --protocol. "
            "`leaklab check` gives its verdict."
        )
    case = script.folder.case
    # A check in the caller's Python needs no cache, and works where none can be written.
    with cache.in_use() if script.python or any(script.specs.values()) else nullcontext():
        pythons = {arm: _environment(script, arm, display) for arm in case.arms}
        specs = {arm: script.spec(arm, python) for arm, python in pythons.items()}
        labels = {arm: arm if case.comparisons else script.name for arm in specs}
        runs: dict[str, Run] = {}
        for arm, spec in specs.items():
            runs[arm] = measure(spec, labels[arm], display, [*runs.values()])
        verdicts = judge_case(case, "quick", [*runs.values()])
        if case.comparisons and verdicts.comparisons["fix"].outputs == "unsure":
            reruns = _before_again(script.spec("before", pythons["before"], 2), runs, display)
            verdicts = judge_case(case, "quick", [*runs.values()], reruns)
        arms = []
        for arm, spec in specs.items():
            run, verdict, explanation = runs[arm], verdicts.arms[arm], None
            if explain and verdict.verdict in ("leak", "inconclusive") and run.record.steps:
                display.say(f"{labels[arm]}: tracing")
                found = make_trace(spec.request, workspace_of(spec), run, display.say)
                explanation = Explanation(found, verdict, case.step_words)
            typed = (*script.specs.get(arm, ()), *script.specs.get("with", ()))
            python = pythons[arm] if script.reproduction.script or spec.isolated else None
            arms.append(ScriptArm(labels[arm], run, verdict, typed, python, explanation))
    return ScriptResult(script, tuple(arms), verdicts.comparisons.get("fix"), explain)


def measure(
    spec: RunSpec, label: str, display: Display, baselines: Sequence[Run] = (), steps: int = 0
) -> Run:
    request = replace(spec.request, steps=steps or spec.request.steps)
    with display.watch(label, spec.folder.case.step_words) as progress:
        run = make_run(request, workspace_of(spec), progress, baselines)
    if run.record.status == "refused":
        reason = run.record.reason
        raise InputError(f"{request.case}: {reason}. {_NEXT_STEPS.get(reason, 'Correct it.')}")
    return run


def _before_again(spec: RunSpec, runs: Mapping[str, Run], display: Display) -> list[RunRecord]:
    """Only a second run of before can tell another result from a random one."""
    before, after = (ArmRuns(arm, (run,)) for arm, run in runs.items())
    steps = min(before.steps, max(compare_outputs(before, after)[1], DIGESTED_STEPS))
    again = measure(spec, "before, again", display, steps=steps).record
    return [] if again.failed else [again]


def _environment(script: Script, flag: str, display: Display) -> Path:
    python = python_for(script.python, display.say)
    flags = dict.fromkeys(["with", flag])
    if not (sources := script.sources(*flags)):
        return python
    try:
        python = environment_with(python, sources, display.say)
    except LeaklabError as error:
        typed = " ".join(f"--{f} {spec}" for f in flags for spec in script.specs.get(f, ()))
        raise type(error)(
            f"{typed}: cannot be installed; check the names and versions.\n{error}"
        ) from None
    if flag != "check" and script.reproduction.script:
        refuse_local_copy(script.reproduction.script, python, script.sources(flag))
    return python
