import numpy as np
import pytest
from made_up_runs import steady

from leaklab.explain.changes import changes
from leaklab.explain.explanation import Explanation
from leaklab.explain.frames import short_name
from leaklab.explain.ranking import Stack, rank
from leaklab.store.traces import Frame, Trace
from leaklab.units import StepWording
from leaklab.verdict.growth.question import judge_growth

STEPS = np.arange(100, 401, 20)


def stack(line, levels, *native):
    frames = (Frame("step", "a.py", line), *(Frame(name, "", 0, True) for name in native))
    return Stack(frames, np.array(levels, float))


@pytest.mark.parametrize(
    "levels",
    [
        np.full(len(STEPS), 10**9),
        np.minimum(STEPS, 180) * 10**6,
        (STEPS > 300) * 10**9,
        STEPS % 130 * 10**6,
    ],
    ids=["large", "filled", "one jump", "sawtooth"],
)
def test_only_what_keeps_growing_is_ranked(levels):
    total, sites, _ = rank(STEPS, [stack(1, levels), stack(2, STEPS * 16)])
    assert (total, [site.line.line for site in sites]) == (16, [2])


def test_a_buffer_that_doubles_keeps_growing():
    total, _, _ = rank(STEPS, [stack(1, 2 ** np.ceil(np.log2(STEPS * 1000)))])
    assert 500 < total < 2000


def test_recursion_of_any_depth_folds_into_one_site_and_one_flame():
    stacks = [stack(1, STEPS * 10, *["visit"] * depth, "make") for depth in (1, 2, 30)]
    _, (site,), (flame,) = rank(STEPS, stacks)
    (visit,) = flame.callees
    assert (site.bytes_per_step, visit.label, visit.bytes_per_step) == (30, "visit", 30)
    assert [callee.label for callee in visit.callees] == ["make"]


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("std::vector<int> a::B<c::D<int> >::make<int>(int, e::F const&) const", "a::B::make"),
        ("(anonymous namespace)::Pass::operator()(int) const", "Pass::operator()"),
        ("a::run(int)::{lambda(int)#1}::operator()(int) const [clone .isra.0]", "a::run"),
        ("decode_any", "decode_any"),
    ],
)
def test_a_native_name_loses_its_types(symbol, name):
    assert short_name(symbol) == name


def explained(stacks):
    total, sites, _ = rank(STEPS, stacks)
    found = Trace("memray", bytes_per_step=total, sites=tuple(sites))
    return Explanation(found, judge_growth(steady(total), StepWording()), StepWording())


@pytest.mark.parametrize(("others", "status"), [(5, "new"), (400, "remains")])
def test_a_stack_is_not_called_new_where_before_may_only_have_dropped_it(others, status):
    before = explained([stack(1, STEPS * 9000, f"large{number}") for number in range(others)])
    after = explained([Stack((Frame("other", "b.py", 1),), STEPS * 500.0)])
    assert changes(before, after, after.verdict)[-1].status == status


def at(line, source, native, rate=1000.0):
    return Stack(stack(line, [], native).frames, STEPS * rate, source)


@pytest.mark.parametrize(
    ("now", "statuses"),
    [
        (at(7, "trace(model)", "allocNewInstance"), ["remains"]),
        (at(9, "trace(model)", "allocNewInstance"), ["remains"]),
        (at(7, "trace(model, strict)", "allocNewInstance", 500.0), ["reduced"]),
        (at(7, "trace(model)", "PyObject_GetAttrString"), ["removed", "new"]),
        (at(9, "save(path)", "allocNewInstance"), ["removed", "new"]),
        (at(7, "save(path)", "allocNewInstance"), ["removed", "new"]),
    ],
    ids=["same", "moved", "edited", "other function", "other line", "other text"],
)
def test_a_stack_is_matched_only_with_itself(now, statuses):
    before, after = explained([at(7, "trace(model)", "allocNewInstance")]), explained([now])
    assert [change.status for change in changes(before, after, after.verdict)] == statuses
