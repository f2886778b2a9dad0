"""Repeat one test in a supervised process, and say whether it passes."""

import json
import math
import os
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pytest

from leaklab.counters import COUNTERS
from leaklab.experiment.model import Arm, Experiment, Metric, Program, StoppingPolicy
from leaklab.explain.explanation import Explanation
from leaklab.explain.run import make_trace
from leaklab.plugin.marker import MarkerOptions
from leaklab.plugin.repeating import names_of
from leaklab.runner.driver import run_experiment
from leaklab.runner.executor import LocalExecutor
from leaklab.runner.process.endings import default_limits
from leaklab.runner.request import RunRequest
from leaklab.runner.setup.scratch import scratch_folder
from leaklab.runner.setup.workspace import Workspace
from leaklab.store.runs import Run, RunRecord
from leaklab.units import StepWording, amount, sparkline
from leaklab.verdict.model import ArmVerdict, Trend, curve_of

HOST_SCRIPT = Path(__file__).with_name("leaklab_host.py")
CALL_WORDING, TEST_ARM = StepWording("call"), Arm("test")
TEARDOWN_S = 120
CURVE_WIDTH, LOG_LINES = 48, 30


@dataclass(frozen=True)
class LeakCheck:
    outcome: Literal["pass", "fail", "skip"]
    text: str


def check(item: pytest.Item, options: MarkerOptions) -> LeakCheck:
    """Measure a marked test, and return its outcome with the text to show."""
    if sys.platform != "linux":
        return LeakCheck("skip", "leaklab needs Linux, so the test was not checked for leaks.")
    with scratch_folder() as scratch:
        plan = {"files": [str(item.path)], "names": names_of(item)}
        experiment = experiment_for(item.config, plan, options, scratch)
        run, verdict = run_test(item.config, experiment)
        outcomes = {_outcome(trend, options) for trend in verdict.families}
        if verdict.verdict == "error" or (run.record.failed and "fail" not in outcomes):
            return LeakCheck("fail", _failure(run.record))
        sentence = f"{item.name} {verdict.reason}"
        if options.allow:
            sentence += f"; {amount(options.allow)} per call are allowed"
        if outcomes == {"pass"}:
            return LeakCheck("pass", f"{sentence}.")
        if "fail" not in outcomes:
            advice = _advice_if_inconclusive(run, verdict, options)
            return LeakCheck("skip", f"Inconclusive: {sentence}. {advice}")
        request = RunRequest(experiment, TEST_ARM)
        found = make_trace(request, _workspace(item.config), run, lambda _: None)
    lines = [f"Leak: {sentence}.", *run.notes, "", _curve(run, verdict), ""]
    lines += Explanation(found, verdict, CALL_WORDING).lines()
    return LeakCheck("fail", "\n".join(lines))


def run_test(config: pytest.Config, experiment: Experiment) -> tuple[Run, ArmVerdict]:
    """Run the experiment of a test, in pytest's own folder and Python."""
    (run,), verdicts = run_experiment(experiment, LocalExecutor(lambda _: _workspace(config)))
    return run, verdicts.arms[TEST_ARM.name]


def _outcome(trend: Trend, options: MarkerOptions) -> Literal["pass", "fail", "skip"]:
    """The allowance is for memory. No handle may leak."""
    allowed = options.allow if trend.rate.unit == "bytes" else 0
    if trend.verdict == "no-leak" or (allowed and trend.rate.high <= allowed):
        return "pass"
    return "fail" if trend.verdict == "leak" and trend.rate.low >= allowed else "skip"


def _advice_if_inconclusive(run: Run, verdict: ArmVerdict, options: MarkerOptions) -> str:
    if verdict.cannot_read_gpu:
        return "If it does no work on a GPU, set CUDA_VISIBLE_DEVICES to nothing."
    if limit := run.record.near_limit:
        return "Raise the marker's `memory`." if limit.name == "memory" else "Give it less to do."
    return f"{'More steps' if options.steps else 'A larger budget'} may decide it."


def _failure(record: RunRecord) -> str:
    advice = "A leak test is called again and again with the same fixtures, and must bear that."
    if record.status == "memory-limit":
        advice = "If it needs that much, raise the marker's `memory`."
    log = record.log_tail.rstrip().splitlines()[-LOG_LINES:]
    head = f"No verdict on leaks: the process that repeats the test {record.reason}. {advice}"
    return "\n".join([head, "", *log])


def _curve(run: Run, verdict: ArmVerdict) -> str:
    name = curve_of(verdict.families[0].counter)
    points, counter = run.curve(name), COUNTERS[name]
    growth = amount(points[-1][1] - points[0][1], counter.unit)
    curve = sparkline(points, CURVE_WIDTH, 0)
    return f"{curve}  {counter.label}: +{growth} in {CALL_WORDING.span(verdict.steps)}"


def _workspace(config: pytest.Config) -> AbstractContextManager[Workspace]:
    return nullcontext(Workspace(config.invocation_params.dir, Path(sys.executable)))


def experiment_for(
    config: pytest.Config, plan: dict[str, Any], options: MarkerOptions, scratch: Path
) -> Experiment:
    """Return the experiment whose program is pytest, with a plan for its `leaklab_host`."""
    argv = [os.fspath(word) for word in config.invocation_params.args]
    end = argv.index("--") if "--" in argv else len(argv)
    argv[end:end] = _overrides(config, scratch)
    plan = plan | {"argv": argv, "path": sys.path}
    (scratch / "test.json").write_text(json.dumps(plan))
    program = Program(
        script=str(HOST_SCRIPT),
        arguments=(str(scratch / "test.json"),),
        limits=default_limits(options.budget, int(options.memory or 0), None),
        in_place=True,
        clean_up_s=TEARDOWN_S,
    )
    stopping = StoppingPolicy(math.ceil(options.steps or 0) or None, options.budget)
    return Experiment("pytest", program, (TEST_ARM,), Metric(wording=CALL_WORDING), stopping)


def _overrides(config: pytest.Config, scratch: Path) -> list[str]:
    """For each plugin that is there: leave this run's files alone, and keep nothing per call."""
    flags = {
        "basetemp": f"--basetemp={scratch / 'tmp' / 'pytest'}",
        "cacheclear": f"--override-ini=cache_dir={scratch / 'tmp' / 'cache'}",
        "capture": "--capture=no",
        "log_file": f"--log-file={os.devnull}",
        "numprocesses": "--numprocesses=0",
        "no_cov": "--no-cov",
        "timeout_method": "--timeout=0",
    }
    return [flag for option, flag in flags.items() if hasattr(config.option, option)]
