"""What a curve cannot tell: caches, garbage, resident pages, reference counts, shared memory."""

import csv
import os
import sys
import uuid

import pytest
from small_cases import answer, comparisons, leaklab, write_case, write_script

HEAD = """\
import collections, ctypes, functools, gc, itertools, os, re, time
libc, n, kept = ctypes.CDLL(None), itertools.count(), []
AFTER = os.environ["LEAKLAB_ARM"] == "after"
"""
# Each has `add()`, which makes an entry and returns it.
CACHES = {
    "lru_cache": "get = functools.lru_cache(5000)(lambda key: [bytes(4000)])\n"
    "add = lambda: get(next(n))\n",
    "deque": "ring = collections.deque(maxlen=5000)\n"
    "add = lambda: ring.append([bytes(4000)]) or ring[-1]\n",
    "cachetools": "import cachetools\ncache = cachetools.LRUCache(5000)\n"
    "add = lambda: cache.setdefault(next(n), [bytes(4000)])\n",
}
SLOW = pytest.mark.slow
SIX = ("--before", "six==1.15.0", "--after", "six==1.16.0")


@pytest.fixture
def check(tmp_path):
    def check(source, *flags, command="check", steps=("--steps", 200)):
        script = write_script(tmp_path, HEAD + source)
        return answer(command, script, *steps, *flags, cwd=tmp_path)

    return check


def with_cache(check, kind, source):
    return check(CACHES[kind] + source, *["--with=cachetools==6.2.1"] * (kind == "cachetools"))


@pytest.mark.network
@pytest.mark.parametrize("kind", ["lru_cache", "deque", pytest.param("cachetools", marks=SLOW)])
def test_a_cache_that_is_still_filling_is_no_leak(check, kind):
    found = with_cache(check, kind, "def step(): add()")
    assert (found["exit"], found["shape"]) == (0, "bounded")
    (cache,) = found["caches"]
    assert cache["bound"] == 5000
    assert cache["full_bytes"] == pytest.approx(5000 * 4200, rel=0.05)
    assert f"{cache['holder']} has {cache['entries']} of its 5,000 entries" in found["reason"]


@pytest.mark.network
@pytest.mark.parametrize(
    ("kind", "source"),
    [
        ("lru_cache", "def step(): add(); libc.malloc(200)"),
        ("deque", "first = add()\ndef step(): add(); first.append(bytes(160))"),
        ("cachetools", "def step(): add().append(libc.malloc(200))"),
    ],
    ids=["beside", "in one entry", "never freed by an entry"],
)
def test_only_what_the_cache_explains_is_subtracted(check, kind, source):
    found = with_cache(check, kind, source)
    assert (found["verdict"], len(found["caches"])) == ("leak", 1)
    assert found["rate"]["per_step"] == pytest.approx(212, rel=0.1)


def test_entries_that_keep_getting_larger_are_not_taken_for_bounded(check):
    source = "ring = collections.deque(maxlen=5000)\ndef step(): ring.append(bytes(99 * next(n)))"
    found = check(source)
    assert (found["shape"], found["caches"]) == ("linear", [])


def test_the_standard_librarys_patterns_are_a_cache(check):
    found = check("def step(): re.compile(f'user-{next(n)}-[a-z]+')")
    assert found["verdict"] == "no-leak"
    assert [cache["bound"] for cache in found["caches"] if "re._cache " in cache["holder"]] == [512]


def test_a_list_shows_a_leak_that_is_too_small_for_the_curve(check):
    found = check("def step(): kept.append(object())", steps=("--steps", 36))
    assert (found["verdict"], found["held_by"]) == ("leak", "repro.kept (list)")
    assert " leaks at least " in found["reason"]


