"""A bundle, on an interpreter that has no package, with no network."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from small_cases import (
    NATIVE_LEAK,
    ROOT,
    comparisons,
    edited_copy,
    entries_on_llvm,
    in_process,
    leaklab,
    write_case,
)

from leaklab.environments.build import interpreter_for
from leaklab.environments.lockfile import read_lock
from leaklab.experiment.cases.folder import load_folder

OFFLINE = """
    import socket
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
"""


@pytest.fixture
def elsewhere(tmp_path, unshare):
    """Starts leaklab-bundle.pyz on a Python 3.12."""
    case = load_folder(ROOT / "repros/msgspec-raw-copy")
    python_3_12 = interpreter_for(read_lock(case, "v0-19-0"), case.path)
    subprocess.run([python_3_12, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    python = tmp_path / "bare/bin/python"
    assert subprocess.run([python, "-c", "import leaklab"], cwd=tmp_path).returncode == 1

    def start(*arguments, python=python):
        command = [*unshare("--net"), python, "leaklab-bundle.pyz", *arguments]
        variables = {"PATH": os.defpath}
        done = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=300
        )
        print(done.stdout, done.stderr)
        assert "Traceback" not in done.stderr
        return done

    return start


@pytest.mark.network
@pytest.mark.workflow
def test_a_bundles_results_merge_into_a_report(tmp_path, elsewhere):
    asks_for = {"far": {"python": "3.12", "pip": ["six"]}}  # it is neither locked nor installed
    build = {"command": ["sh", "-c", 'touch "$LEAKLAB_BUILT/made"']}
    source = OFFLINE + NATIVE_LEAK + "    open(os.environ['LEAKLAB_BUILT'] + '/made')\n"
    write_case(tmp_path / "My far case", source, environments=asks_for, build=build)
    assert leaklab("bundle", "My far case", cwd=tmp_path).returncode == 0
    assert (tmp_path / "leaklab-bundle.pyz").stat().st_size < 400_000
    assert elsewhere().returncode == 0
    again = elsewhere()
    assert (again.returncode, " steps in " in again.stdout) == (0, False)
    other = elsewhere("--python", f"after={sys.executable}")
    assert (other.returncode, "has results of another bundle" in other.stderr) == (2, True)

    write_case(tmp_path / "repros/near")
    assert leaklab("run", "--repeats", 1, cwd=tmp_path).returncode == 0
    assert leaklab("report", "reports/latest", "leaklab-results", cwd=tmp_path).returncode == 0
    found = comparisons(tmp_path)
    assert [(name, found[name]["verdict"]) for name in found] == [
        ("my-far-case", "fixed"),
        ("near", "fixed"),
    ]
    assert found["my-far-case"]["before"]["rate"]["per_step"] == pytest.approx(100_000, rel=0.01)
    assert "is not locked" in found["my-far-case"]["reason"]
    path = next(tmp_path.glob("reports/latest/results/my-far-case/quick/llvm/before.1.*.json"))
    record = json.loads(path.read_text())
    assert [package["name"] for package in record["packages"]] == ["python"]
    assert record["host"]["cores"] >= 1


@pytest.mark.network
def test_jobs_are_runs_at_the_same_time(tmp_path, elsewhere):
    meets = f"""
    import time
    open({str(tmp_path)!r} + "/" + os.environ["LEAKLAB_ARM"], "w").close()
    while not {{"before", "after"}} <= set(os.listdir({str(tmp_path)!r})):
        time.sleep(0.05)
