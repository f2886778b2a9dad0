"""Programs that do not want to stop. Each also bounds itself, should leaklab fail to."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from small_cases import answer, comparisons, leaklab, write_case, write_script

from leaklab.runner.process import cgroup

MIB = 2**20
DEAF = "import os, signal, time\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
GRABS = """
def grab():
    with open(f"grabbed-{os.getpid()}", "wb", 0) as tally:
        kept = [(b"x" * (4 << 20), tally.write(b".")) for _ in range(250)]
    time.sleep(30)
"""
DETACHES = """
def detached(work):
    if not os.fork():
        os.setsid()
        if not os.fork():
            open(f"detached-{os.getpid()}", "w").close()
            work()
        os._exit(0)
    os.wait()
"""


def checked(folder, step, *flags):
    write_script(folder, f"{DEAF}{GRABS}{DETACHES}\ndef step():\n    {step}\n")
    found = answer("check", "repro.py", *flags, cwd=folder)
    for path in (*folder.glob("detached-*"), *folder.glob("grabbed-*")):
        assert not psutil.pid_exists(int(path.name.partition("-")[2]))
    assert (found["verdict"], found["exit"]) == ("error", 4)
    return found["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("step", ["grab()", "detached(grab); detached(grab); time.sleep(30)"])
def test_the_fastest_allocator_is_stopped_near_its_limit(tmp_path, step):
    assert "exceeded its memory limit of 200" in checked(tmp_path, step, "--memory", "200MiB")
    grabbed = sum(path.stat().st_size for path in tmp_path.glob("grabbed-*")) * 4 * MIB
    assert 150 * MIB < grabbed < 900 * MIB


@pytest.mark.slow
def test_one_that_ignores_sigterm_ends_at_its_time_limit_with_its_grandchildren(tmp_path):
    step = "detached(lambda: time.sleep(60)); time.sleep(60)"
    assert "exceeded its time limit of 3 s" in checked(tmp_path, step, "--timeout", "3s")
    assert len([*tmp_path.glob("detached-*")]) == 1


@pytest.mark.slow
def test_detached_grandchildren_count_against_the_limit_of_processes(tmp_path):
    step = "[detached(lambda: time.sleep(60)) for _ in range(400)]; time.sleep(30)"
    assert "exceeded its limit of 256 processes" in checked(tmp_path, step)


@pytest.mark.slow
def test_a_program_is_paused_while_nobody_watches_it(tmp_path):
    write_script(
        tmp_path,
        f"{DEAF}open('pid', 'w').write(str(os.getpid()))\ntime.sleep(60)\ndef step(): pass",
    )
    command, pid = [sys.executable, "-m", "leaklab", "check", "repro.py"], tmp_path / "pid"

    def becomes(status):
        end_s = time.monotonic() + 20
        while psutil.Process(int(pid.read_text())).status() != status and time.monotonic() < end_s:
            time.sleep(0.02)
        return time.monotonic() < end_s

    with subprocess.Popen(command, cwd=tmp_path) as check:
        try:
            while check.poll() is None and not (pid.exists() and pid.read_text()):
                time.sleep(0.05)
            check.send_signal(signal.SIGSTOP)
            assert becomes("stopped")
            check.send_signal(signal.SIGCONT)
            assert becomes("sleeping")
        finally:
            check.kill()


@pytest.mark.slow
def test_the_scratch_folder_of_a_killed_run_goes_with_the_next_run(tmp_path):
    (tmp_path / "tmp").mkdir()
    variables = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    supervisor = "int(open(f'/proc/{os.getppid()}/stat').read().split()[3])"
    write_script(tmp_path, f"{DEAF}os.kill({supervisor}, 9)\ndef step(): pass")
    assert leaklab("check", "repro.py", cwd=tmp_path, env=variables).returncode == -9
    left = [*(tmp_path / "tmp").iterdir()]
    for path in (tmp_path / "tmp").rglob("*"):
        os.utime(path, (0, 0), follow_symlinks=False)
    assert leaklab("doctor", cwd=tmp_path, env=variables).returncode == 0
    assert (bool(left), [*(tmp_path / "tmp").iterdir()]) == (True, [])


@pytest.fixture
def in_own_cgroup():
    """Starts a command alone in a delegated group, as `systemd-run -p Delegate=yes` does."""
    group = Path(f"/sys/fs/cgroup/test-{os.getpid()}")
    if "memory" not in cgroup.read_tokens(group.with_name("cgroup.subtree_control")) or os.getuid():
        pytest.skip("needs root, and cgroup v2 with the memory controller")
    group.mkdir()
    os.setxattr(group, "trusted.delegate", b"1")
    yield lambda: (group / "cgroup.procs").write_text("0")
    below = [path.name for path in group.iterdir() if path.is_dir()]
    for folder in (*(group / name for name in below), group):
        folder.rmdir()
    assert below == ["leaklab"]


@pytest.mark.workflow
def test_a_delegated_cgroup_stops_memory_that_no_process_shows(tmp_path, in_own_cgroup):
    source = """
        import os

        def step():
            hidden = os.memfd_create("hidden")
            for _ in range(100 if os.environ["LEAK"] != "0" else 0):
                os.write(hidden, bytes(4 << 20))
            os.close(hidden)
    """
    keys = {"limits": {"memory": "100MiB"}, "scales": {"quick": {"steps": 1, "repeats": 1}}}
    write_case(tmp_path / "repros/case", source, **keys)
    assert leaklab("run", cwd=tmp_path, preexec_fn=in_own_cgroup).returncode == 4
    assert "Before exceeded its memory limit of 100" in comparisons(tmp_path)["case"]["reason"]
    (after,) = tmp_path.glob("reports/**/after.*.json")
    assert json.loads(after.read_text())["status"] == "finished"