@pytest.mark.workflow
def test_a_case_can_declare_a_native_cache(tmp_path):
    caches = {"plans": {"entries": 1000, "entry_size": "100kB"}}
    source = """
        import ctypes, itertools, os
        libc, plans, n = ctypes.CDLL(None), (ctypes.c_void_p * 1000)(), itertools.count()
        libc.malloc.restype = ctypes.c_void_p
        def step():
            plans[next(n)] = libc.malloc(int(os.environ["LEAK"]))
    """
    write_case(tmp_path / "repros/declared", source, before=150_000, after=100_000, caches=caches)
    write_case(tmp_path / "repros/unlike", source, before=50_000, after=100_000, caches=caches)
    leaklab("run", "--repeats", 1, cwd=tmp_path)
    declared, unlike = (comparisons(tmp_path)[name] for name in ("declared", "unlike"))
    assert (declared["after"]["verdict"], declared["after"]["shape"]) == ("no-leak", "bounded")
    assert declared["after"]["caches"][0]["full_bytes"] == 10**8
    assert declared["before"]["rate"]["per_step"] == pytest.approx(50_000, rel=0.05)
    assert (unlike["verdict"], unlike["before"]["shape"]) == ("inconclusive", "unlike-declared")


CYCLE = "def step():\n node = [bytes(200_000)]\n if not AFTER: node.append(node)\n"


@pytest.mark.parametrize("off", ["gc.disable()", pytest.param("gc.set_threshold(0)", marks=SLOW)])
def test_cycles_leak_where_the_collector_is_off(check, off):
    found = check(f"{off}\n{CYCLE}")
    assert (found["verdict"], found["resource"]) == ("leak", "uncollected")
    assert found["rate"]["per_step"] == pytest.approx(200_000, rel=0.02)


def test_a_program_that_collects_by_hand_does_not_leak(check):
    assert check(f"gc.disable()\n{CYCLE} gc.collect(0)")["verdict"] == "no-leak"


@pytest.mark.network
def test_breaking_a_cycle_is_a_fix(check):
    found = check(CYCLE, *SIX, command="verify")
    assert (found["verdict"], found["before"]["verdict"]) == ("fixed", "no-leak")
    assert found["before"]["garbage_per_step"] == pytest.approx(200_000, rel=0.02)
    assert "Neither leaks, but the change cuts the garbage from 19" in found["reason"]


# One small block above all the freed ones keeps malloc from giving any back.
FRAGMENTS = """
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
pin = None
def step():
    global pin
    blocks = [bytearray(b"x" * 60_000) for _ in range(10 + 4 * next(n))]
    old, pin = pin, libc.malloc(60_100)
    libc.free(old)
    del blocks
    if CURED: libc.malloc_trim(0)
"""


@pytest.mark.network
@pytest.mark.parametrize(
    ("cured", "verdict"), [("AFTER", "fixed"), pytest.param("False", "not-reproduced", marks=SLOW)]
)
def test_verify_says_whether_resident_growth_is_cured(check, cured, verdict):
    source = "libc.mallopt(-1, 2**30)\n" + FRAGMENTS.replace("CURED", cured)
    found = check(source, *SIX, command="verify")
    assert (found["verdict"], found["before"]["verdict"]) == (verdict, "no-leak")
    assert found["before"]["resident_growth"] > 30 * 2**20
    assert "of resident memory that is not live" in found["before"]["reason"]


def drift(call, thing):
    return (
        f"thing = {thing}\npins = [thing] * 5000\n"
        f"def step(): ctypes.pythonapi.{call}(ctypes.py_object(thing))"
    )


def test_a_reference_that_is_given_up_is_named_with_its_rate(check):
    found = check(drift("Py_DecRef", "{}"))
    assert (found["exit"], found["resource"], found["shape"]) == (1, "references", "falling")
    assert found["references"] == [{"object": "repro.thing (dict)", "per_step": -1}]
    assert "gives up 1 reference to repro.thing (dict) per step" in found["reason"]


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="None has no count")
def test_a_reference_to_none_that_is_given_up_is_followed_too(check):
    assert check(drift("Py_DecRef", "None"))["shape"] == "falling"


