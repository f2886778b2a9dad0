"""Locks, the cache, and what a change makes the workflow do again."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from small_cases import ROOT, call, comparisons, leaklab, stored_runs

from leaklab.environments.build import interpreter_for
from leaklab.environments.lockfile import Lock, read_lock
from leaklab.experiment.cases.folder import load_folder


@pytest.mark.workflow
@pytest.mark.weekly
def test_jobs_that_want_one_environment_share_one_build(locked_case, tmp_path):
    case = locked_case(tmp_path / "case")
    variables = os.environ | {"LEAKLAB_CACHE": str(tmp_path / "cache")}
    command = [sys.executable, "-m", "leaklab", "run", case, "--repeats", "1"]
    projects = [tmp_path / "one", tmp_path / "two"]
    runs = []
    for project in projects:
        project.mkdir()
        runs.append(subprocess.Popen(command, cwd=project, env=variables))
    assert [run.wait() for run in runs] == [0, 0]
    assert [comparisons(project)["case"]["verdict"] for project in projects] == ["fixed"] * 2
    assert len(list(tmp_path.glob("cache/environments/*/bin/python"))) == 1
    assert list(tmp_path.glob("cache/environments/*/lib/*/site-packages/__pycache__/six.*.pyc"))

    (tmp_path / "cache/mine.txt").touch()
    assert leaklab("clean", cwd=tmp_path, env=variables).stdout.startswith("Freed ")
    assert {path.name for path in (tmp_path / "cache").iterdir()} == {"mine.txt", "in-use.lock"}


@pytest.mark.workflow
@pytest.mark.weekly
def test_a_lock_that_cannot_be_met_is_a_result_and_is_tried_again(locked_case, tmp_path):
    path = locked_case(tmp_path / "repros/case") / "locks/small.json"
    lock = json.loads(path.read_text())
    lock["pip"][0]["sha256"] = ["0" * 64]
    path.write_text(json.dumps(lock))
    for attempt in (1, 2):
        done = leaklab("run", "--repeats", 1, cwd=tmp_path)
        assert done.returncode == 4
        assert done.stdout.count("environment small: installing") == 1
        records = [json.loads(p.read_text()) for p in tmp_path.glob("reports/**/*.1.*.json")]
        assert [(r["status"], r["attempt"]) for r in records] == [("no-environment", attempt)] * 2
        assert "Hash mismatch" in records[0]["log_tail"]


@pytest.mark.workflow
def test_a_changed_request_needs_a_new_lock(locked_case, tmp_path):
    path = locked_case(tmp_path / "repros/case") / "case.yaml"
    path.write_text(path.read_text().replace("1.16.0", "1.17.0"))
    done = leaklab("run", cwd=tmp_path)
    assert done.returncode == 2
    assert "environments.small has changed since. Run: leaklab lock repros/case" in done.stderr


@pytest.mark.workflow
def test_only_what_changed_is_measured_again(locked_case, tmp_path):
    # A copy of the project, so that its template can be edited.
    for name in ("Snakefile", "environment.yml", "leaklab.yaml"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("profiles", "rules"):
        shutil.copytree(ROOT / name, tmp_path / name)
    package = shutil.copytree(ROOT / "analysis", tmp_path / "analysis") / "leaklab"
    variables = os.environ | {"PYTHONPATH": str(package.parent)}
    one, _ = locked_case(tmp_path / "repros/one"), locked_case(tmp_path / "repros/two")
    index = tmp_path / "reports/latest/index.html"

    def measured_after(path=None, old="", new=""):
        if path:
            path.write_text(re.sub(old, new, path.read_text(), count=1))
        before = stored_runs(tmp_path)
        done = call("snakemake", "--cores", 4, "--config", "repeats=1", cwd=tmp_path, env=variables)
        assert done.returncode == 0
        assert len(stored_runs(tmp_path)) == 4
        return sorted(
            f"{case} {name.split('.')[0]}" for case, name, _ in stored_runs(tmp_path) - before
        )

    assert len(measured_after()) == 4
    rendered = index.stat().st_mtime_ns
    assert measured_after() == []
    assert leaklab("run", "--repeats", 1, cwd=tmp_path, env=variables).returncode == 0
    assert index.stat().st_mtime_ns == rendered

    assert measured_after(tmp_path / "leaklab.yaml", r"cases: \[\]", f"cases: [{one}]") == []
    assert measured_after(tmp_path / "leaklab.yaml", r"cases: \[.*?\]", "cases: []") == []

    shutil.rmtree(tmp_path / ".snakemake")
    assert measured_after(one / "repro.py", "^", "# edited\n") == ["one after", "one before"]
    assert measured_after(one / "case.yaml", "LEAK: 0", "LEAK: 50000") == ["one after"]
    assert comparisons(tmp_path)["one"]["verdict"] == "reduced"
    assert measured_after(one / "case.yaml", "A small leak", "A new title") == []
    assert measured_after(package / "report/templates/base.html", "Rendered by", "Drawn by") == []
    assert "A new title" in index.read_text()
    assert "Drawn by" in index.read_text()


@pytest.mark.workflow
def test_an_arm_can_run_in_the_users_own_interpreter(locked_case, tmp_path):
    script = locked_case(tmp_path / "repros/case") / "repro.py"
    script.write_text(script.read_text().split("\n", 2)[2])
    arguments = ("run", "--repeats", 1, "--python", f"after={sys.executable}")
    assert "2 of 2 runs to measure" in leaklab(*arguments, cwd=tmp_path).stdout
    assert "The environment of after is not locked" in comparisons(tmp_path)["case"]["reason"]
    assert "1 of 2 runs to measure" in leaklab(*arguments, cwd=tmp_path).stdout


def test_environments_share_bytecode_and_compile_none_in_a_run(locked_case, tmp_path):
    case = locked_case(tmp_path / "case")
    lock = read_lock(load_folder(case), "small")
    fewer = [package for package in lock.conda if package.name != "tk"]
    other = Lock.model_validate(lock.model_dump() | {"conda": fewer})
    pythons = [interpreter_for(one, case) for one in (lock, other)]
    ask = "import os, six; print(os.stat(six.__cached__).st_ino, six.add_move.__code__.co_filename)"
    first, second = (subprocess.check_output([p, "-c", ask], text=True).split() for p in pythons)
    assert first[0] == second[0]
    assert second[1].startswith(str(pythons[1].parents[1]))
