"""A leak needs a reason: its blocks are lost, or its holder does not trim, or it is very large."""

import sqlite3
from contextlib import closing

import pytest
from small_cases import answer, write_script

HEAD = """\
import collections, ctypes, datetime, itertools, os, random, sqlite3, threading, time, weakref
libc, n, kept = ctypes.CDLL(None), itertools.count(1), []
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
def never_free(thing): ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
"""
SLOW = pytest.mark.weekly


@pytest.fixture
def check(tmp_path):
    def check(source, *flags, steps=("--steps", 300)):
        return answer("check", write_script(tmp_path, HEAD + source), *steps, *flags, cwd=tmp_path)

    return check


def cases(quick, **sources):
    """All but the first few are left to the weekly tests."""
    marks = [[] if at < quick else [SLOW] for at in range(len(sources))]
    named = zip(sources.items(), marks, strict=True)
    return pytest.mark.parametrize(
        "source", [pytest.param(text, id=name, marks=mark) for (name, text), mark in named]
    )


@cases(
    2,
    under_noise="def step(): kept[:] = [bytes(random.randrange(800_000))]; libc.malloc(1000)",
    while_a_backlog_drains="kept += [bytes(975) for _ in range(900)]\n"
    "def step(): kept.pop(); libc.malloc(1000)",
    a_tracked_object="def step(): never_free([bytes(900)])",
    in_a_thread="def step():\n t = threading.Thread(target=libc.malloc, args=[1000])\n"
    " t.start(); t.join()",
    in_a_child="asks, answers = os.pipe(), os.pipe()\nif not os.fork():\n"
    " while os.read(asks[0], 1): libc.malloc(1000); os.write(answers[1], b'.')\n"
    "def step(): os.write(asks[1], b'.'); os.read(answers[0], 1)",
)
def test_blocks_that_nothing_points_to_are_a_leak(check, source):
    found = check(source)
    assert (found["verdict"], found["proof"]) == ("leak", "lost")
    assert found["lost_per_step"] == pytest.approx(1008, rel=0.4)


@cases(
    2,
    in_python_ints="slots = [None] * 5000\ndef step(): slots[next(n)] = libc.malloc(1000)",
    in_sqlite="db = sqlite3.connect(':memory:'); db.execute('create table t (b)')\n"
    "def step(): db.execute('insert into t values (?)', [bytes(4000)])",
    in_a_c_array="slots = (ctypes.c_void_p * 5000)()\n"
    "def step(): slots[next(n)] = libc.malloc(1000)",
    by_weak_references="slots, seen = [None] * 5000, weakref.WeakSet()\nclass A: pass\n"
    "def step(): a = slots[next(n)] = A(); seen.add(a)",
)
def test_reachable_growth_with_no_holder_to_ask_is_inconclusive(check, source):
    found = check(source)
    assert (found["exit"], found["shape"], found["lost_per_step"]) == (3, "linear", 0)
    assert "would settle it" in found["stderr"]


def test_reachable_growth_is_a_leak_once_it_is_past_ordinary_caches(check):
    source = "slots = [None] * 5000\ndef step(): slots[next(n)] = libc.malloc(2**21)"
    assert check(source)["proof"] == "size"


@cases(
    3,
    least_recent="cache = collections.OrderedDict()\ndef step():\n cache[next(n)] = bytes(1000)\n"
    " if len(cache) > 4321: cache.popitem(last=False)",
    cleared="cache = {}\ndef step():\n if len(cache) >= 4321: cache.clear()\n"
    " cache[str(next(n))] = bytes(1000)",
    equal="def step():\n kept.append(bytes(1000))\n if len(kept) == 4321: kept.clear()",
    sliced="def step(): kept.append(bytes(1000)); del kept[:-4321]",
    replaced="def step():\n global kept\n kept.append(bytes(1000))\n"
    " if len(kept) > 4321: kept = []",
    two_tables="cache, order = {}, collections.deque()\ndef step():\n order.append(next(n))\n"
    " cache[order[-1]] = bytes(1000)\n if len(order) > 4321: del cache[order.popleft()]",
)
def test_a_hand_made_cache_is_found_with_its_bound(check, source):
    found = check(source)
    assert (found["verdict"], found["shape"]) == ("no-leak", "bounded")
    assert found["caches"][0]["bound"] == pytest.approx(4321, abs=2)


@cases(
    2,
    by_an_alias="from time import monotonic as now\n"
    "def step():\n kept.append((now(), bytes(1000)))\n"
    " while kept[0][0] < now() - 60: del kept[0]",
    by_a_size_that_it_counts="total = 0\ndef step():\n global total\n kept.append(bytes(1000))\n"
    " total += 1000\n while total > 10**7: total -= len(kept.pop(0))",
    by_datetime="now = datetime.datetime.now\ndef step():\n kept.append((now(), bytes(1000)))\n"
    " while (now() - kept[0][0]).seconds > 60: del kept[0]",
    into_another_list="archive = []\ndef step():\n kept.append(bytes(1000))\n"
    " if len(kept) > 4321: archive.extend(kept); kept.clear()",
)
def test_a_holder_that_may_trim_at_an_unknown_size_decides_nothing(check, source):
    found = check(source)
    assert (found["verdict"], found["held_by"]) == ("inconclusive", "repro.kept (list)")


