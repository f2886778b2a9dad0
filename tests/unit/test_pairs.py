from dataclasses import replace

import pytest
from made_up_runs import BASE, arm, steady

from leaklab.experiment.model import Metric
from leaklab.store.runs import Run
from leaklab.verdict.judge import Judge
from leaklab.verdict.levels import memory_budget_bytes
from leaklab.verdict.model import ArmRuns

MB = 1_000_000


def compare(before, after, judge):
    return judge.pair(before, judge.arm(before), after, judge.arm(after))


def growth(before, after):
    return compare(before, after, Judge(Metric()))


def retention_question(phase, allowance_bytes):
    return Judge(Metric("retention", phase=phase), allowance_bytes)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (MB, 0, "fixed"),
        (MB, 1000, "reduced"),
        (MB, 0.95 * MB, "not-fixed"),
        (MB, 2 * MB, "regressed"),
        (0, MB, "regressed"),
        (0, 0, "not-reproduced"),
        (200, 0, "inconclusive"),  # a quarter of this leak could hide in so few steps
    ],
)
def test_growth_pairs(before, after, verdict):
    assert growth(steady(before), steady(after)).verdict == verdict


@pytest.mark.parametrize(("jump", "verdict"), [(MB, "fixed"), (20 * MB, "inconclusive")])
def test_a_jump_that_could_be_the_same_leak_in_rare_batches_is_no_fix(jump, verdict):
    levels = [jump * (step > 14) for step in range(25)]
    assert growth(steady(MB), arm(levels, levels)).verdict == verdict


def test_an_after_that_stops_before_the_leak_would_begin_is_no_fix():
    late = [MB * max(step - 200, 0) for step in range(401)]
    assert growth(arm(late, late), steady(0, steps=100)).verdict == "inconclusive"
    assert growth(arm(late, late), steady(0, steps=400)).verdict == "fixed"


def test_rates_far_apart_with_wide_intervals_are_not_called_the_same():
    doubling = [2 ** (3 * step).bit_length() for step in range(33)]
    before, after = (arm([size * level for level in doubling]) for size in (3 * MB, MB))
    assert growth(before, after).verdict == "inconclusive"


def test_rare_losses_that_only_before_has_are_not_hidden_by_a_leak_that_both_have():
    racing = [50_000 * step + 2 * MB * ((step > 9) + (step > 20)) for step in range(25)]
    assert growth(arm(racing, racing), steady(50_000)).verdict == "inconclusive"
    assert growth(arm(racing, racing), arm(racing, racing)).verdict == "not-fixed"


def test_runs_that_leak_at_unlike_rates_still_leak_more_than_a_small_remainder():
    before = arm(*([rate * step for step in range(25)] for rate in (MB, 2 * MB)))
    assert growth(before, steady(MB / 20)).verdict == "reduced"
    assert growth(before, steady(0.7 * MB)).verdict == "inconclusive"


def test_reduced_gives_the_share_removed_and_the_rate_left():
    assert growth(steady(4 * 2**20), steady(2**20)).reason == (
        "Before leaks 4 MiB per step; after leaks 1 MiB per step. That removes 75% of the leak."
        " It was not scanned for lost memory."
    )


def test_a_fix_that_trades_memory_for_descriptors_is_a_regression():
    pair = growth(steady(MB), steady(0, descriptors=range(25)))
    assert (pair.verdict, pair.counter) == ("regressed", "descriptors")


def test_an_arm_that_leaks_something_else_does_not_read_as_clean():
    late_jump = [8 * MB * (step > 22) for step in range(25)]
    pair = growth(steady(0, descriptors=range(25)), arm(late_jump, late_jump))
    assert pair.verdict == "inconclusive"
    assert pair.reason.startswith("Before leaks 1 descriptor per step, and otherwise shows no leak")


def test_a_leak_that_moves_to_another_allocator_is_not_fixed():
    assert growth(steady(MB), steady(MB, counter="other_mapped_bytes")).verdict == "not-fixed"


