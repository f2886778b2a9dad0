"""Changes that fix nothing are not called fixed, and real fixes are not missed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from package_index import write_wheel
from small_cases import answer, in_process, write_script

from leaklab.environments.on_demand import conda_environment

SKIPS_WHAT_IS_DONE = """
    import itertools, pathlib
    kept, numbers, out = [], itertools.count(), {}
    out.mkdir(exist_ok=True)
    assert pathlib.Path("../above").read_text() + pathlib.Path("data/0").read_text() == "ab"
    def step():
        if not (path := out / str(next(numbers))).exists():
            path.write_text("done")
            kept.append(bytes(4000))
"""
WRITES_ITS_SETTINGS = """
    import os, time
    if "FIX" in os.environ:
        open("settings", "a").write("fixed")
    time.sleep(0.5)
    kept, is_fixed = [], "fixed" in open("settings").read()
    def step():
        is_fixed or kept.append(bytes(4000))
"""
MALLOCS = """
    import ctypes, os
    libc = ctypes.CDLL(None)
    def step():
        "FIX" in os.environ or libc.malloc(1000)
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "above").write_text("a")
    (tmp_path / "my, project/data").mkdir(parents=True)
    (tmp_path / "my, project/data/0").write_text("b")
    with (tmp_path / "my, project/data/large").open("w") as large:
        large.truncate(2**40)
    return tmp_path / "my, project"


@pytest.fixture(params=["an overlay", "a copy"])
def verify(request, project, unshare):
    """A copy is what a run gets where it may not mount."""
    no_mounts = 'echo 0 > /proc/sys/user/max_mnt_namespaces; exec "$@"'
    start = [*unshare(), "sh", "-c", no_mounts, "-"] if request.param == "a copy" else []

    def verify(source, *flags):
        words = ("verify", write_script(project, source), "--steps=40", *flags)
        command = [*start, sys.executable, "-m", "leaklab", *words]
        done = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=120)
        print(done.stdout, done.stderr)
        return done

    return verify


def test_each_arm_starts_from_the_same_files_and_what_it_writes_is_kept(project, verify):
    source = SKIPS_WHAT_IS_DONE.format("pathlib.Path(__file__).with_name('out')")
    done = verify(source, "--after=NOOP=1", "--memory=1TiB")  # one arm after the other
    assert done.stdout.startswith("Not fixed")
    assert not (project / "out").exists()
    kept = [line.partition("wrote are in ")[2] for line in done.stderr.splitlines()]
    assert [len([*Path(folder).iterdir()]) for folder in kept if folder] == [40, 40]


@pytest.mark.slow
def test_a_fix_that_writes_a_settings_file_is_seen(project, verify):
    (project / "settings").write_text("as it was")
    assert verify(WRITES_ITS_SETTINGS, "--after=FIX=1").stdout.startswith("Fixed")
    assert (project / "settings").read_text() == "as it was"


@pytest.mark.slow
def test_a_loop_that_writes_only_to_its_own_view_is_run_longer(project):
    (project / "out").mkdir()
    (project / "out/20").write_text("mine")
    source = """
        import os, shutil
        kept, number = [], 0
        shutil.rmtree("out"), os.mkdir("out")
        for i in range(3):
            "FIX" in os.environ or kept.append(bytes(4000))
            open(f"out/{number}", "w").close()
            number += 1
            open("data/0", "a").write("x")
    """
    flags = ("--after=FIX=1", "--budget=2")
    found = answer("verify", write_script(project, source), *flags, cwd=project)
    assert (found["verdict"], found["before"]["steps"] > 30) == ("fixed", True)
    assert [(project / name).read_text() for name in ("out/20", "data/0")] == ["mine", "b"]
    kept = Path(found["before"]["kept_files"][0])
    assert sorted(path.name for path in kept.rglob("out/*")) == ["0", "1", "2"]
    assert "also in passes beyond the loop's end" in found["stderr"]


def test_files_outside_the_working_folder_cannot_pass_for_a_fix(project):
    script = write_script(project, SKIPS_WHAT_IS_DONE.format("pathlib.Path('../out').resolve()"))
    found = answer("verify", script, "--after=NOOP=1", "--steps=40", "--memory=1TiB", cwd=project)
    assert found["verdict"] == "inconclusive"
    assert found["reason"].startswith(
        "Before grows only in its first run, which was seen to create"
    )


@pytest.mark.network
def test_each_run_of_a_bisection_and_of_a_trace_starts_from_the_same_files(project):
    script = write_script(project, SKIPS_WHAT_IS_DONE.format("pathlib.Path('out')"))
    releases = ("--package=six", "--from=1.15.0", "--to=1.16.0")
    assert answer("bisect", script, *releases, "--steps=40", cwd=project)["verdict"] == "alike"
    found = answer("explain", script, "--steps=100", cwd=project)
    assert found["explanation"]["stacks"][0]["source"] == "kept.append(bytes(4000))"


