import json
import os
import re
import shutil

import pytest
from small_cases import answer, comparisons, in_process, leaklab, write_package, write_script

AMONG_LARGER_THINGS = """
    import functools, itertools

    class Session:
        def __init__(self):
            self.history = []

    session, numbers, weights = Session(), itertools.count(), bytes(20 << 20)
    cached = functools.lru_cache(100)(lambda _: bytes(50_000))

    def step():
        cached(next(numbers))
        session.history.append(bytearray(3000))
"""
NATIVE = """
    import ctypes

    libc = ctypes.CDLL(None)
    libc.malloc.restype = libc.strdup.restype = ctypes.c_void_p

    def step():
        libc.free(ctypes.c_void_p(libc.strdup(b"x" * 90_000)))
        libc.malloc(5000)
"""
HANDLES = """
    import os, socket, threading

    kept = []

    def wait_for_ever():
        threading.Event().wait()

    def step():
        kept.extend([socket.socket(), open(os.devnull)])
        threading.Thread(target=wait_for_ever, daemon=True).start()
"""
IN_A_CHILD = """
    import multiprocessing

    kept = []

    def work():
        kept.append(b"x" * 300_000)

    def step(pool=[]):
        pool[:] = pool or [multiprocessing.get_context("fork").Pool(1)]
        pool[0].apply(work)
"""


def explained(folder, source, *flags, steps=2000, **options):
    script = write_script(folder, source, "my repro.py")
    return answer("explain", script, "--steps", steps, *flags, cwd=folder, **options)


@pytest.mark.network
def test_the_leak_comes_before_set_up_and_a_full_cache_with_what_holds_it(tmp_path):
    found = explained(tmp_path, AMONG_LARGER_THINGS)
    assert (found["verdict"], found["exit"]) == ("leak", 1)
    explanation = found["explanation"]
    assert explanation["tool"] == "memray"
    assert explanation["share_explained"] == pytest.approx(1, abs=0.05)
    (stack,) = explanation["stacks"]
    assert stack["source"] == "session.history.append(bytearray(3000))"
    assert stack["frames"][0] == {
        "function": "step",
        "file": "my repro.py",
        "line": 13,
        "native": False,
    }
    (kind,) = explanation["types"]
    assert (kind["name"], kind["count_per_step"]) == ("bytearray", 1)
    assert kind["held_by"] == ["my repro.session.history (list)", "bytearray"]


@pytest.mark.network
def test_a_class_that_only_a_lost_reference_holds_is_named_with_what_it_holds(tmp_path):
    source = """
        import ctypes

        def step():
            class Model:
                weights = bytearray(9000)

            ctypes.pythonapi.Py_IncRef(ctypes.py_object(Model))
    """
    types = explained(tmp_path, source, steps=400)["explanation"]["types"]
    holders = {kind["name"]: kind["held_by"] for kind in types}
    lost = "native code, or a reference that was never released"
    assert holders["class my repro.step.<locals>.Model"] == [lost, "class Model"]
    assert holders["bytearray"] == [lost, "Model.weights (bytearray)"]


@pytest.mark.network
def test_malloc_and_free_through_ctypes_are_both_seen(tmp_path):
    explanation = explained(tmp_path, NATIVE)["explanation"]
    assert [stack["source"] for stack in explanation["stacks"]] == ["libc.malloc(5000)"]
    assert explanation["bytes_per_step"] == pytest.approx(5008, rel=0.01)
    assert explanation["types"] == []


@pytest.mark.network
def test_descriptors_and_threads_are_named(tmp_path):
    handles = explained(tmp_path, HANDLES, steps=100)["explanation"]["handles"]
    assert {(h["resource"], h["what"], h["per_step"]) for h in handles} == {
        ("descriptors", "TCP socket", 1),
        ("descriptors", "file /dev/null", 1),
        ("threads", "Thread-N, running wait_for_ever", 1),
    }


@pytest.mark.network
def test_a_task_that_never_ends_is_named_with_the_line_that_started_it(tmp_path):
    source = """\
        import asyncio
        tasks = set()
        async def hold(buffer):
            await asyncio.Event().wait()
        async def step():
            buffer = await asyncio.to_thread(bytearray, 10_000)
            tasks.add(asyncio.create_task(hold(buffer)))
    """
    words = ("explain", write_script(tmp_path, source), "--steps=200", "--html=a.html")
    _, counted, _, first, *_, holders = leaklab(*words, cwd=tmp_path).stdout.split("\n\n")
    task = "hold(), started at repro.py:7"
    assert counted == f"1 task per step: {task}"
    assert first.splitlines()[0].endswith("in step (repro.py:6)")
    assert f"held by 1 task per step: {task}" in first
    assert f"repro.tasks (set) > Task {task} > coroutine hold() > bytearray" in holders
    assert f"held by 1 task per step: {task}" in (tmp_path / "a.html").read_text()


@pytest.mark.network
def test_a_thread_that_never_ends_has_its_line_and_its_resident_memory(tmp_path):
    source = "import threading\nwait = threading.Event().wait\n"
    source += "def step(): threading.Thread(target=wait, daemon=True).start()"
    text = leaklab("explain", write_script(tmp_path, source), "--steps=200", cwd=tmp_path).stdout
    sentence = r"leaks 1 thread per step, and [\d.]+ KiB of resident memory per step, beside "
    assert re.search(sentence + r"[\d.]+ MiB reserved for stacks", text)
    assert "1 thread per step: Thread-N, running Event.wait, started at repro.py:3" in text
    explained = int(re.search(r"(\d+)% of the measured rate of resident memory", text)[1])
    assert explained >= 10
    assert explained >= 50 or int(re.search(r"\n1\. .* \((\d+)%\)", text)[1]) <= explained