@pytest.mark.parametrize(
    ("before", "after", "verdict", "outputs"),
    [
        ([1.0, 1.0], [1.000001, 1.0], "fixed", "same"),
        ([1.0, 1.0], [1.0, 1.01], "breaks-behaviour", "different"),
        ([1.0, 1.0], None, "breaks-behaviour", "different"),
        ([1.0, 2.0], [3.0, 4.0], "fixed", "unstable"),
        ([1.0], [2.0], "inconclusive", "unsure"),
        ([[0.0, 1.0], [0.0, 0.0]], [[1.0, 1.0], [0.0, 1.0]], "inconclusive", "unsure"),
    ],
)
def test_outputs_have_a_say(before, after, verdict, outputs):
    runs = len(before)
    pair = growth(steady(MB, runs=runs, outputs=before), steady(0, runs=runs, outputs=after))
    assert (pair.verdict, pair.outputs) == (verdict, outputs)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (steady(MB), steady(0, steps=12, status="crashed"), "breaks-behaviour"),
        (steady(MB), steady(0, status=["finished", "crashed"]), "error"),
        (steady(MB), steady(1000, status=["finished", "crashed"]), "error"),
        (steady(MB, status="raised"), steady(0), "error"),
        (steady(MB), steady(0, status="timeout"), "error"),
        (steady(MB, steps=12, status="memory-limit"), steady(0), "fixed"),
        (steady(MB, steps=3, status="memory-limit"), steady(0), "error"),
        (steady(0, status="raised"), steady(0), "error"),
    ],
)
def test_a_run_that_a_limit_ends_can_show_a_leak_and_no_failed_run_a_fix(before, after, verdict):
    assert growth(before, after).verdict == verdict


def holding(*megabytes):
    runs = arm(*([0, size * MB] for size in megabytes)).runs
    phases = (replace(run.samples[1], kind="phase", phase="idle") for run in runs)
    return ArmRuns(
        "arm", tuple(Run(r.record, [*r.samples, p]) for r, p in zip(runs, phases, strict=True))
    )


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ((200, 200), (100, 100), "fixed"),
        ((300, 300), (200, 200), "reduced"),
        ((200, 200), (200, 200), "not-fixed"),
        ((100, 100), (200, 200), "regressed"),
        ((100, 100), (50, 50), "not-reproduced"),
        ((200, 200), (100, 140), "inconclusive"),
        ((200,), (100,), "inconclusive"),
        ((150.1, 150.1), (149.9, 149.9), "inconclusive"),
    ],
)
def test_retention_pairs(before, after, verdict):
    question = retention_question("idle", 150 * MB)
    assert compare(holding(*before), holding(*after), question).verdict == verdict


def test_a_phase_that_is_never_reached_is_an_error():
    pair = compare(holding(2, 2), holding(1, 1), retention_question("busy", MB))
    assert pair.verdict == "error"
    assert "never reached the phase 'busy'" in pair.reason


FITS, EARLY, LATE = [0, 0, 0, 0], [0, BASE, 2 * BASE, 3 * BASE], [0, 0, 0, BASE]


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ([EARLY, LATE], [FITS, FITS], "fixed"),
        ([EARLY, EARLY], [LATE, LATE], "reduced"),
        ([LATE, LATE], [LATE, LATE], "not-fixed"),
        ([LATE, LATE], [EARLY, EARLY], "regressed"),
        ([EARLY], [LATE], "inconclusive"),
        ([EARLY[:2], EARLY[:2]], [LATE, LATE], "inconclusive"),
        ([EARLY, EARLY], [EARLY[:2], EARLY[:2]], "inconclusive"),
        ([FITS, FITS], [LATE, LATE], "regressed"),
        ([FITS, FITS], [FITS, FITS], "not-reproduced"),
        ([FITS, LATE], [FITS, FITS], "inconclusive"),
        ([LATE, LATE], [FITS[:2], FITS[:2]], "inconclusive"),
    ],
)
def test_budget_pairs(before, after, verdict):
    was, now, alone = (arm(*runs, counter="tree_memory_bytes") for runs in (before, after, [FITS]))
    assert (
        compare(was, now, Judge(Metric("peak"), memory_budget_bytes(alone, 1.1))).verdict == verdict
    )


@pytest.mark.parametrize(
    ("after_mb", "verdict"),
    [(250, "regressed"), (202, "not-fixed"), (190, "reduced"), (196, "inconclusive")],
)
def test_levels_have_one_margin_with_a_threshold_and_without(after_mb, verdict):
    peaks = [arm(*[[0, mb * MB - BASE]] * 3, counter="tree_memory_bytes") for mb in (200, after_mb)]
    assert {
        compare(*peaks, Judge(Metric("peak"))).verdict,
        compare(*peaks, Judge(Metric("peak"), 100 * MB)).verdict,
        compare(
            holding(200, 200), holding(*[after_mb] * 2), retention_question("idle", MB)
        ).verdict,
    } == {verdict}