@pytest.mark.network
def test_none_is_counted_in_an_old_python(check):
    found = check(drift("Py_IncRef", "None"), "--python", "3.6", steps=("--steps", 40))
    assert found["verdict"] == "no-leak"
    assert "keeps 1 reference to None per step, which costs no memory" in found["reason"]


def test_references_to_a_class_are_named_and_are_no_leak(check):
    found = check(drift("Py_IncRef", "__import__('_random').Random"))
    assert found["verdict"] == "no-leak"
    assert "keeps 1 reference to class Random per step, which costs no memory" in found["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(("body", "verdict"), [("pass", "no-leak"), ("libc.malloc(1024)", "leak")])
def test_slow_steps_stop_on_evidence_far_short_of_the_budget(check, body, verdict):
    found = check(f"def step(): time.sleep(0.01); {body}", steps=())
    assert found["verdict"] == verdict
    assert found["steps"] < 600


@pytest.mark.slow
def test_a_hand_made_cache_is_not_cut_short(check):
    source = "def step():\n time.sleep(0.001); kept.append(bytes(1024))\n del kept[:-900]"
    found = check(source, "--budget", 5, steps=())
    assert (found["verdict"], found["shape"]) == ("no-leak", "levels-off")


@pytest.mark.network
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_before_and_after_run_side_by_side(check):
    name = f"leaklab-test-{uuid.uuid4().hex}"
    source = (
        "import socket\nown = socket.socket(socket.AF_UNIX)\n"
        f"own.bind('\\0{name}' + os.environ['LEAKLAB_ARM'])\n"
        f"while open('/proc/net/unix').read().count('{name}') < 2: time.sleep(0.01)\n"
        "time.sleep(0.2)\n"
        "def step(): AFTER or kept.append(bytes(4000))"
    )
    found = check(source, *SIX, "--timeout", 30, command="verify")
    assert found["verdict"] == "fixed"
    assert "again" not in found["stderr"]


@pytest.mark.network
def test_arms_that_get_in_each_others_way_run_one_at_a_time(check):
    source = (
        "import socket\nlock = socket.socket(socket.AF_UNIX)\n"
        f"lock.bind('\\0leaklab-test-{uuid.uuid4().hex}')\n"
        "time.sleep(1)\ndef step(): AFTER or kept.append(bytes(4000))"
    )
    assert check(source, *SIX, command="verify")["verdict"] == "fixed"


@pytest.mark.slow
def test_outputs_are_still_compared_when_a_run_goes_on_after_its_census(tmp_path):
    source = """
        import itertools, os, time
        cache, keys = {}, itertools.count()
        def step():
            cache[next(keys)] = bytes(900)
            cache.popitem() if "EVICT" in os.environ else time.sleep(0.0005)
            return 1
    """
    flags = ("--after", "EVICT=1", "--budget", 3)
    found = answer("verify", write_script(tmp_path, source), *flags, cwd=tmp_path)
    assert (found["verdict"], found["outputs"]) == ("fixed", "same")


@pytest.mark.workflow
@pytest.mark.weekly
def test_the_search_for_caches_does_not_count_as_the_first_steps_work(tmp_path):
    source = """
        import gc, time

        get_objects = gc.get_objects  # which the search calls, and a large heap makes slow
        gc.get_objects = lambda *generation: time.sleep(0.1) or get_objects(*generation)

        def step():
            pass
    """
    write_case(
        tmp_path / "repros/many", source, scales={"quick": {"time_budget": "3s", "repeats": 2}}
    )
    leaklab("run", "many", "--target", "llvm", cwd=tmp_path)
    path = min(tmp_path.glob("reports/latest/results/many/quick/llvm/after.*.csv"))
    rows = csv.DictReader(path.read_text().splitlines())
    early = [row for row in rows if row["kind"] == "step" and 16 < int(row["step"]) <= 64]
    assert 0 < len(early) < 24
