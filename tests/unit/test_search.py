"""Bisection's choices, on verdicts made from numbers."""

import functools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_runs import steady

from leaklab.bisection.search import Search
from leaklab.experiment.model import Metric
from leaklab.units import StepWording
from leaklab.verdict.growth.question import judge_growth
from leaklab.verdict.model import ArmVerdict


@functools.cache
def verdict(rate):
    if rate is None:
        return ArmVerdict("not-run", "cannot be installed")
    return judge_growth(steady(rate), StepWording())


def searched(rates):
    read = {index: verdict(rates[index]) for index in (0, len(rates) - 1)}
    search = Search(len(rates), read, Metric())
    while (index := search.next_index(every=False)) is not None:
        read[index] = verdict(rates[index])
    return search


@settings(derandomize=True, deadline=None)
@given(
    st.integers(1, 70),
    st.integers(1, 70),
    st.sampled_from([(10**6, 0), (0, 10**6), (10**6, 10**4), (10**4, 10**6)]),
)
def test_a_change_is_found_within_the_bound(earlier, later, levels):
    search = searched([levels[0]] * earlier + [levels[1]] * later)
    assert search.changes == [(earlier - 1, earlier)]
    assert len(search.verdicts) <= math.ceil(math.log2(earlier + later)) + 2


@settings(derandomize=True, deadline=None)
@given(st.lists(st.booleans(), max_size=20), st.lists(st.booleans(), max_size=20))
def test_skipping_leaves_the_narrowest_range_that_can_be_known(earlier, later):
    rates = [10**6, *(10**6 if usable else None for usable in earlier)]
    rates += [*(0 if usable else None for usable in later), 0]
    last_leak = max(index for index, rate in enumerate(rates) if rate)
    assert searched(rates).changes == [(last_leak, rates.index(0))]


def test_ends_that_are_alike_are_not_searched_between():
    for rates in ([0, 10**6, 0], [10**6, 0, 10**6]):
        assert sorted(searched(rates).verdicts) == [0, 2]


@pytest.mark.parametrize("kind", ["growth", "peak", "retention"])
@pytest.mark.parametrize("first", ["not-run", "error"])
@pytest.mark.parametrize("last", ["not-run", "error"])
def test_a_search_ends_when_neither_end_could_be_measured(kind, first, last):
    ends = {0: ArmVerdict(first, "failed"), 3: ArmVerdict(last, "failed")}
    search = Search(4, ends, Metric(kind=kind))
    assert search.ends.verdict == "inconclusive"
    assert search.next_index(every=False) is None
    assert search.is_skipped(0) and search.is_skipped(3)
