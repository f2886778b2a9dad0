"""Make the runs of a script's arms, judge them, and trace those that are not clean."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from leaklab.cases.model import Case
from leaklab.counters import V8_HEAP
from leaklab.engine.judge import judge_case
from leaklab.engine.run import make_run
from leaklab.engine.spec import RunSpec
from leaklab.engine.trace import make_trace
from leaklab.engine.workspaces import workspace_of
from leaklab.environments import cache
from leaklab.errors import InputError
from leaklab.explain.explanation import Explanation
from leaklab.measure.host import usable_memory_bytes
from leaklab.measure.inside.digests import DIGESTED_STEPS
from leaklab.measure.process import cgroup
from leaklab.results.runs import Baselines, Run, RunRecord
from leaklab.results.samples import Progress, Sample, Stall
from leaklab.scripts.installing import install, names_of
from leaklab.scripts.result import ScriptArm, ScriptResult
from leaklab.scripts.script import Installed, Script
from leaklab.scripts.sides import Side
from leaklab.units import StepWords
from leaklab.verdict.behaviour import compare_outputs
from leaklab.verdict.model import ArmRuns, PairVerdict, Verdicts

# Runs of each arm for a question other than growth, which are doubled while it is undecided.
LEVEL_REPEATS = (3, 6)
OUTSIDE = "outside its own view of the working folder"


class Display:
    """Shows nothing."""

    def say(self, line: str) -> None:
        """Tell of slow work."""

    def watch(self, label: str, words: StepWords) -> AbstractContextManager[Progress]:
        return nullcontext(lambda *_: None)


def run_script(script: Script, display: Display, *, explain: bool = False) -> ScriptResult:
    """Bad input raises InputError, and an environment that cannot be built LeaklabError."""
    sampling = script.reproduction.sampling
    if explain and sampling and sampling.protocol:
        raise InputError(
            f"{script.name}: cannot be traced with --protocol. `leaklab check` gives its verdict."
        )
    case = script.folder.case
    script = replace(script, is_compared=explain or bool(case.comparisons))
    # A check in the caller's Python needs no cache, and works where none can be written.
    installs = script.python or any(side != Side() for side in script.sides.values())
    with cache.in_use() if installs else nullcontext():
        environments = {arm: install(script, arm, display.say) for arm in case.arms}
        ask = _ask_growth if case.question == "growth" else _ask_level
        runs, verdicts = ask(script, environments, display)
        arms = []
        for arm, installed in environments.items():
            spec, verdict, explanation = script.spec(arm, installed), verdicts.arms[arm], None
            own, label = [run for run in runs if run.record.arm == arm], _label(script, arm)
            if explain and verdict.verdict in ("leak", "inconclusive") and own[0].record.steps:
                display.say(f"{label}: tracing")
                found = make_trace(spec.request, workspace_of(spec), own[0], display.say)
                explanation = Explanation(found, verdict, case.step_words)
            python, names = installed.python, names_of(script, arm, installed)
            has_python = script.reproduction.script or (spec.isolated and python.exists())
            shown = python if has_python else None
            arms.append(ScriptArm(label, tuple(own), verdict, names, shown, explanation))
    pair = verdicts.comparisons.get("fix")
    is_node = any(run.curve(V8_HEAP) for run in runs)
    notes = ("Outside Node's heap, only growth beyond 32 MiB is seen.",) if is_node else ()
    return ScriptResult(script.name, case.step_words, tuple(arms), pair, script, explain, notes)


def _label(script: Script, arm: str) -> str:
    return script.name if arm == "check" else arm


def _ask_growth(
    script: Script, environments: Mapping[str, Installed], display: Display
) -> tuple[list[Run], Verdicts]:
    case = script.folder.case
    specs = {arm: script.spec(arm, installed) for arm, installed in environments.items()}
    runs = _side_by_side(case, specs, display) if case.comparisons else {}
    for arm in [arm for arm in specs if arm not in runs]:
        runs[arm] = measure(specs[arm], _label(script, arm), display, lambda: [*runs.values()])
    verdicts = judge_case(case, "quick", [*runs.values()])
    if case.comparisons and verdicts.comparisons["fix"].outputs == "unsure":
        reruns = _before_again(script.spec("before", environments["before"], 2), runs, display)
        verdicts = judge_case(case, "quick", [*runs.values()], reruns)
    if case.comparisons:
        again = script.spec("before", environments["before"], 2)
        pair = verdicts.comparisons["fix"]
        if doubt := _doubt_from_shared_state(pair, again, runs, display):
            reason = f"{doubt} {pair.reason}"
            pair = replace(pair, verdict="inconclusive", reason=reason, share_removed=None)
            verdicts = replace(verdicts, comparisons={"fix": pair})
    return [*runs.values()], verdicts


def _doubt_from_shared_state(
    pair: PairVerdict, before_again: RunSpec, runs: Mapping[str, Run], display: Display
) -> str:
    """Say how a file or a server outside the working folder may have decided the verdict.

    The after arm starts from whatever the before arm has left there. So a fix counts only if the
    before arm still leaks when it is given the same start.
    """
    before, after = runs["before"].shared_effect, runs["after"].shared_effect
    if pair.verdict == "not-reproduced" and after and not before:
        return f"The after arm was seen to {after}, {OUTSIDE}, which the before arm may have read."
    if pair.verdict in ("fixed", "reduced") and before:
        again = measure(before_again, "before, again", display)
        verdicts = judge_case(before_again.folder.case, "quick", [again, runs["after"]])
        if verdicts.comparisons["fix"].verdict not in ("fixed", "reduced"):
            return (
                f"The before arm was seen to {before}, {OUTSIDE}. Run again after that, it "
                f"{verdicts.arms['before'].reason}, so the fix may not be the cause."
            )
    return ""


def _ask_level(
    script: Script, environments: Mapping[str, Installed], display: Display
) -> tuple[list[Run], Verdicts]:
    """The arms take turns, one run at a time."""
    runs: list[Run] = []
    for repeat in range(1, LEVEL_REPEATS[-1] + 1):
        for arm, installed in environments.items():
            runs.append(measure(script.spec(arm, installed, repeat), f"{arm} #{repeat}", display))
        verdicts = judge_case(script.folder.case, "quick", runs)
        is_decided = (
            repeat in LEVEL_REPEATS and verdicts.comparisons["fix"].verdict != "inconclusive"
        )
        if is_decided or any(run.record.failed for run in runs):
            break
    return runs, verdicts


def measure(
    spec: RunSpec, label: str, display: Display, baselines: Baselines = lambda: (), steps: int = 0
) -> Run:
    request = replace(spec.request, steps=steps or spec.request.steps)
    with display.watch(label, spec.folder.case.step_words) as progress:
        run = make_run(request, workspace_of(spec), progress, baselines)
    _tell_leftovers(run, label, display)
    if run.record.status == "refused":
        name = Path(request.script).name if request.script else request.case
        raise InputError(f"{name}: {run.record.reason}.")
    return run


def _tell_leftovers(run: Run, label: str, display: Display) -> None:
    went_on = run.record.loop and run.record.loop.written_passes
    also = ", also in passes beyond the loop's end," if went_on else ""
    kept = [f"The files that it wrote{also} are in {run.kept_files}"] if run.kept_files else []
    for note in (*run.notes, *kept):
        display.say(f"{label}: {note}")


def _side_by_side(case: Case, specs: Mapping[str, RunSpec], display: Display) -> dict[str, Run]:
    """Both runs, or none where the machine has no room or they may have been in each other's way.

    They share the machine's ports, so a failure or other outputs prove nothing here.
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
        def progress(levels: Sequence[Sample], elapsed_s: float, stall: Stall | None) -> None:
            if abandoned.is_set():
                raise CancelledError
            shown(levels, elapsed_s, stall)

        with display.watch("before", case.step_words) as shown:
            run = make_run(specs["before"].request, workspace_of(specs["before"]), progress)
        _tell_leftovers(run, "before", display)
        return run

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
