"""Repeat one test in a supervised process, and rule on it."""

import dataclasses
import json
import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

from leaklab.counters import COUNTERS
from leaklab.measure.launch import caller_variables, scratch_folder
from leaklab.measure.limits import default_bounds
from leaklab.measure.pace import Look, Pace
from leaklab.measure.program import Program, Reproduction
from leaklab.measure.samples import BROKEN, Sample
from leaklab.measure.supervisor import Outcome, supervise
from leaklab.plugin.marker import Options
from leaklab.plugin.repeating import names_of
from leaklab.trace.explanation import Explanation
from leaklab.trace.run import extent_of, trace
from leaklab.units import StepWords, amount, sparkline
from leaklab.verdict.growth import judge_levels
from leaklab.verdict.model import ArmVerdict, Trend
from leaklab.verdict.stopping import StopWhenClear

HOST_SCRIPT = Path(__file__).with_name("leaklab_host.py")
WORDS = StepWords("call")
# Most tests are clean, and a suite has many. One that is clean on this share of the budget ends.
FIRST_LOOK_SHARE = 1 / 5
TEARDOWN_S = 120
CURVE_WIDTH, LOG_LINES = 48, 30


@dataclass(frozen=True)
class Ruling:
    outcome: Literal["pass", "fail", "skip"]
    text: str


class _StopEarlyIfClean:
    def __init__(self, budget_s: float) -> None:
        self._first: StopWhenClear | None = StopWhenClear(budget_s * FIRST_LOOK_SHARE)
        self._whole = StopWhenClear(budget_s)

    def __call__(self, look: Look) -> bool:
        if self._first is None:
            return self._whole(look)
        if not self._first(look):
            return False
        self._first = None
        return judge_levels(look.levels).verdict == "no-leak" or self._whole(look)


def judge(item: pytest.Item, options: Options) -> Ruling:
    if sys.platform != "linux":
        return Ruling("skip", "leaklab needs Linux, so the test was not checked for leaks.")
    pace = Pace(rule=_StopEarlyIfClean(options.budget))
    if options.steps:
        pace = Pace(steps=math.ceil(options.steps))
    with _program(item, options) as program:
        outcome = supervise(dataclasses.replace(program, pace=pace))
    levels = [sample for sample in outcome.samples if sample.kind in ("ready", "step")]
    verdict = judge_levels(levels, WORDS.name) if levels else None
    broke = outcome.status in BROKEN
    rulings = {_ruling(trend, options) for trend in verdict.families} if verdict else set()
    if verdict is None or broke or (outcome.status != "finished" and "fail" not in rulings):
        return Ruling("fail", _failure(outcome))
    sentence = f"{item.name} {verdict.reason}"
    if options.allow:
        sentence += f"; {amount(options.allow)} per call are allowed"
    if rulings == {"pass"}:
        return Ruling("pass", f"{sentence}.")
    if "fail" not in rulings:
        return Ruling("skip", f"Inconclusive: {sentence}. A larger budget may decide it.")
    with _program(item, options) as program:
        steps = [(sample.step, sample.time_s) for sample in levels]
        found = trace(program, extent_of(steps, options.budget), lambda _: None)
    lines = [f"Leak: {sentence}.", "", _curve(levels, verdict), ""]
    return Ruling("fail", "\n".join([*lines, *Explanation(found, verdict, WORDS).lines()]))


def _ruling(trend: Trend, options: Options) -> Literal["pass", "fail", "skip"]:
    """The allowance is for memory. No handle may leak."""
    allowed = options.allow if trend.rate.unit == "bytes" else 0
    if trend.verdict == "no-leak" or (allowed and trend.rate.high <= allowed):
        return "pass"
    return "fail" if trend.verdict == "leak" and trend.rate.low >= allowed else "skip"


def _failure(outcome: Outcome) -> str:
    advice = "A leak test is called again and again with the same fixtures, and must bear that."
    if outcome.status == "memory-limit":
        advice = "If it needs that much, raise the marker's `memory`."
    log = outcome.log_tail.rstrip().splitlines()[-LOG_LINES:]
    head = f"No verdict on leaks: the process that repeats the test {outcome.reason}. {advice}"
    return "\n".join([head, "", *log])


def _curve(levels: Sequence[Sample], verdict: ArmVerdict) -> str:
    name = verdict.families[0].counter
    points = [(s.step, s.counters[name]) for s in levels if name in s.counters]
    counter = COUNTERS[name]
    growth = amount(points[-1][1] - points[0][1], counter.unit)
    curve = sparkline(points, CURVE_WIDTH, 0)
    return f"{curve}  {counter.label}: +{growth} in {WORDS.span(verdict.steps)}"


@contextmanager
def _program(item: pytest.Item, options: Options) -> Iterator[Program]:
    python, called = Path(sys.executable), item.config.invocation_params
    with scratch_folder() as scratch:
        words = [os.fspath(word) for word in called.args]
        end = words.index("--") if "--" in words else len(words)
        words[end:end] = _overrides(item.config, scratch)
        plan = {"words": words, "path": sys.path, "file": str(item.path), "names": names_of(item)}
        (scratch / "test.json").write_text(json.dumps(plan))
        variables = {"PYTHONHASHSEED": "1"} | caller_variables(python, scratch, isolated=False)
        yield Program(
            Reproduction(HOST_SCRIPT, (str(scratch / "test.json"),)),
            python,
            called.dir,
            {name: value for name, value in variables.items() if not name.startswith("COV_CORE_")},
            default_bounds(options.budget, int(options.memory or 0), None),
            None,
            digests=False,
            may_use_gpu=True,
            clean_up_s=TEARDOWN_S,
        )


def _overrides(config: pytest.Config, scratch: Path) -> list[str]:
    """For each plugin that is there: leave this run's files alone, and keep nothing per call."""
    flags = {
        "basetemp": f"--basetemp={scratch / 'tmp' / 'pytest'}",
        "capture": "--capture=no",
        "log_file": f"--log-file={os.devnull}",
        "numprocesses": "--numprocesses=0",
        "no_cov": "--no-cov",
        "timeout_method": "--timeout=0",
    }
    return [flag for option, flag in flags.items() if hasattr(config.option, option)]