"""
    write_case(tmp_path / "repros/case", NATIVE_LEAK + meets)
    assert leaklab("bundle", "--repeats", 1, cwd=tmp_path).returncode == 0
    done = elsewhere("--jobs", "2", "--minutes", "1")
    assert (done.returncode, done.stdout.count(" steps in ")) == (0, 2)


@pytest.mark.network
def test_one_interpreter_never_stands_for_two_releases_unless_it_is_named(tmp_path, elsewhere):
    write_case(
        tmp_path / "repros/case",
        environments={"old": {"python": "3.11"}, "new": {"python": "3.12"}},
        arms={
            "before": {"environment": "old", "variables": {"LEAK": 100_000}},
            "after": {"environment": "new", "variables": {"LEAK": 0}},
        },
    )
    assert leaklab("bundle", "--repeats", 1, cwd=tmp_path).returncode == 0
    for arguments, message in {
        (): "Give --python ARM=PATH for each arm",
        ("other",): "has no case 'other'",
        ("--python", "before=/no/python"): "is not a program",
    }.items():
        done = elsewhere(*arguments)
        assert (done.returncode, message in done.stderr) == (2, True)
    assert elsewhere("--python", "before=bare/bin/python").returncode == 0
    assert leaklab("report", "leaklab-results", cwd=tmp_path).returncode == 0
    entry = entries_on_llvm(tmp_path / "reports/latest")["case", "fix"]
    assert (entry["verdict"], entry["before"]["verdict"]) == ("not-run", "leak")
    assert "no interpreter for the arm after" in entry["reason"]


@pytest.mark.network
def test_real_releases_travel_in_pieces_that_come_one_a_call(tmp_path, elsewhere):
    with edited_copy("msgspec-raw-copy", tmp_path / "repros/case") as case:
        for environment in case["environments"].values():
            environment["carry"] = ["MsgSpec"]
        case["scales"] = {"quick": {"steps": 200, "repeats": 1}}
    flags = ("--python-version", "3.12", "--piece-size", "128KiB")
    assert leaklab("bundle", *flags, cwd=tmp_path).returncode == 0
    (tmp_path / "at home").mkdir()
    pieces = sorted(p.rename(tmp_path / "at home" / p.name) for p in tmp_path.glob("*.piece*"))
    assert len(pieces) == 4
    assert leaklab("bundle", *flags, "--output=again/b.pyz", cwd=tmp_path).returncode == 0
    again = sorted(tmp_path.glob("again/*.piece*"))
    assert [piece.read_bytes() for piece in again] == [piece.read_bytes() for piece in pieces]
    assert max(piece.stat().st_size for piece in pieces) == 128 * 1024
    if sys.version_info[:2] != (3, 12):
        assert "are for Python 3.12" in elsewhere(python=sys.executable).stderr

    for piece, left in zip(pieces, (2, 2, 1, 1), strict=True):
        done = elsewhere()
        assert (done.returncode, f"{left} of 2 runs left" in done.stdout) == (3, True)
        assert f"Put {piece.name}" in done.stdout
        shutil.copy(piece, tmp_path)
    assert "has no finished case" in leaklab("report", "leaklab-results.zip", cwd=tmp_path).stderr
    (tmp_path / pieces[-1].name).write_bytes(b"cut")
    assert f"{pieces[-1].name}: is cut short" in elsewhere().stderr
    shutil.copy(pieces[-1], tmp_path)
    assert elsewhere().returncode == 0

    assert leaklab("report", "leaklab-results.zip", cwd=tmp_path).returncode == 0
    assert comparisons(tmp_path)["case"]["verdict"] == "fixed"
    for arm, version in {"before": "0.18.6", "after": "0.19.0"}.items():
        (path,) = tmp_path.glob(f"reports/latest/results/case/quick/llvm/{arm}.*.json")
        versions = {p["name"]: p["version"] for p in json.loads(path.read_text())["packages"]}
        assert versions["msgspec"] == version


@pytest.mark.network
@pytest.mark.weekly
def test_a_call_that_is_out_of_time_is_resumed_from_its_zip_alone(tmp_path, elsewhere):
    waits = f"""
    import time
    while os.environ["LEAK"] != "0" and not os.path.exists({str(tmp_path / "go")!r}):
        time.sleep(0.1)
"""
    write_case(tmp_path / "repros/case", NATIVE_LEAK + waits)
    assert leaklab("bundle", "--repeats", "1", cwd=tmp_path).returncode == 0
    done = elsewhere("--minutes", "0.2")
    assert (done.returncode, "1 of 2 runs left" in done.stdout) == (3, True)
    shutil.rmtree(tmp_path / "leaklab-results")
    (tmp_path / "go").touch()
    done = elsewhere("--minutes", "4")
    assert (done.returncode, "after #1" in done.stdout) == (0, False)
    assert leaklab("report", "leaklab-results.zip", cwd=tmp_path).returncode == 0
    assert comparisons(tmp_path)["case"]["verdict"] == "fixed"

    packed = tmp_path / "leaklab-results.zip"
    packed.write_bytes(packed.read_bytes()[:999])
    done = leaklab("report", packed.name, cwd=tmp_path)
    assert (done.returncode, "is cut short or damaged" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gotch-goroutine-leak"], "an installed Python cannot replace"),
        (["tvm-cuda-oom", "--output", "mine.txt"], "mine.txt: is no bundle, and would be lost"),
        (["tvm-cuda-oom", "--python-version", "python3"], "write one like 3.12"),
        (["tvm-cuda-oom", "--piece-size", "32"], "give 64KiB or more"),
        (["tvm-cuda-oom", "--piece-size", "big"], "'big' is not a size"),
    ],
)
def test_what_cannot_be_bundled_is_refused(tmp_path, arguments, message):
    (tmp_path / "mine.txt").write_text("mine")
    done = in_process("bundle", *arguments, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True)
    assert (tmp_path / "mine.txt").read_text() == "mine"
