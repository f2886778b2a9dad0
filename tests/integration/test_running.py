"""A process that runs already, and a server under load."""

import json
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest
from small_cases import answer, in_process, write_script

LEAKS = """
import time
kept, end = [], time.monotonic() + {seconds}
print(flush=True)
while time.monotonic() < end:
    kept.append(b"x" * {size})
    time.sleep(0.005)
"""
SERVER = """
import http.server, sys, time
kept = []

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/leak":
            kept.append(bytes(4055))
        self.send_response(404 if self.path == "/gone" else 200)
        self.end_headers()

time.sleep(0.3)
http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.fixture
def start():
    started = []

    def start(*command, **options):
        started.append(subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def leaking(start, seconds=60, size=20_000):
    process = start(sys.executable, "-c", LEAKS.format(seconds=seconds, size=size))
    process.stdout.readline()
    return process


def watching(start, pid):
    command = (sys.executable, "-m", "leaklab", "watch", pid, "--json")
    watch = start(*command, stderr=subprocess.PIPE, start_new_session=True)
    assert b"kill -USR1" in watch.stderr.readline()
    return watch


@pytest.mark.slow
def test_watch_judges_within_its_budget_and_leaves_the_process_running(start, tmp_path):
    process = leaking(start)
    found = answer("watch", process.pid, "--budget", 4, "--html", "a.html", cwd=tmp_path)
    assert (found["exit"], found["seconds_per_step"]) == (1, 0.1)
    assert 10**5 < found["rate"]["per_step"] < 5 * 10**5
    assert process.poll() is None


@pytest.mark.slow
def test_watch_answers_when_asked_and_when_the_process_ends(start):
    process = start("sleep", 60)
    watch = watching(start, process.pid)
    found = {"verdict": "inconclusive"}
    while found["verdict"] == "inconclusive":
        time.sleep(0.5)
        watch.send_signal(signal.SIGUSR1)
        found = json.loads(watch.stdout.readline())
    assert (found["verdict"], "It was idle" in found["reason"]) == ("no-leak", True)
    time.sleep(2)  # the last samples of a process that ends are not judged
    process.kill()
    assert "It has ended" in json.loads(watch.stdout.readline())["reason"]
    assert watch.wait() == 0


@pytest.mark.slow
def test_nothing_that_happens_to_watch_reaches_the_process(start):
    process = leaking(start, size=0)
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL, signal.SIGSTOP)
    for number, watch in [(number, watching(start, process.pid)) for number in numbers]:
        watch.send_signal(number)
        if number in numbers[:3]:
            assert "verdict" in json.loads(watch.stdout.readline())
    assert psutil.Process(process.pid).status() in ("running", "sleeping")


def test_watch_refuses_a_process_that_is_not_there(tmp_path):
    done = in_process("watch", 2**22 + 1, cwd=tmp_path)
    assert (done.returncode, done.stderr[:27]) == (2, "There is no running process")


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.mark.network
def test_a_python_server_keeps_its_counters_and_is_explained(tmp_path, port):
    write_script(tmp_path, SERVER, "server.py")
    flags = ("--request", f"http://127.0.0.1:{port}/leak", "--steps", 400)
    found = answer("explain", *flags, "--", "python", "-m", "server", port, cwd=tmp_path)
    assert (found["verdict"], found["steps"], found["unseen"]) == ("leak", 400, [])
    assert found["rate"]["per_step"] == pytest.approx(4096, rel=0.05)
    assert found["explanation"]["stacks"][0]["source"] == "kept.append(bytes(4055))"


@pytest.mark.slow
@pytest.mark.parametrize(("size", "verdict"), [(4055, "leak"), (0, "no-leak")])
def test_a_worker_cannot_hide_a_leak_in_memory_that_it_has_freed(tmp_path, port, size, verdict):
    source = f"""
        import os, socket
        listener = socket.create_server(("127.0.0.1", {port}))
        if os.fork():
            os.wait()
        blocks = [b"x" * 50_000 for _ in range(400)]
        kept = [blocks.pop()]
        blocks.clear()
        while True:
            with listener.accept()[0] as connection:
                connection.recv(4096)
                kept += [b"x" * size for size in [{size}] if size]
                connection.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n")
    """
    flags = ("--request", f"http://127.0.0.1:{port}/", "--steps", 800)
    found = answer("check", write_script(tmp_path, source), *flags, cwd=tmp_path)
    assert found["verdict"] == verdict
    assert found["rate"]["per_step"] == pytest.approx(size, rel=0.05, abs=50)


@pytest.mark.slow
def test_each_run_of_a_client_is_a_step(tmp_path, port):
    client = (
        f"bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}; printf \"GET /\\r\\n\\r\\n\" >&3; cat <&3'"
    )
    flags = ("--client", client, "--steps", 200, "--", port)
    found = answer("check", write_script(tmp_path, SERVER), *flags, cwd=tmp_path)
    assert (found["verdict"], found["steps"]) == ("no-leak", 200)


@pytest.mark.slow
def test_a_load_that_misses_the_server_gives_no_verdict(tmp_path, port, start):
    def check(*flags):
        found = answer("check", write_script(tmp_path, SERVER), *flags, "--", port, cwd=tmp_path)
        return found["exit"], found["reason"]

    code, reason = check("--request", f"http://127.0.0.1:{port}/gone")
    assert (code, "with 404 Not Found during set-up" in reason) == (4, True)
    code, reason = check("--client", "true")
    assert (code, "the client succeeds without it" in reason) == (2, True)
    code, reason = check("--client", "false", "--timeout", 1)
    assert (code, "during set-up" in reason) == (4, True)
    other = start(sys.executable, "-um", "http.server", "-b", "127.0.0.1", port, cwd=tmp_path)
    other.stdout.readline()
    code, reason = check("--request", f"http://127.0.0.1:{port}/")
    assert (code, "answers already" in reason) == (2, True)
