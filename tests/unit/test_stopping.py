"""The stopping rule, fed the recorded samples of real runs. No program runs, and no clock."""

import functools
import sys
from pathlib import Path

from small_cases import ROOT

from leaklab.store.samples import at_steps, read_samples_csv
from leaklab.verdict.growth.proof import CACHE_STEPS
from leaklab.verdict.growth.question import judge_so_far
from leaklab.verdict.model import LEAST_SAMPLES, RunSoFar
from leaklab.verdict.stopping import StopWhenClear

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
        if rule(RunSoFar(samples[:end], stepping_s)):
            return samples[:end]
    return None


def test_a_clean_run_stops_long_before_its_budget():
    samples = recorded("ujson-big-integers", "after")
    stopped = replay(samples, 0.5)
    assert judge_so_far(stopped).verdict == "no-leak"
    assert samples[-1].step / 16 <= stopped[-1].step < samples[-1].step / 4


def test_growth_with_no_proof_does_not_stop_early():
    samples = [s for s in recorded("ujson-big-integers", "before") if s.step < CACHE_STEPS]
    assert replay(samples, 0.9) is None


def test_no_curve_ends_a_run_before_the_first_look():
    assert replay(recorded("ujson-big-integers", "after"), 0.03) is None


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
