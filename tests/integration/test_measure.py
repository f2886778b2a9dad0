"""One run of a real process: its counters, its limits and its ending."""

import sys
from pathlib import Path

import psutil
import pytest
from small_cases import write_case

from leaklab.counters import COUNTERS
from leaklab.experiment.cases.folder import load_folder
from leaklab.runner.cases import CaseExperiment
from leaklab.runner.executor import LocalExecutor

MIB = 2**20
IMPORTS = "import ctypes, mmap, os, subprocess, sys, threading, time\nkept = []\n"


@pytest.fixture
def run(tmp_path):
    def run(body, steps=6, **limits):
        folder = write_case(
            tmp_path / "a case",
            f"{IMPORTS}def step():\n    {body}\n",
            scales={"quick": {"steps": steps, "every_step": True}},
            limits={"memory": "400MiB", "time": "60s"} | limits,
        )
        pythons = dict.fromkeys(("before", "after"), Path(sys.executable))
        case = CaseExperiment(load_folder(folder), "llvm", "quick", pythons)
        executor = LocalExecutor(case.workspace_of)
        executor.execute([next(run.request_here() for run in case.runs() if run.arm == "before")])
        (made,) = executor.runs.values()
        return made.record, made.samples

    return run


def rate(samples, counter):
    levels = [sample.counters[counter] for sample in samples if sample.kind == "step"]
    return (levels[-1] - levels[1]) / (len(levels) - 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "counter", "per_step"),
    [
        ("ctypes.CDLL(None).malloc(50_000)", "heap_bytes", 50_000),
        ("ctypes.CDLL(None).malloc(40 << 20)", "heap_bytes", 40 * MIB),
        ("kept.append([object() for _ in range(9000)])", "python_bytes", 9000 * 16),
        ("kept.append([object() for _ in range(9000)])", "python_blocks", 9000),
        ("kept.append(mmap.mmap(-1, 4 << 20))", "other_mapped_bytes", 4 * MIB),
        ("kept.append(b'x' * (8 << 20))", "anon_resident_bytes", 8 * MIB),
        ("kept.append(b'x' * (8 << 20))", "rss_bytes", 8 * MIB),
        ("os.open(os.devnull, os.O_RDONLY)", "descriptors", 1),
        ("threading.Thread(target=time.sleep, args=[60], daemon=True).start()", "threads", 1),
        ("kept.append(subprocess.Popen(['sleep', '60']))", "children", 1),
    ],
)
def test_each_counter_sees_its_leak(run, body, counter, per_step):
    record, samples = run(body)
    assert record.status == "finished"
    assert rate(samples, counter) == pytest.approx(per_step, rel=0.03)


def test_what_a_threads_heap_has_given_back_is_not_held(run):
    work = "lambda: [bytes(50_000) for _ in range(800 if kept else 1)]"
    _, samples = run(f"t = threading.Thread(target={work}); t.start(); t.join(); kept.append(1)", 3)
    first, *_, last = (sample for sample in samples if sample.kind == "step")
    assert last.counters["anon_mapped_bytes"] - first.counters["anon_mapped_bytes"] > 30 * MIB
    # A new thread may start before the last one's stack is free.
    assert last.live_bytes - first.live_bytes < 10 * MIB


@pytest.mark.slow
def test_a_thread_that_is_just_ending_is_not_counted(run):
    start = "c.pthread_create(ctypes.byref(t), None, c.usleep, 6000); c.pthread_detach(t)"
    _, samples = run(f"time.sleep(0.02); c, t = ctypes.CDLL(None), ctypes.c_ulong(); {start}", 20)
    counts = [sample.counters["threads"] for sample in samples if sample.kind == "step"]
    assert counts.count(0) > 10


def test_a_cancelled_timer_ends_before_the_sample(run):
    timer = "t = threading.Timer(60, print, [bytes(1 << 20)]); t.start(); t.cancel()"
    _, samples = run(timer, 20)
    ready, *steps = (sample.counters for sample in samples if sample.kind != "time")
    assert [step["threads"] for step in steps] == [0] * 20
    assert max(step["heap_bytes"] for step in steps) - ready["heap_bytes"] < MIB / 2


def test_an_idle_step_moves_no_live_counter(run):
    _, samples = run("pass", steps=50)
    assert samples[-1].counters.keys() >= {
        name for name in COUNTERS if not name.startswith(("gpu", "arrow", "allocator"))
    }
    for counter in ("heap_bytes", "python_bytes", "other_mapped_bytes", "descriptors"):
        assert abs(rate(samples, counter)) < 16


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        "b'x' * (100 << 20)",
        "os.system(sys.executable + ' -c \"import time; b\\'x\\' * (100 << 20); time.sleep(1)\"')",
    ],
    ids=["main process", "child"],
)
def test_a_short_peak_shows_in_full(run, body):
    _, samples = run(body, steps=1)
    assert 100 * MIB < max(s.counters["tree_memory_bytes"] for s in samples) < 140 * MIB
    assert samples[-1].counters["tree_memory_bytes"] < 30 * MIB


HUNGRY_CHILD = "import time; kept = b'x' * (150 << 20); time.sleep(60)"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "limits", "status", "log"),
    [
        ("raise KeyError('gone')", {}, "raised", "KeyError: 'gone'"),
        ("sys.exit(0)", {}, "raised", ""),
        ("ctypes.string_at(0)", {}, "crashed", "Segmentation fault"),
        ("print('stuck'); time.sleep(60)", {"time": "3s"}, "timeout", "stuck"),
        (
            f"subprocess.run([sys.executable, '-c', {HUNGRY_CHILD!r}])",
            {"memory": "100MiB"},
            "memory-limit",
            "",
        ),
        (
            "kept.extend(subprocess.Popen(['sleep', '60']) for _ in range(9))",
            {"processes": 5},
            "process-limit",
            "",
        ),
    ],
)
def test_a_failure_is_a_result(run, tmp_path, body, limits, status, log):
    record, samples = run(body, **limits)
    assert (record.status, record.reason[-9:]) == (status, "in step 1")
    assert log in record.log_tail
    assert any(sample.kind == "ready" for sample in samples)
    assert str(tmp_path.parent) not in repr(record)


@pytest.mark.parametrize("ending", ["pass", "os.abort()"])
def test_not_even_a_daemon_outlives_its_run(run, ending):
    daemon = "subprocess.run('sleep 60 & echo $!', shell=True, start_new_session=True)"
    record, _ = run(f"{daemon}; {ending}", steps=1)
    assert not psutil.pid_exists(int(record.log_tail.split()[0]))