@pytest.mark.parametrize(
    "start",
    [
        "sys.path.insert(0, os.getcwd()); import leaky; step = leaky.work",
        "child = subprocess.Popen([sys.executable, '-uc', CHILD], stdin=-1, stdout=-1, env={})",
    ],
    ids=["an edit of sys.path", "a child with no variables"],
)
def test_no_python_of_a_run_imports_the_checkout_in_place_of_its_arm(tmp_path, start):
    old = write_wheel(tmp_path / "wheels", "1.0", "kept.append(b'x' * 100_000)")
    new = write_wheel(tmp_path / "wheels", "1.1")
    (tmp_path / "leaky.py").write_text("def work(): pass")
    source = f"""
        import os, subprocess, sys
        CHILD = "import leaky, sys\\nfor _ in sys.stdin: print(leaky.work())"
        def step():
            child.stdin.write(b"\\n"), child.stdin.flush(), child.stdout.readline()
        {start}
    """
    arms = ("--before", old, "--after", new, "--steps=200")
    assert (
        answer("verify", write_script(tmp_path, source), *arms, cwd=tmp_path)["verdict"] == "fixed"
    )


def allocator(package, library):
    prefix = conda_environment(None, [package], [], print).parents[1]
    return f"LD_PRELOAD={prefix / 'lib' / library}"


@pytest.mark.network
def test_jemalloc_is_asked_for_its_own_account(tmp_path):
    script, jemalloc = write_script(tmp_path, MALLOCS), allocator("libjemalloc", "libjemalloc.so.2")
    found = answer("verify", script, "--after", jemalloc, "--steps=200", cwd=tmp_path)
    assert found["verdict"] == "not-fixed"
    assert found["after"]["rate"]["per_step"] == pytest.approx(1024, rel=0.05)
    found = answer(
        "verify", script, "--env", jemalloc, "--after=FIX=1", "--steps=200", cwd=tmp_path
    )
    assert found["verdict"] == "fixed"


@pytest.mark.network
def test_an_allocator_with_no_account_claims_no_precision(tmp_path):
    flags = ("--after", allocator("tbb", "libtbbmalloc_proxy.so.2"), "--steps=200")
    found = answer("verify", write_script(tmp_path, MALLOCS), *flags, cwd=tmp_path)
    assert (found["verdict"], found["after"]["unseen"]) == ("inconclusive", ["heap_bytes"])
    assert found["after"]["detectable_per_step"] > 1000


@pytest.mark.network
def test_objects_that_a_free_threaded_python_leaks_are_not_cleared(tmp_path):
    script = write_script(tmp_path, "kept = []\ndef step(): kept.append(bytes(200))")
    python = conda_environment("3.14", ["python-freethreading"], [], print)
    found = answer("verify", script, "--after", python, "--steps=600", cwd=tmp_path)
    assert (found["before"]["verdict"], found["verdict"]) == ("leak", "inconclusive")


@pytest.mark.network
def test_a_leak_in_a_worker_thread_of_node_is_seen(tmp_path):
    source = """
        const { Worker, isMainThread } = require("worker_threads"), kept = [];
        if (isMainThread) new Worker(__filename);
        else setInterval(() => kept.push(new Array(500).fill(0.5)), 5);
    """
    node = conda_environment(None, ["nodejs"], [], print).parent
    variables = os.environ | {"PATH": f"{os.environ['PATH']}:{node}"}
    script = write_script(tmp_path, source, "app.js")
    assert answer("check", script, "--budget=4", cwd=tmp_path, env=variables)["verdict"] == "leak"


@pytest.mark.parametrize(
    ("value", "verdict", "outputs"),
    [
        ("Result(n)", "breaks-behaviour", "different"),
        ("[1, threading.Lock()]", "fixed", "not-compared"),
    ],
)
def test_outputs_are_compared_by_content_or_said_not_to_be(tmp_path, value, verdict, outputs):
    source = f"""
        import dataclasses, os, threading
        Result, kept = dataclasses.make_dataclass("Result", ["value"]), []
        def step():
            n = -1 if "FIX" in os.environ else kept.append(bytes(4000)) or 42
            return {value}
    """
    flags = ("--after=FIX=1", "--steps=100")
    found = answer("verify", write_script(tmp_path, source), *flags, cwd=tmp_path)
    assert (found["verdict"], found["outputs"]) == (verdict, outputs)
    assert ("not compared: objects of the type lock" in found["reason"]) == (verdict == "fixed")


@pytest.mark.parametrize(
    "words",
    [
        ("verify", "repro.py", "--after", "A=1", "--after", "A=2"),
        ("check", "repro.py", "--env", "A=1", "--env", "A=2"),
        ("check", "repro.py", "--env", "A=1", "--with", "A=2"),
        ("check", "repro.py", "--loop", "1", "--loop", "2"),
        ("run", "no-such-case", "--python", "after=a", "--python", "after=b"),
    ],
)
def test_a_second_value_for_one_setting_is_refused(tmp_path, words):
    write_script(tmp_path, "step = int")
    done = in_process(*words, cwd=tmp_path)
    assert (done.returncode, "two values" in done.stderr) == (2, True)
