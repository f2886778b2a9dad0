"""`leaklab check`, on real scripts."""

import csv
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from small_cases import ROOT, answer, in_process, leaklab, write_script

import leaklab as api

HEAD = "import ctypes, itertools, os, sys, time\nlibc = ctypes.CDLL(None)\nn = itertools.count(1)\n"
LEAK = "libc.malloc(4088)"
NETWORK = pytest.mark.network


@pytest.fixture
def check(tmp_path):
    def check(source, *flags):
        return answer("check", write_script(tmp_path, HEAD + source), *flags, cwd=tmp_path)

    return check


def assert_leaks_4096(found):
    assert (found["exit"], found["verdict"], found["resource"]) == (1, "leak", "heap")
    assert found["rate"]["per_step"] == pytest.approx(4096, rel=0.03)


def test_a_leak_has_the_documented_json(check):
    found = check("def step(): libc.malloc(24)")
    assert (found["exit"], found["shape"], found["format"]) == (1, "linear", 1)
    low, high = (pytest.approx(bound, rel=0.002) for bound in (31.68, 32.32))
    assert found["rate"] == {"per_step": 32, "low": low, "high": high, "unit": "bytes"}
    assert found["reason"] == "repro.py leaks 32 bytes per step, all of it lost."


def test_a_cache_is_run_until_it_is_full_and_the_answer_is_one_sentence(tmp_path):
    source = "import collections\nring = collections.deque(maxlen=30_000)\n"
    script = write_script(tmp_path, source + "def step(): ring.append(bytes(100))")
    done = leaklab("check", script, cwd=tmp_path)
    assert done.returncode == 0
    assert done.stdout.startswith("No leak: repro.py levels off in ")
    assert done.stdout.count("\n") == 1


@pytest.mark.slow
def test_slow_steps_go_past_the_budget_to_twelve(check):
    found = check("def step(): time.sleep(0.2); libc.malloc(10_000_000)", "--budget", "1")
    assert (found["verdict"], 12 <= found["steps"] <= 16) == ("leak", True)


def test_too_few_steps_are_inconclusive(check):
    assert check("def step(): pass", "--steps", 5)["exit"] == 3


def test_a_million_empty_steps_add_under_a_byte_each(check, tmp_path):
    found = check("def step(): pass", "--steps", 10**6, "--csv", "samples.csv")
    assert (found["verdict"], found["steps"]) == ("no-leak", 10**6)
    rows = [r for r in csv.DictReader((tmp_path / "samples.csv").open()) if r["kind"] != "time"]
    assert int(rows[-1]["rss_bytes"]) - int(rows[0]["rss_bytes"]) < 10**6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "resource"),
    [
        ("os.open(os.devnull, 0)", "descriptors"),
        ("__import__('_thread').start_new_thread(time.sleep, (60,))", "threads"),
        ("os.fork() or os._exit(0)", "children"),
    ],
)
def test_handles_are_stopped_short_of_their_limits(check, body, resource):
    found = check(f"def step(): {body}")
    assert (found["verdict"], found["resource"], found["log_tail"]) == ("leak", resource, None)
    assert (round(found["rate"]["per_step"]), found["rate"]["unit"]) == (1, "count")


def test_a_fast_leak_is_stopped_short_of_the_memory_limit(check):
    found = check("kept = []\ndef step(): kept.append(b'x' * 2**20)", "--memory", "200MiB")
    assert (found["verdict"], found["log_tail"]) == ("leak", None)


ODD_SCRIPTS = {
    "async": f"import asyncio\nasync def step():\n await asyncio.sleep(0)\n {LEAK}",
    "async generator": f"async def step():\n yield 'a'\n {LEAK}",
    "prints 2 GB": f"def step(): print('x' * 10**7); {LEAK}",
    "closes its output": f"sys.stdout.close(); os.closerange(0, 256)\ndef step(): {LEAK}",
    "redirects": f"os.dup2(os.open('log', os.O_CREAT | os.O_WRONLY), 2)\ndef step(): {LEAK}",
    "forks": f"def step():\n {LEAK}\n if os.fork(): os.wait()",
    "a child exits": f"def step():\n {LEAK}\n os.wait() if os.fork() else sys.exit(3)",
    "reads its input": f"def step(): assert sys.stdin.read() == ''; {LEAK}",
    "changes folder": f"def step(): os.chdir('/'); {LEAK}",
    "has a guard": f"def step(): {LEAK}\nif __name__ == '__main__': sys.exit(9)",
    "has a timer": "import signal\nsignal.signal(signal.SIGALRM, lambda *_: None)\n"
    f"signal.setitimer(0, 0.001, 0.001)\ndef step(): {LEAK}",
}


