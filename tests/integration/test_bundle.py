"""A bundle, on an interpreter that has no package, with no network."""

import json
import os
import subprocess
import sys

import pytest
from small_cases import NATIVE_LEAK, comparisons, entries_on_llvm, leaklab, write_case

OFFLINE = """
    import socket
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
"""


@pytest.fixture
def elsewhere(tmp_path, unshare):
    """Starts leaklab-bundle.pyz."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    python = tmp_path / "bare/bin/python"
    assert subprocess.run([python, "-c", "import leaklab"], cwd=tmp_path).returncode == 1

    def start(*arguments):
        command = [*unshare("--net"), python, "leaklab-bundle.pyz", *arguments]
        variables = {"PATH": os.defpath}
        done = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=300
        )
        print(done.stdout, done.stderr)
        assert "Traceback" not in done.stderr
        return done

    return start


def test_a_bundles_results_merge_into_a_report(tmp_path, elsewhere):
    asks_for = {"far": {"python": "3.12", "pip": ["six"]}}  # it is neither locked nor installed
    build = {"command": ["sh", "-c", 'touch "$LEAKLAB_BUILT/made"']}
    source = OFFLINE + NATIVE_LEAK + "    open(os.environ['LEAKLAB_BUILT'] + '/made')\n"
    write_case(tmp_path / "My far case", source, environments=asks_for, build=build)
    assert leaklab("bundle", "My far case", cwd=tmp_path).returncode == 0
    assert (tmp_path / "leaklab-bundle.pyz").stat().st_size < 200_000
    assert elsewhere().returncode == 0
    assert "has results. Use another --output" in elsewhere().stderr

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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gotch-goroutine-leak"], "an installed Python cannot replace"),
        (["tvm-cuda-oom", "--output", "mine.txt"], "mine.txt: is no bundle, and would be lost"),
    ],
)
def test_what_cannot_be_bundled_is_refused(tmp_path, arguments, message):
    (tmp_path / "mine.txt").write_text("mine")
    done = leaklab("bundle", *arguments, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True)
    assert (tmp_path / "mine.txt").read_text() == "mine"
