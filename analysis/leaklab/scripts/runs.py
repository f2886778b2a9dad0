"""Install the arms of a script, run its experiment, and trace the arms that are not clean."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from leaklab.counters import V8_HEAP
from leaklab.environments import cache
from leaklab.errors import InputError
from leaklab.experiment.model import Comparison
from leaklab.explain.explanation import Explanation
from leaklab.explain.run import make_trace
from leaklab.runner.display import Display
from leaklab.runner.driver import run_experiment
from leaklab.runner.executor import LocalExecutor
from leaklab.runner.request import RunRequest
from leaklab.scripts.arms import ARMS, ArmSpec
from leaklab.scripts.installing import install, names_of
from leaklab.scripts.result import ScriptArm, ScriptResult
from leaklab.scripts.script import Installed, Script
from leaklab.store.runs import Run


def run_script(script: Script, display: Display, *, explain: bool = False) -> ScriptResult:
    """Check or verify a script. Bad input raises InputError, and a failed install LeaklabError."""
    sampling, compares = script.reproduction.sampling, "before" in script.specs
    if explain and sampling and sampling.protocol:
        raise InputError(
            f"{script.name}: cannot be traced with --protocol. `leaklab check` gives its verdict."
        )
    script = replace(script, has_own_view=explain or compares)
    # A check in the caller's Python needs no cache, and works where none can be written.
    installs = script.python or any(spec != ArmSpec() for spec in script.arm_specs.values())
    with cache.in_use() if installs else nullcontext():
        installed = {n: install(script, n, display.say) for n in (ARMS if compares else ["check"])}
        experiment = script.experiment(installed, {"fix": Comparison()} if compares else {})
        executor, wording, arms = executor_for(installed, display), script.metric.wording, []
        runs, verdicts = run_experiment(experiment, executor)
        for arm in experiment.arms:
            request, verdict = RunRequest(experiment, arm), verdicts.arms[arm.name]
            own = [run for run in runs if run.record.arm == arm.name]
            label, explanation = display.label(request.key), None
            if explain and verdict.verdict in ("leak", "inconclusive") and own[0].record.steps:
                display.say(f"{label}: tracing")
                found = make_trace(request, executor.workspace_of(request), own[0], display.say)
                explanation = Explanation(found, verdict, wording)
            environment = installed[arm.name]
            is_installed = environment.isolated and environment.python.exists()
            python = environment.python if request.program.script or is_installed else None
            names = names_of(script, arm.name, environment)
            arms.append(ScriptArm(label, tuple(own), verdict, names, python, explanation))
    pair = verdicts.comparisons.get("fix")
    is_node = any(run.curve(V8_HEAP) for run in runs)
    notes = ("Outside Node's heap, only growth beyond 32 MiB is seen.",) if is_node else ()
    return ScriptResult(script.name, wording, tuple(arms), pair, script, explain, notes)


def executor_for(installed: Mapping[str, Installed], display: Display) -> LocalExecutor:
    """Return an executor that runs each arm in the working folder, with its own Python."""
    return LocalExecutor(
        lambda one: nullcontext(installed[one.arm.name].workspace), display, _refuse
    )


def _refuse(request: RunRequest, run: Run) -> None:
    if run.record.status == "refused":
        name = Path(request.program.script or request.experiment.name).name
        raise InputError(f"{name}: {run.record.reason}.")