@pytest.mark.network
def test_a_leak_that_it_cannot_trace_is_not_put_down_to_what_it_can(tmp_path):
    explanation = explained(tmp_path, IN_A_CHILD, steps=200)["explanation"]
    assert explanation["share_explained"] < 0.05
    assert "That is little" in explanation["summary"]
    assert "child processes are not traced" in explanation["summary"]


@pytest.mark.network
def test_without_memray_tracemalloc_says_what_it_cannot_see(tmp_path):
    offline = os.environ | {"LEAKLAB_CACHE": str(tmp_path / "cache"), "UV_OFFLINE": "1"}
    explanation = explained(tmp_path, AMONG_LARGER_THINGS, env=offline)["explanation"]
    assert explanation["tool"] == "tracemalloc"
    assert "memray cannot be installed" in explanation["summary"]
    assert "no malloc or mmap of native code" in explanation["summary"]
    assert explanation["stacks"][0]["source"] == "session.history.append(bytearray(3000))"


@pytest.mark.network
def test_the_oldest_python_is_traced(tmp_path):
    explanation = explained(tmp_path, AMONG_LARGER_THINGS, "--python", "3.6")["explanation"]
    assert explanation["stacks"][0]["frames"][-1]["line"] == 13
    assert explanation["types"][0]["held_by"][0] == "my repro.session.history (list)"


@pytest.mark.network
def test_a_fix_shows_which_stacks_are_gone_though_the_lines_have_moved(tmp_path):
    small, large = "kept.append(bytes(2000))", "kept.append(bytes(30_000))"
    write_package(tmp_path / "old", f"{large}\n    {small}")
    write_package(tmp_path / "new", small, "1.1")
    source = "import leaky\nstep = leaky.work"
    flags = ("--before", "./old", "--after", "./new", "--markdown", "comment.md")
    found = explained(tmp_path, source, *flags, steps=500)
    assert found["verdict"] == "reduced"
    changes = [(change["status"], change["source"]) for change in found["changes"]]
    assert changes == [("removed", large), ("remains", small)]
    assert "removed: work (leaky.py:4)" in (tmp_path / "comment.md").read_text()


@pytest.mark.network
def test_an_unchanged_script_is_traced_at_its_lines(tmp_path):
    source = "kept = []\nwhile True:\n    kept.append(bytes(9000))\n    print('epoch')"
    explanation = explained(tmp_path, source, "--match", "^epoch", steps=500)["explanation"]
    assert explanation["stacks"][0]["source"] == "kept.append(bytes(9000))"
    assert explanation["share_explained"] == pytest.approx(1, abs=0.05)


@pytest.mark.network
def test_what_has_no_leak_is_not_traced(tmp_path):
    found = explained(tmp_path, "def step(): pass")
    assert (found["verdict"], found["exit"], found["explanation"]) == ("no-leak", 0, None)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["repro.py", "--protocol"], "cannot be traced with --protocol"),
        (["repro.py", "--before", "six"], "Give both"),
    ],
)
def test_what_cannot_be_explained_is_refused(tmp_path, words, message):
    write_script(tmp_path, "def step(): pass")
    found = answer("explain", *words, cwd=tmp_path, via=in_process)
    assert found["exit"] == 2
    assert message in found["reason"]


@pytest.mark.workflow
def test_a_case_is_traced_once_and_its_trace_goes_with_its_runs(tmp_path, locked_case):
    case = locked_case(tmp_path / "repros/one")
    (tmp_path / "leaklab.yaml").write_text("repeats: 1")

    def traces(report="reports/latest"):
        paths = (tmp_path / report).glob("results/*/*/*/*.trace.json")
        return {path.name: path.stat().st_mtime_ns for path in paths}

    done = leaklab("run", "--explain", cwd=tmp_path)
    assert "before: traced in" in done.stdout
    assert "after: tracing" not in done.stdout
    entry, first = comparisons(tmp_path)["one"], traces()
    assert entry["before"]["share_explained"] == pytest.approx(1, abs=0.02)
    assert entry["after"]["share_explained"] is None
    for path in tmp_path.glob("reports/latest/results/*/*/*/*.trace.json"):
        assert '"/' not in json.dumps(json.loads(path.read_text()))

    for path in tmp_path.glob("reports/latest/results/*/*/*/*-1.json"):
        path.touch()  # as a copy or a clone may
    shutil.rmtree(tmp_path / ".snakemake")
    assert leaklab("run", "--explain", cwd=tmp_path).returncode == 0
    assert traces() == first
    assert leaklab("report", "reports/latest", "--output", "copy", cwd=tmp_path).returncode == 0
    assert "libc.malloc(size)" in (tmp_path / "copy/cases/one.quick.html").read_text()
    assert traces("copy").keys() == first.keys()

    assert "before: traced in" in leaklab("run", "--explain", "--force", cwd=tmp_path).stdout
    assert traces().keys() == {name.replace("-1.trace", "-2.trace") for name in first}

    (case / "repro.py").write_text((case / "repro.py").read_text() + "\n")
    assert leaklab("run", cwd=tmp_path).returncode == 0
    assert traces() == {}
    assert "Not traced" in (tmp_path / "reports/latest/cases/one.quick.html").read_text()