@pytest.mark.parametrize("kind", ODD_SCRIPTS)
def test_an_odd_script_is_measured_like_any_other(check, kind):
    assert_leaks_4096(check(ODD_SCRIPTS[kind], "--steps", 200))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_script_sees_its_folder_its_arguments_and_the_callers_folder(tmp_path, encoding):
    folder = tmp_path / "my scripts"
    folder.mkdir()
    (folder / "helper.py").write_text(f"{HEAD}def step(): {LEAK}")
    source = (
        "import os, sys\r\nfrom helper import *\r\n"
        f"assert (sys.argv[1:], os.getcwd(), os.environ['A']) == (['-x'], {str(tmp_path)!r}, 'b')"
    )
    (folder / "Répro 1.PY").write_text(source, encoding=encoding)
    flags = ("--env", "A=b", "--steps", 100, "--", "-x")
    assert_leaks_4096(answer("check", "my scripts/Répro 1.PY", *flags, cwd=tmp_path))


def test_garbage_that_hangs_from_a_large_set_up_is_no_leak(check):
    source = """
large = [[] for _ in range(100_000)]
class Node:
    def __init__(self): self.me, self.payload = self, bytes(1000)
last = Node()
def step():
    global last
    last.next = last = Node()
"""
    assert check(source, "--steps", 500)["verdict"] == "no-leak"


@pytest.mark.parametrize(
    ("source", "flags", "code", "message"),
    [
        ("def step(:", [], 2, "repro.py: has a syntax error at line 4"),
        ("time.sleep(600)", [], 2, "has no `def step():`, and no loop that it runs. Put the"),
        ("step = 1", [], 2, "has no `def step():`"),
        ("import nothing\ndef step(): pass", [], 4, "No module named 'nothing' at line 4 during"),
        ("def step(): time.sleep(60)", ["--timeout", "2s"], 4, "exceeded its time limit of 2 s"),
        ("def step(): ctypes.string_at(0)", [], 4, "(Segmentation fault) in step 1"),
        pytest.param(
            "", ["--with", "six==99.9"], 4, "--with six==99.9: cannot be installed", marks=NETWORK
        ),
        pytest.param("", ["--python", "3.99"], 4, "Python 3.99 cannot be had", marks=NETWORK),
        ("", ["--python", "2.7"], 2, "measures Python 3.6 and later"),
        ("", ["--python", "/bin/true"], 2, "does not run as a Python"),
        ("", ["--with", "./nowhere"], 2, "nowhere: does not exist"),
        ("", ["--with", "a b"], 2, "'a b' is not a package"),
        ("", ["--budget", "soon"], 2, "--budget: 'soon' is not a duration"),
        ("", ["--steps", "0"], 2, "--steps: should be greater than or equal to 1"),
        ("", ["--match", "("], 2, "--match: match is not a regular expression"),
        ("", ["--every", "1", "--protocol"], 2, "give one of"),
        ("", ["--html", "repro.py"], 2, "would overwrite a script"),
        ("", ["--html", "."], 2, "is not a file that can be written"),
    ],
)
def test_each_fault_has_its_message_and_exit_code(tmp_path, source, flags, code, message):
    script = write_script(tmp_path, HEAD + source)
    found = answer("check", script, *flags, cwd=tmp_path, via=leaklab if source else in_process)
    assert (found["exit"], found["verdict"]) == (code, "error")
    assert message in found["reason"]


