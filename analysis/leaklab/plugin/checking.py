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
from leaklab.engine.run import make_run
from leaklab.engine.trace import make_trace
from leaklab.explain.explanation import Explanation
from leaklab.measure.launch import scratch_folder
from leaklab.measure.process.limits import default_limits
from leaklab.measure.request import RunRequest, Workspace
from leaklab.plugin.marker import Options
from leaklab.plugin.repeating import names_of
from leaklab.results.runs import Run, RunRecord
from leaklab.units import StepWords, amount, sparkline
from leaklab.verdict.judge import growth_question, judge_arm
from leaklab.verdict.model import ArmRuns, ArmVerdict, Trend, curve_of

HOST_SCRIPT = Path(__file__).with_name("leaklab_host.py")
WORDS = StepWords("call")
TEARDOWN_S = 120
CURVE_WIDTH, LOG_LINES = 48, 30


@dataclass(frozen=True)
class LeakCheck:
    outcome: Literal["pass", "fail", "skip"]
    text: str


def check(item: pytest.Item, options: Options) -> LeakCheck:
    if sys.platform != "linux":
        return LeakCheck("skip", "leaklab needs Linux, so the test was not checked for leaks.")
    workspace = workspace_for(item.config)
    with scratch_folder() as scratch:
        plan = {"files": [str(item.path)], "names": names_of(item)}
        request = request_for(item.config, plan, options, scratch)
        run = make_run(request, workspace)
        verdict = judge(run)
        outcomes = {_outcome(trend, options) for trend in verdict.families}
        if verdict.verdict == "error" or (run.record.failed and "fail" not in outcomes):
            return LeakCheck("fail", _failure(run.record))
        sentence = f"{item.name} {verdict.reason}"
        if options.allow:
            sentence += f"; {amount(options.allow)} per call are allowed"
        if outcomes == {"pass"}:
            return LeakCheck("pass", f"{sentence}.")
        if "fail" not in outcomes:
            return LeakCheck(
                "skip", f"Inconclusive: {sentence}. {_what_may_decide(run, verdict, options)}"
            )
        found = make_trace(request, workspace, run, lambda _: None)
    lines = [f"Leak: {sentence}.", *run.notes, "", _curve(run, verdict), ""]
    return LeakCheck("fail", "\n".join([*lines, *Explanation(found, verdict, WORDS).lines()]))


def judge(run: Run) -> ArmVerdict:
    return judge_arm(ArmRuns(run.record.arm, (run,)), growth_question(WORDS))


def _outcome(trend: Trend, options: Options) -> Literal["pass", "fail", "skip"]:
    """The allowance is for memory. No handle may leak."""
    allowed = options.allow if trend.rate.unit == "bytes" else 0
    if trend.verdict == "no-leak" or (allowed and trend.rate.high <= allowed):
        return "pass"
    return "fail" if trend.verdict == "leak" and trend.rate.low >= allowed else "skip"


def _what_may_decide(run: Run, verdict: ArmVerdict, options: Options) -> str:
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
    return f"{curve}  {counter.label}: +{growth} in {WORDS.span(verdict.steps)}"


def workspace_for(config: pytest.Config) -> AbstractContextManager[Workspace]:
    return nullcontext(Workspace(config.invocation_params.dir, Path(sys.executable)))


def request_for(
    config: pytest.Config, plan: dict[str, Any], options: Options, scratch: Path
) -> RunRequest:
    """Made here and not from a case, which would bring pydantic into the user's tests."""
    words = [os.fspath(word) for word in config.invocation_params.args]
    end = words.index("--") if "--" in words else len(words)
    words[end:end] = _overrides(config, scratch)
    plan = plan | {"words": words, "path": sys.path}
    (scratch / "test.json").write_text(json.dumps(plan))
    return RunRequest(
        case="pytest",
        arm="test",
        script=str(HOST_SCRIPT),
        arguments=(str(scratch / "test.json"),),
        in_place=True,
        limits=default_limits(options.budget, int(options.memory or 0), None),
        steps=math.ceil(options.steps or 0) or None,
        budget_s=options.budget,
        stops="early-if-clean",
        compares_outputs=False,
        clean_up_s=TEARDOWN_S,
    )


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
