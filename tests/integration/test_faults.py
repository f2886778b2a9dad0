"""What can go wrong around a run: signals, disks, servers, stored files and other commands."""

import json
import os
import shlex
import shutil
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest
from small_cases import NATIVE_LEAK, ROOT, comparisons, failures, leaklab, stored_runs, write_case

from leaklab.environments.build import interpreter_for
from leaklab.environments.installers import process
from leaklab.environments.lockfile import read_lock
from leaklab.errors import LeaklabError
from leaklab.experiment.cases.folder import load_folder

pytestmark = pytest.mark.workflow

RUN = f"{shlex.quote(sys.executable)} -m leaklab run --repeats 1"


def shell(words, script, cwd, **variables):
    """In namespaces of its own, so that what it mounts is gone with it."""
    done = subprocess.run(
        [*words, "sh", "-c", script],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    print(done.stdout)
    assert "Traceback" not in done.stdout
    return done


@pytest.fixture(scope="module")
def warm(locked_case, tmp_path_factory):
    """A cache of its own, and the project whose run has filled it."""
    project = tmp_path_factory.mktemp("warm")
    locked_case(project / "repros/case")
    variables = os.environ | {"LEAKLAB_CACHE": str(project / "cache")}
    assert leaklab("run", "--repeats", 1, cwd=project, env=variables).returncode == 0

    def copy(to, *names):
        for name in ("repros", *names):
            shutil.copytree(project / name, to / name)

    return SimpleNamespace(cache=project / "cache", variables=variables, copy=copy)


def test_seeded_kills_lose_nothing_and_leave_no_process():
    command = [sys.executable, ROOT / "benchmarks/kills.py", "--kills=3", "--seed=1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.stdout.endswith("3 kills lost no run, repeated none, and left no process.\n"), done


def test_a_job_ends_whose_snakemake_dies_as_it_begins(tmp_path):
    write_case(tmp_path / "repros/case", "import time\ndef step(): time.sleep(2)")
    command = [sys.executable, "-m", "snakemake", "--cores=1", "-s", ROOT / "Snakefile"]
    with psutil.Popen(command, cwd=tmp_path) as snakemake:
        jobs = []
        while snakemake.poll() is None and not jobs:
            with suppress(psutil.Error):
                jobs = [child for child in snakemake.children() if "measure" in child.cmdline()]
        snakemake.kill()
    assert jobs
    assert [job for job in psutil.wait_procs(jobs, 20)[1] if job.status() != "zombie"] == []


@pytest.mark.slow
def test_a_forced_call_keeps_the_old_results_and_keeps_other_commands_out(tmp_path):
    waits = f"""
    import time
    os.system("echo >> {tmp_path}/started")
    while len(open("{tmp_path}/started").read()) == 4:
        time.sleep(0.1)
    """
    write_case(tmp_path / "repros/case", NATIVE_LEAK + waits)
    variables = os.environ | {"LEAKLAB_CACHE": str(tmp_path / "cache")}
    arguments = ("run", "--repeats=1", "--cores=1", "--force")
    leaklab(*arguments, cwd=tmp_path, env=variables)
    old = stored_runs(tmp_path)
    command = [sys.executable, "-m", "leaklab", *arguments]
    with subprocess.Popen(command, cwd=tmp_path, env=variables) as run:
        while run.poll() is None and len((tmp_path / "started").read_text()) < 4:
            time.sleep(0.1)
        clean = leaklab("clean", cwd=tmp_path, env=variables)
        report = leaklab("report", cwd=tmp_path, env=variables)
        run.kill()
    assert (clean.returncode, report.returncode) == (4, 4)
    assert "a run is using it" in clean.stderr
    assert "another run is writing it" in report.stderr
    assert len(stored_runs(tmp_path) - old) == 1
    assert old < stored_runs(tmp_path)
    assert leaklab("report", cwd=tmp_path, env=variables).returncode == 0


def test_a_forced_call_does_not_repeat_what_it_has_finished(warm, tmp_path):
    warm.copy(tmp_path, "reports")
    arguments = ("run", "--repeats=1", "--cores=1", "--force")
    command = [sys.executable, "-m", "leaklab", *arguments]
    with subprocess.Popen(command, cwd=tmp_path, env=warm.variables) as run:
        while run.poll() is None and not [*tmp_path.glob("reports/**/*-2.json")]:
            time.sleep(0.01)
        run.kill()
    assert leaklab(*arguments, cwd=tmp_path, env=warm.variables).returncode == 0
    assert [name[-6:] for _, name, _ in stored_runs(tmp_path)] == ["-2.csv"] * 2


@pytest.mark.weekly
def test_a_full_cache_is_a_failure_that_heals(warm, unshare, tmp_path):
    warm.copy(tmp_path)
    script = f"""
        mkdir cache && mount -t tmpfs -o size=8m none cache
        {RUN}; echo "status $?" $(ls cache/environments | grep -v lock)
        mount -o remount,size=2g cache && {RUN}
    """
    done = shell(unshare("--mount"), script, tmp_path, LEAKLAB_CACHE=tmp_path / "cache")
    assert "status 4\n" in done.stdout
    assert "No space left on device" in done.stdout
    assert (done.returncode, comparisons(tmp_path)["case"]["verdict"]) == (0, "fixed")


@pytest.mark.slow
def test_a_full_output_loses_no_finished_run(warm, unshare, tmp_path):
    warm.copy(tmp_path)
    with (tmp_path / "repros/case/repro.py").open("a") as script:
        script.write(f"os.system('mkdir {tmp_path}/once && cat /dev/zero >{tmp_path}/reports/x')")
    script = f"""
        mkdir reports && mount -t tmpfs -o size=20m none reports
        {RUN} --cores 1; echo "status $?"; rm reports/x; {RUN}
    """
    done = shell(unshare("--mount"), script, tmp_path, LEAKLAB_CACHE=warm.cache)
    first, second = done.stdout.split("status 4\n")
    assert ": No space left on device. Correct that and run again." in first
    assert second.startswith(f"{2 - first.count('24 steps in')} of 2 runs to measure")
    assert ("24 steps in" in first, done.returncode) == (True, 0)


@pytest.mark.weekly
def test_a_step_that_meets_a_full_disk_does_not_count_against_the_fix(warm, unshare, tmp_path):
    warm.copy(tmp_path)
    (tmp_path / "repros/case/repro.py").write_text(
        "import os\ndef step():\n"
        "    if os.environ['LEAK'] == '0': open('scratch', 'wb').write(bytes(20 << 20))\n"
    )
    script = f"mkdir tmp && mount -t tmpfs -o size=10m none tmp && TMPDIR=$PWD/tmp {RUN} --cores 1"
    assert shell(unshare("--mount"), script, tmp_path, LEAKLAB_CACHE=warm.cache).returncode == 4
    assert comparisons(tmp_path)["case"]["reason"] == "After ran out of disk space in step 1."
    assert [failure["status"] for failure in failures(tmp_path)] == ["disk-full"]
    done = leaklab("run", "--repeats", 1, cwd=tmp_path, env=warm.variables)
    assert (done.returncode, done.stdout[:11]) == (0, "1 of 2 runs")


@pytest.mark.parametrize("is_warm", [True, False])
def test_a_read_only_cache_serves_what_it_has(warm, unshare, tmp_path, is_warm):
    warm.copy(tmp_path)
    cache = warm.cache if is_warm else tmp_path / "cache"
    script = f"mkdir -p {cache} && mount -o bind,ro {cache} {cache} && {RUN}"
    done = shell(unshare("--mount"), script, tmp_path, LEAKLAB_CACHE=cache)
    verdict = comparisons(tmp_path)["case"]["verdict"]
    assert (done.returncode, verdict) == ((0, "fixed") if is_warm else (4, "error"))
    assert ("Read-only file system. Give the cache" in done.stdout) != is_warm


@pytest.mark.network
@pytest.mark.weekly
def test_a_warm_cache_needs_no_network(warm, unshare, tmp_path):
    warm.copy(tmp_path)
    (tmp_path / "idle.py").write_text("import six\ndef step(): pass\n")
    ours = f"{shlex.quote(sys.executable)} -m leaklab"
    script = f"""set -e; {RUN} --force; {ours} lock; {ours} report
        {ours} check idle.py --steps 50 --with six
        {ours} bisect idle.py --steps 50 --package six --from 1.15.0 --to 1.16.0 || echo "gave $?"
    """
    online = shell([], script, tmp_path, LEAKLAB_CACHE=warm.cache)
    for section in ("environments", "bisections"):
        shutil.rmtree(warm.cache / section)
    offline = shell(unshare("--net"), script, tmp_path, LEAKLAB_CACHE=warm.cache)
    assert (offline.returncode, comparisons(tmp_path)["case"]["verdict"]) == (0, "fixed")
    assert offline.stdout.splitlines()[-1] == online.stdout.splitlines()[-1] != "gave 4"


@pytest.fixture(params=["drops", "stalls"])
def bad_server(request):
    """It starts each answer, and finishes none."""
    over = threading.Event()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(2**16)
            head = "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 99999\r\n\r\n"
            self.request.sendall(head.encode() + b"PK")
            over.wait(300 if request.param == "stalls" else 0)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        over.set()
        server.shutdown()


@pytest.mark.network
@pytest.mark.parametrize(
    ("variable", "message"),
    [
        ("CONDA_CHANNEL_ALIAS", "conda packages cannot be installed"),
        ("UV_INDEX_URL", "uv pip install failed"),
    ],
)
def test_a_bad_server_leaves_no_half_environment(
    warm, tmp_path, monkeypatch, bad_server, variable, message
):
    warm.copy(tmp_path)
    folder = load_folder(tmp_path / "repros/case")
    if variable == "UV_INDEX_URL":
        subprocess.run(["mkdir", "-p", tmp_path / "cache/downloads"], check=True)
        subprocess.run(
            ["cp", "-al", warm.cache / "downloads/conda", tmp_path / "cache/downloads"], check=True
        )
    else:
        monkeypatch.setattr(process, "STALL_S", 2)
    settings = {"LEAKLAB_CACHE": tmp_path / "cache", "UV_HTTP_TIMEOUT": 1, "UV_HTTP_RETRIES": 0}
    for name, value in (settings | {variable: bad_server, "NO_PROXY": "127.0.0.1"}).items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(LeaklabError, match=message):
        interpreter_for(read_lock(folder, "small"), folder.path)
    assert not [path for path in tmp_path.glob("cache/environments/*") if path.is_dir()]


@pytest.mark.network
def test_a_conda_package_with_the_wrong_hash_is_refused_even_when_it_is_cached(warm, tmp_path):
    warm.copy(tmp_path)
    path = tmp_path / "repros/case/locks/small.json"
    lock = json.loads(path.read_text())
    next(package for package in lock["conda"] if package["name"] == "bzip2")["sha256"] = "0" * 64
    path.write_text(json.dumps(lock))
    assert leaklab("run", "--repeats", 1, cwd=tmp_path, env=warm.variables).returncode == 4
    assert [failure["status"] for failure in failures(tmp_path)] == ["no-environment"] * 2
    assert "hash mismatch" in failures(tmp_path)[0]["log_tail"].lower()


@pytest.mark.parametrize(
    ("pattern", "kept", "measured"),
    [
        ("after.*.csv", -3, 1),
        pytest.param("after.*.json", 0, 1, marks=pytest.mark.slow),
        ("cell.json", 99, 0),
    ],
)
def test_a_truncated_file_is_named_and_made_again(warm, tmp_path, pattern, kept, measured):
    warm.copy(tmp_path, "reports")
    (path,) = tmp_path.glob(f"reports/**/{pattern}")
    path.write_bytes(path.read_bytes()[:kept])
    done = leaklab("report", cwd=tmp_path, env=warm.variables)
    assert (done.returncode, path.name in done.stderr) == (2, True)
    done = leaklab("run", "--repeats", 1, cwd=tmp_path, env=warm.variables)
    assert done.stdout.startswith(f"{measured} of 2 runs")
    assert comparisons(tmp_path)["case"]["verdict"] == "fixed"
    assert leaklab("report", cwd=tmp_path, env=warm.variables).returncode == 0


@pytest.mark.parametrize("name", ["cell.json", "after.1.0123456789-1.json"])
def test_results_of_a_later_format_are_left_alone(warm, tmp_path, name):
    warm.copy(tmp_path, "reports")
    path = tmp_path / "reports/latest/results/case/quick/llvm" / name
    path.write_text('{"format": 2}')
    done = leaklab("run", "--force", cwd=tmp_path, env=warm.variables)
    assert (done.returncode, path.read_text()) == (2, '{"format": 2}')
    assert f"{name}: has format 2, from a later leaklab" in done.stderr


@pytest.mark.weekly
def test_a_plain_user_in_a_checkout_with_spaces_and_accents(warm, unshare, tmp_path):
    checkout = tmp_path / "mon dépôt à tester"
    for name in ("analysis", "profiles", "rules"):
        shutil.copytree(ROOT / name, checkout / name)
    for name in ("Snakefile", "environment.yml"):
        shutil.copy(ROOT / name, checkout)
    warm.copy(checkout)
    subprocess.run(["mkdir", checkout / "cache", checkout / "tmp"], check=True)
    subprocess.run(["cp", "-al", warm.cache / "downloads", checkout / "cache"], check=True)
    user = [unshare()[0], "--map-user=1234", "--map-group=1234"]
    places = {"PYTHONPATH": "analysis", "LEAKLAB_CACHE": "cache", "TMPDIR": "tmp"}
    done = shell(user, f"id -u; {RUN}", checkout, **{k: checkout / v for k, v in places.items()})
    assert (done.returncode, done.stdout[:5]) == (0, "1234\n")
    assert comparisons(checkout)["case"]["verdict"] == "fixed"
