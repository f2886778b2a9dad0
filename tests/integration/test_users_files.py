"""Nothing of the user's is deleted or replaced, and only the written passes have an effect."""

import socket
import sqlite3
import subprocess
import sys
import textwrap
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from small_cases import ROOT, answer, in_process, write_script

LEAK = "kept.append(bytes(4000))"


@pytest.fixture
def in_shm():
    """The start of names in /dev/shm that no other test has."""
    name = f"leaklab-test-{uuid.uuid4().hex}"
    yield Path("/dev/shm", name)
    subprocess.run(["rm", "-rf", *Path("/dev/shm").glob(f"{name}*")], check=True)


def check(tmp_path, source, *flags, command="check"):
    return answer(command, write_script(tmp_path, source), *flags, cwd=tmp_path)


def test_files_written_by_path_stay_in_shared_memory_and_in_the_temporary_folder(tmp_path, in_shm):
    (tmp_path / "data.txt").write_text("the only copy")
    source = f"""
        import os, shutil, tempfile
        os.mkdir("{in_shm}")
        shutil.move("data.txt", "{in_shm}")
        open("{in_shm}/checkpoint", "w").write("weights")
        with tempfile.NamedTemporaryFile("w", delete=False) as result:
            result.write("result")
        open("where", "w").write(result.name)
        def step(): pass
    """
    found = check(tmp_path, source, "--steps=24")
    assert found["verdict"] == "no-leak"
    assert (in_shm / "data.txt").read_text() == "the only copy"
    assert (in_shm / "checkpoint").read_text() == "weights"
    result = Path((tmp_path / "where").read_text())
    assert (result.read_text(), found["kept_files"]) == ("result", [str(result.parent)])


@pytest.mark.network
def test_only_shared_memory_objects_that_are_reported_as_leaked_are_removed(tmp_path, in_shm):
    Path(f"{in_shm}-older").write_text("not the run's")
    source = f"""
        import _posixshmem, itertools, os
        numbers = itertools.count()
        def share(name):
            descriptor = _posixshmem.shm_open("/{in_shm.name}-" + name, os.O_CREAT | os.O_RDWR)
            os.ftruncate(descriptor, 8192)
            os.close(descriptor)
        def step():
            share(f"object{{next(numbers)}}")
            open(f"{in_shm}-file{{next(numbers)}}", "w").close()
    """
    found = check(tmp_path, source, "--steps=24")
    assert (found["verdict"], found["resource"]) == ("leak", "shared")
    assert found["rate"]["per_step"] == pytest.approx(8192 + 4096, rel=0.02)
    left = [path.name.rstrip("0123456789") for path in in_shm.parent.glob(f"{in_shm.name}*")]
    assert sorted(left) == [f"{in_shm.name}-file"] * 24 + [f"{in_shm.name}-older"]
    assert "Removed the 24 shared memory objects that it leaked." in found["stderr"]
    assert "It left 24 files in /dev/shm" in found["stderr"]

    once = source + "\n        share('meant-to-stay')\n        def step(): pass\n"
    assert check(tmp_path, once, "--steps=24")["verdict"] == "no-leak"
    assert Path(f"{in_shm}-meant-to-stay").exists()


def loop(set_up, body, passes=10):
    head = "import os, socket, sqlite3, subprocess, tempfile\nkept = []\n"
    return f"{head}{set_up}\nfor i in range({passes}):\n    {LEAK}\n    {body}\n"


@pytest.mark.slow
def test_a_loop_that_commits_to_a_database_runs_as_written(tmp_path):
    with closing(sqlite3.connect(tmp_path / "my.db")) as database:
        database.execute("create table t (x)")
        source = loop("db = sqlite3.connect('my.db')", "db.execute('insert into t values (1)')")
        found = check(tmp_path, f"{source}    db.commit()\n", "--budget=2")
        assert database.execute("select count(*) from t").fetchone() == (10,)
    assert "not run longer, as its passes write to my.db (--steps N runs" in found["reason"]


