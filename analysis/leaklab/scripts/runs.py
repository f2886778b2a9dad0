"""Make the runs of a script's arms, judge them, and trace those that are not clean."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from leaklab.cases.model import Case
from leaklab.engine.judge import judge_case
from leaklab.engine.run import make_run
from leaklab.engine.spec import RunSpec
from leaklab.engine.trace import make_trace
from leaklab.engine.workspaces import workspace_of
from leaklab.environments import cache
from leaklab.environments.on_demand import environment_with, python_for
from leaklab.errors import InputError, LeaklabError
from leaklab.explain.explanation import Explanation
from leaklab.measure.host import usable_memory_bytes
from leaklab.measure.inside.digests import DIGESTED_STEPS
from leaklab.measure.process import cgroup
from leaklab.results.runs import Baselines, Run, RunRecord
from leaklab.results.samples import Progress, Sample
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
    """Bad input raises InputError, and an environment that cannot be built LeaklabError."""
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
        runs = _side_by_side(case, specs, display) if case.comparisons else {}
        for arm in [arm for arm in specs if arm not in runs]:
            runs[arm] = measure(specs[arm], labels[arm], display, lambda: [*runs.values()])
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
    spec: RunSpec, label: str, display: Display, baselines: Baselines = lambda: (), steps: int = 0
) -> Run:
    request = replace(spec.request, steps=steps or spec.request.steps)
    with display.watch(label, spec.folder.case.step_words) as progress:
        run = make_run(request, workspace_of(spec), progress, baselines)
    if run.record.status == "refused":
        reason = run.record.reason
        raise InputError(f"{request.case}: {reason}. {_NEXT_STEPS.get(reason, 'Correct it.')}")
    return run


def _side_by_side(case: Case, specs: Mapping[str, RunSpec], display: Display) -> dict[str, Run]:
    """Both runs, or none where the machine has no room or they may have been in each other's way.

    They share a folder and the machine's ports, so a failure or other outputs prove nothing here.
    """
    machine = specs["before"].machine
    # A clock's rates depend on the machine's load, and a server is likely to want its port.
    if machine.cores < 2 or machine.gpus or case.sampling:
        return {}
    if 2 * case.limits.memory > usable_memory_bytes():
        return {}
    cgroup.delegated()  # which must come before any child
    abandoned = threading.Event()

    def run_before() -> Run:
        def progress(levels: Sequence[Sample], elapsed_s: float) -> None:
            if abandoned.is_set():
                raise CancelledError
            shown(levels, elapsed_s)

        with display.watch("before", case.step_words) as shown:
            return make_run(specs["before"].request, workspace_of(specs["before"]), progress)

    with ThreadPoolExecutor(1) as pool:
        before = pool.submit(run_before)
        try:
            after = measure(
                specs["after"],
                "after",
                display,
                lambda: [before.result()] if before.done() else None,
            )
            runs = {"before": before.result(), "after": after}
        finally:
            abandoned.set()
    arms = [ArmRuns(arm, (run,)) for arm, run in runs.items()]
    if any(run.record.failed for run in runs.values()) or compare_outputs(*arms)[0] == "unsure":
        display.say("Measuring again, one at a time: a run failed, or their outputs differ.")
        return {}
    return runs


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
