import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_runs import arm, steady

from leaklab.store.inspection import FillingCache, Scan
from leaklab.units import StepWording
from leaklab.verdict.growth.question import judge_growth
from leaklab.verdict.intervals import trimmed_mean_of
from leaklab.verdict.model import ArmRuns

MB = 1_000_000


def judge(level, steps=32, **options):
    levels = [level(step) for step in range(steps + 1)]
    return judge_growth(arm(levels, levels, **options), StepWording())


@pytest.mark.parametrize(
    ("level", "verdict", "shape"),
    [
        (lambda n: 1000 * n, "leak", "linear"),
        (lambda n: 1000 * n + 90 * MB * min(n, 12), "leak", "linear"),
        (lambda n: 1000 * n * n, "leak", "linear"),
        (lambda n: 1024 * 2 ** math.ceil(math.log2(3 * n + 1)), "leak", "staircase"),
        (lambda n: 0, "no-leak", "flat"),
        (lambda n: 90 * MB * (n > 0), "no-leak", "flat"),
        (lambda n: MB * min(n, 12), "no-leak", "levels-off"),
        (lambda n: 90 * MB * (n > 19), "no-leak", "jump"),
        (lambda n: MB * (n % 5), "no-leak", "flat"),
        (lambda n: 90 * MB * (n > 30), "inconclusive", "irregular"),
        (lambda n: MB * math.log(n + 1), "inconclusive", "slowing"),
        (lambda n: MB * min(n, 22), "no-leak", "levels-off"),
        (lambda n: MB * min(n, 29), "inconclusive", "slowing"),
        (lambda n: MB * (n % 5) + 20_000 * n, "inconclusive", "irregular"),
    ],
)
def test_each_shape_gets_its_verdict(level, verdict, shape):
    found = judge(level)
    assert (found.verdict, found.families[0].shape) == (verdict, shape)


def test_growing_free_heap_is_fragmentation_and_no_leak():
    found = judge(lambda n: MB * n, counter="free_heap_bytes")
    assert (found.verdict, found.families[0].shape) == ("no-leak", "fragmentation")


@pytest.mark.parametrize(("free_bytes", "verdict"), [(MB // 2, "leak"), (MB, "inconclusive")])
def test_pages_that_the_free_heap_could_hold_prove_no_leak(free_bytes, verdict):
    free = [free_bytes] * 33
    found = judge(lambda n: 25_000 * n, counter="other_resident_bytes", free_heap_bytes=free)
    assert found.verdict == verdict


def test_pages_of_a_bundled_allocator_show_a_leak_inside_its_reserve():
    found = judge(lambda n: MB * n, counter="other_resident_bytes")
    assert (found.verdict, found.families[0].resource) == ("leak", "other_resident")


def test_pages_that_follow_the_heap_are_not_counted_twice():
    found = judge(lambda n: MB * n, other_resident_bytes=range(0, 33 * MB, MB))
    assert found.families[0].rate.value == pytest.approx(MB)


def test_a_table_that_doubled_is_no_leak_once_its_entries_have_stopped():
    entries = [MB * min(n, 22) for n in range(33)]
    found = judge(lambda n: 1024 * 2 ** math.ceil(math.log2(3 * n + 1)), python_bytes=entries)
    assert found.verdict == "inconclusive"


def test_loss_in_two_intervals_is_a_leak_also_where_a_cache_explains_the_curve():
    (run,) = steady(MB, steps=32, runs=1).runs
    steps = tuple(range(33))
    cache = FillingCache("cache", 99, steps, steps, {"heap_bytes": [MB * n for n in steps]}, 0)
    scans = tuple(Scan(step, 100 * step, step) for step in (8, 16, 32))
    run = replace(run, record=replace(run.record, caches=(cache,), scans=scans))
    found = judge_growth(ArmRuns("arm", (run,)), StepWording())
    assert (found.verdict, found.memory.proof, found.memory.rate.value) == ("leak", "lost", 100)


def test_too_few_steps_decide_nothing():
    assert (
        judge_growth(steady(MB, steps=7), StepWording("build")).reason
        == "ran 7 builds, and a verdict needs 8"
    )


def test_a_handle_is_named_before_the_memory_it_brings():
    found = judge_growth(
        steady(8 * MB, counter="other_mapped_bytes", threads=range(25)), StepWording()
    )
    assert (found.families[0].resource, found.families[0].rate.unit) == ("threads", "count")


def test_without_mallinfo_mappings_are_judged_and_the_gap_is_stated():
    runs = steady(MB, counter="anon_mapped_bytes", heap_bytes=[math.nan] * 25)
    assert (
        judge_growth(runs, StepWording()).reason
        == "leaks 977 KiB per step (not scanned for lost memory; not seen: live heap)"
    )


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.integers(1024, 10**9), st.integers(8, 200), st.integers(0, 10**9))
def test_a_steady_leak_is_measured_exactly_whatever_the_first_step_took(rate, steps, first):
    found = judge(lambda n: rate * n + first * (n > 0), steps)
    assert found.verdict == "leak"
    assert found.families[0].rate.value == pytest.approx(rate)


def test_noise_rarely_passes_for_a_leak():
    random = np.random.default_rng(1)
    walks = (random.normal(0, 50_000, (2, 25)).cumsum(axis=1) for _ in range(100))
    assert sum(judge_growth(arm(*walk), StepWording()).verdict == "leak" for walk in walks) == 0


def test_the_interval_holds_the_true_rate_when_steps_are_correlated():
    random = np.random.default_rng(2)
    held = 0
    for _ in range(400):
        rises = 1000 + np.convolve(random.normal(0, 500, 63), np.ones(4), "valid")
        low, high = trimmed_mean_of(rises.reshape(12, 5).mean(axis=1)).bounds()
        held += low <= 1000 <= high
    assert held >= 0.9 * 400