def test_a_missing_file_is_bad_input(tmp_path):
    done = in_process("check", "gone.py", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("gone.py: there is no such file.")


@pytest.mark.parametrize(
    ("fault", "message"),
    [("raise KeyError('k')", "raised KeyError: 'k'"), ("exit(0)", "called exit(0)")],
)
def test_a_fault_in_step_50_is_named_and_the_samples_are_kept(check, fault, message):
    found = check(f"def step():\n {LEAK}\n if next(n) == 50: {fault}")
    assert (found["exit"], found["verdict"], found["steps"]) == (4, "error", 49)
    assert f"{message} at line 6 in step 50" in found["reason"]
    kept = Path(found["samples_file"])
    assert kept.read_text().count(",step,") > 20
    kept.unlink()


UNCHANGED = """
if __name__ == "__main__":
    for _ in range({steps}):
        libc.malloc({size})
        time.sleep({pause})
        print("noise\\nepoch done")
"""


@pytest.mark.slow
def test_an_unchanged_script_is_sampled_at_matching_lines(check):
    assert_leaks_4096(check(UNCHANGED.format(steps=500, size=4088, pause=0), "--match", "^epoch"))


@pytest.mark.slow
def test_a_pattern_that_never_matches_is_inconclusive_and_says_so(check):
    found = check(UNCHANGED.format(steps=5, size=8, pause=0), "--match", "batch")
    assert found["exit"] == 3
    assert "No line of its output matched 'batch'" in found["stderr"]


@pytest.mark.slow
def test_an_endless_script_is_sampled_by_the_clock(check):
    source = UNCHANGED.format(steps=10**9, size=4088, pause=0.001)
    found = check(source, "--every", ".05", "--budget", 3)
    assert (found["verdict"], found["seconds_per_step"]) == ("leak", 0.05)
    assert " per second (not scanned for lost memory, as it does not wait" in found["reason"]


@pytest.mark.parametrize(("size", "verdict"), [(100_000, "leak"), (0, "no-leak")])
def test_a_command_is_measured_from_outside_with_no_compiler(tmp_path, size, verdict):
    (tmp_path / "awk").symlink_to(shutil.which("awk"))
    keep = f'a[{size} ? i++ : 0] = sprintf("%8000d", i)'
    loop = f'BEGIN {{ while (1) {{ {keep}; print "tick"; fflush() }} }}'
    flags = ("--match", "tick", "--steps", 5000, "--", "awk", loop)
    found = answer("check", *flags, cwd=tmp_path, env=os.environ | {"PATH": str(tmp_path)})
    assert (found["verdict"], found["unseen"]) == (verdict, ["heap_bytes"])


def test_the_documented_protocol_works_from_a_shell_script(tmp_path):
    page = (ROOT / "docs/reference/line-protocol.md").read_text()
    script = tmp_path / "repro.sh"
    script.write_text("#!" + page.partition("```bash\n#!")[2].partition("```")[0])
    script.chmod(0o755)
    flags = ("--protocol", "--steps", 2000, "--csv", "samples.csv")
    assert answer("check", script, *flags, cwd=tmp_path)["verdict"] == "leak"
    rows = list(csv.DictReader((tmp_path / "samples.csv").open()))
    assert [row["own_entries"] for row in rows if row["kind"] == "step"][-1] == "2000"


def test_a_wrong_line_of_the_protocol_is_quoted(check):
    found = check("os.write(int(os.environ['LEAKLAB_FD']), b'stpe\\n')", "--protocol")
    assert found["exit"] == 4
    assert "wrote 'stpe', which is no line of the protocol" in found["reason"]


@pytest.mark.network
@pytest.mark.parametrize("version", ["3.6", "3"], ids=["oldest", "newest"])
def test_other_pythons_are_measured(check, version):
    source = (
        "import six\nkept = []\nasync def step(): kept.append(bytes(4055)); kept.append(object())"
    )
    wanted = "== (3, 6)" if version == "3.6" else ">= (3, 14)"
    source += f"\nassert sys.version_info[:2] {wanted}"
    found = check(source, "--python", version, "--with", "six==1.16.0", "--steps", 5000)
    assert_leaks_4096(found)
    assert found["unseen"] == []


def test_a_terminal_gets_a_live_curve(tmp_path):
    script = write_script(tmp_path, f"{HEAD}def step(): {LEAK}")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "leaklab", "check", script, "--steps", "2000"]
    variables = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"}
    subprocess.run(command, cwd=tmp_path, stdout=theirs, stderr=theirs, env=variables)
    screen = os.read(ours, 2**16).decode()
    assert "▁▁▂" in screen
    assert screen.endswith("Leak: repro.py leaks 4 KiB per step, all of it lost.\r\n")


def test_the_api_gives_typed_results_and_raises_for_bad_input(tmp_path):
    found = api.check(tmp_path / write_script(tmp_path, f"{HEAD}def step(): {LEAK}"), steps=100)
    assert (found.verdict, found.steps, found.rate.unit) == ("leak", 100, "bytes")
    with pytest.raises(api.InputError, match="no such file"):
        api.check(tmp_path / "gone.py")
    with pytest.raises(TypeError, match="'stesp'"):
        api.check(tmp_path / "repro.py", stesp=1)
