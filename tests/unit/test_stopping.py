"""The stopping rule, fed the recorded samples of real runs. No program runs, and no clock."""

import functools
import sys
from pathlib import Path

import pytest
from small_cases import ROOT

from leaklab.store.samples import at_steps, read_samples_csv
from leaklab.verdict.growth.question import judge_so_far
from leaklab.verdict.model import RunSoFar
from leaklab.verdict.stopping import LEAST_SAMPLES, StopWhenClear

RESULTS = ROOT / "reports/published/results"


@functools.cache
def recorded(case, arm):
    (path,) = Path(RESULTS, case, "quick/llvm").glob(f"{arm}.1.*.csv")
    return at_steps(read_samples_csv(path))


def replay(samples, budget_share, baselines=lambda: ()):
    """Return the samples up to the stop. The whole recording takes this share of the budget."""
    rule = StopWhenClear(1, baselines)
    for end in range(2, len(samples) + 1):
        stepping_s = budget_share * samples[end - 1].step / samples[-1].step
        if rule(RunSoFar(samples[:end], stepping_s, False, False, False)):
            return samples[:end]
    return None


@pytest.mark.parametrize(("arm", "verdict"), [("before", "leak"), ("after", "no-leak")])
def test_a_clear_run_stops_long_before_its_budget(arm, verdict):
    samples = recorded("ujson-big-integers", arm)
    stopped = replay(samples, 0.5)
    assert judge_so_far(stopped).verdict == verdict
    assert samples[-1].step / 5 <= stopped[-1].step < samples[-1].step


def test_no_run_stops_in_the_first_tenth_of_its_budget():
    assert replay(recorded("ujson-big-integers", "before"), 0.09) is None


def test_slow_steps_go_past_the_budget_until_there_are_enough_samples():
    stopped = replay(recorded("ujson-big-integers", "before"), sys.maxsize)
    assert len(stopped) > LEAST_SAMPLES
    assert stopped[-1].step <= 100


def test_the_after_arm_does_not_stop_early_while_its_before_arm_still_runs():
    assert replay(recorded("ujson-big-integers", "after"), 0.5, lambda: None) is None


def test_the_after_arm_runs_until_it_would_have_seen_a_twentieth_of_the_leak():
    before = recorded("ujson-big-integers", "before")
    stopped = replay(recorded("ujson-big-integers", "after"), 0.5, lambda: [before])
    assert judge_so_far(stopped).memory.detectable <= judge_so_far(before).memory.rate.low / 20