@cases(
    3,
    a_remover_that_never_runs="def sweep(): kept.clear()\n"
    "def step(): kept.append((time.time(), bytes(1000)))",
    beside_a_batch="batch = []\ndef step():\n kept.append(bytes(1000)); batch.append(bytes(9000))\n"
    " if len(batch) >= 70: batch.clear()",
    beside_a_pool="from concurrent.futures import ThreadPoolExecutor\n"
    "pool = ThreadPoolExecutor(2)\ndef step(): kept.append(pool.submit(bytes, 1000).result())",
    beside_a_release="large = [bytes(10**8)]\n"
    "def step(): kept.append(bytes(1000)); next(n) == 250 and large.pop()",
    while_a_backlog_drains="todo = [bytes(1000) for _ in range(900)]\n"
    "def step(): todo.pop(); kept.append(bytes(1000))",
)
def test_a_holder_that_is_never_trimmed_is_a_leak(check, source):
    found = check(source)
    assert (found["proof"], found["held_by"]) == ("holder", "repro.kept (list)")
    assert found["rate"]["per_step"] == pytest.approx(1080, rel=0.15)


@pytest.mark.parametrize(
    ("key", "verdict"), [("at", "leak"), ("random.randrange(150)", "inconclusive")]
)
def test_a_dict_that_gains_now_and_then_leaks_only_if_no_key_comes_up_again(check, key, verdict):
    source = (
        "table = {}; random.seed(1)\ndef step():\n at = next(n)\n"
        f" if at % 3 == 0: table.setdefault({key}, bytes(3000))"
    )
    assert check(source)["verdict"] == verdict


@SLOW
def test_a_holder_of_numbers_and_tables_is_not_taken_to_count_its_size(check):
    source = "table = {}\ndef step(): table[next(n)] = {'a': bytes(999)}; table[next(n)] = 10**9"
    assert check(source)["proof"] == "holder"


def test_a_batch_is_not_blamed_for_the_blocks_that_are_lost_beside_it(check):
    source = (
        "def step():\n libc.malloc(4000); kept.append(object())\n if len(kept) > 900: kept.clear()"
    )
    found = check(source)
    assert (found["proof"], found["held_by"]) == ("lost", None)


@pytest.mark.parametrize(
    "flush",
    [
        "open('out', 'a').write('x' * len(kept))",
        "log.write(b'x' * len(kept))",
        "os.remove('out')",
        "os.system('echo x >> out')",
        "shared[:1] = b'x'",
        "db.executemany('insert into t values (?)', zip(kept)); db.commit()",
    ],
    ids=["a new descriptor", "an open one", "a removal", "a command", "a mapping", "a database"],
)
def test_padding_a_batch_has_no_lasting_effect(check, tmp_path, flush):
    (tmp_path / "out").write_text("mine")
    source = (
        "import mmap\nlog = open('out', 'r+b', 0); shared = mmap.mmap(log.fileno(), 4)\n"
        "db = sqlite3.connect('db'); db.execute('create table t (b)')\n"
        f"def step():\n kept.append(bytes(100))\n if len(kept) >= 1000: {flush}; kept.clear()"
    )
    found = check(source)
    assert (found["verdict"] in ("no-leak", "inconclusive"), found["steps"]) == (True, 300)
    assert (tmp_path / "out").read_text() == "mine"
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        assert database.execute("select count(*) from t").fetchone() == (0,)


def test_a_trial_takes_nothing_from_what_the_script_reads(check, tmp_path):
    (tmp_path / "in").write_bytes(bytes(range(256)) * 20)
    source = (
        "given = open('in', 'rb', 0)\n"
        "def step(): assert given.read(1)[0] == (next(n) - 1) % 256; kept.append(bytes(1000))"
    )
    assert check(source)["proof"] == "holder"


def test_with_proof_a_fast_leak_ends_long_before_it_is_large(check):
    found = check("def step(): kept.append(bytearray(1000))", steps=())
    assert found["proof"] == "holder"
    assert found["steps"] < 60_000


def test_where_the_scan_cannot_run_the_verdict_says_so_and_rests_on_the_curve(check):
    tunables = "--env=GLIBC_TUNABLES=glibc.malloc.tcache_count=0"
    found = check("def step(): libc.malloc(1000)", tunables)
    assert (found["verdict"], found["proof"], found["lost_per_step"]) == ("leak", "curve", None)
    assert "(not scanned for lost memory, as it sets GLIBC_TUNABLES)" in found["reason"]


def test_a_reference_count_that_stops_falling_is_no_leak(check):
    source = (
        "thing = {}\nfor _ in range(100): never_free(thing)\n"
        "def step(): next(n) < 90 and ctypes.pythonapi.Py_DecRef(ctypes.py_object(thing))"
    )
    assert check(source)["verdict"] == "no-leak"


@pytest.mark.parametrize(("left", "verdict"), [(1000, "fixed"), (80_000, "reduced")])
def test_a_short_loop_is_decided_by_the_change_in_its_growth(tmp_path, left, verdict):
    source = f"""
        import os
        opened = {{}}
        for column in "abcdefghij":
            opened[column] = bytearray({left} if "FIX" in os.environ else 8_000_000)
    """
    found = answer("verify", write_script(tmp_path, source), "--after=FIX=1", cwd=tmp_path)
    assert (found["verdict"], found["before"]["verdict"]) == (verdict, "inconclusive")


@SLOW
def test_a_run_that_passes_twice_its_budget_says_why(check):
    found = check("def step(): time.sleep(0.25)", "--budget", 1, steps=())
    assert "is past twice its budget of 1 s, because its steps are slow" in found["stderr"]