LASTING = {
    "a buffered file": ("log = open('out', 'w')", "log.write('x')"),
    "a file that is opened each time": ("", "open('out', 'a').write('x')"),
    "a child": ("", "os.system('printf x >> out')"),
    "native code": (
        "import ctypes; libc = ctypes.CDLL(None)",
        "d = libc.open(b'out', os.O_RDWR | os.O_CREAT, 0o600); "
        "libc.lseek(d, 0, 2); libc.write(d, b'x', 1); libc.close(d)",
    ),
    "a mapping": (
        "import mmap; f = open('out', 'w+b'); f.truncate(9999); m = mmap.mmap(f.fileno(), 0); "
        "f.close()",
        "m.write(b'x')",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", LASTING)
def test_no_pass_beyond_the_written_ones_reaches_a_file(tmp_path, kind):
    found = check(tmp_path, loop(*LASTING[kind]), "--budget=2")
    assert ((tmp_path / "out").read_text().count("x"), found["steps"]) == (10, 10)
    assert "--steps N runs it longer" in found["reason"]


def test_no_pass_beyond_the_written_ones_reaches_another_program(tmp_path):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        send = f"own.sendto(b'x', {server.getsockname()})"
        found = check(tmp_path, loop("own = socket.socket(type=socket.SOCK_DGRAM)", send))
        server.setblocking(False)
        assert [server.recv(9) for _ in range(10)] == [b"x"] * 10
        with pytest.raises(BlockingIOError):
            server.recv(9)
    assert "as its passes send to port" in found["reason"]


@pytest.mark.slow
def test_an_effect_that_only_a_further_pass_or_the_clean_up_would_have_is_refused(tmp_path):
    (tmp_path / "model").write_text("mine")
    source = f"""
        kept = []
        try:
            for i in range(10):
                {LEAK}
                if i % 500 == 499:
                    try: open("model", "w").write("overwritten")
                    except OSError: pass
        finally:
            open("count", "w").write(str(len(kept)))
    """
    found = check(tmp_path, source, "--budget=5")
    assert (found["verdict"], (tmp_path / "model").read_text()) == ("leak", "mine")
    assert "as a further pass would write to model" in found["reason"]
    assert not (tmp_path / "count").exists()


@pytest.mark.slow
def test_a_loop_whose_effects_stay_within_it_is_run_longer(tmp_path):
    with closing(sqlite3.connect(tmp_path / "my.db")) as database:
        database.execute("create table t (x)")
    set_up = textwrap.dedent("""
        URL = "https://example.org/"
        db, server = sqlite3.connect("my.db"), socket.create_server(("127.0.0.1", 0))
        client = socket.create_connection(server.getsockname())
        served = server.accept()[0]
    """)
    body = (
        "db.execute('select * from t').fetchall(); client.send(b'x'); os.read(served.fileno(), 1); "
        "tempfile.NamedTemporaryFile(dir='.').write(b'x'); tempfile.mkdtemp(); "
        "subprocess.run(['true']); print('done')"
    )
    found = check(tmp_path, loop(set_up, body, 3), "--budget=2")
    assert (found["shape"], found["steps"] > 50) == ("linear", True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["my.db", "repro.py"]


def test_steps_run_a_loop_longer_whatever_it_does(tmp_path):
    check(tmp_path, loop("", "open('out', 'a').write('x')"), "--steps=24")
    assert (tmp_path / "out").read_text() == "x" * 24


@pytest.mark.parametrize(
    "words",
    [
        ("--csv", "d.csv", "--", "d.csv"),
        ("--csv", "d.csv"),
        ("--html", "d.csv"),
        ("--markdown", "d.csv"),
        ("--csv", "new.csv", "--", "--out=new.csv"),
        ("--csv", "new.csv", "--env", "OUT=./new.csv"),
    ],
)
def test_an_output_that_is_the_users_file_or_is_named_to_the_run_is_refused(tmp_path, words):
    (tmp_path / "d.csv").write_text("a,b\n")
    done = in_process(
        "check", write_script(tmp_path, "step = int"), "--steps=9", *words, cwd=tmp_path
    )
    assert (done.returncode, (tmp_path / "d.csv").read_text()) == (2, "a,b\n")


def test_an_output_is_replaced_only_if_the_run_has_not_used_it(tmp_path):
    flags = ("--steps=9", "--csv=s.csv", "--markdown=c.md")
    for _ in range(2):
        assert check(tmp_path, "step = int", *flags)["samples_file"] == "s.csv"
    earlier = (tmp_path / "s.csv").read_text()
    (tmp_path / "c.md").unlink()
    found = check(
        tmp_path, "open('s.csv').read(); open('c.md', 'w').write('x'); step = int", *flags
    )
    assert [(tmp_path / name).read_text() for name in ("s.csv", "c.md")] == [earlier, "x"]
    assert found["samples_file"] == "s-2.csv"
    assert (tmp_path / "c-2.md").read_text().startswith("### leaklab")


@pytest.mark.parametrize("page", ["index.html", "cases/attrs-linecache.html"])
def test_a_report_replaces_no_page_of_the_users(tmp_path, page):
    subprocess.run(["cp", "-r", ROOT / "tests/formats/1", tmp_path / "site"], check=True)
    (tmp_path / "site/cases").mkdir()
    (tmp_path / "site" / page).write_text("mine")
    command = [sys.executable, "-m", "leaklab", "report", "site", "--output", "site"]
    assert subprocess.run(command, cwd=tmp_path).returncode == 2
    assert (tmp_path / "site" / page).read_text() == "mine"
