"""What a release's docs show still works. The release is taken from git's history."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest
from small_cases import ROOT, call, leaklab, write_case, write_script

from leaklab import load

RELEASE = "533a8617c087bb24f7b5a5d0c7a649952bc4ef71"
LEAKS = "import itertools\nkept, n = [], itertools.count()\ndef step(): kept.append(bytes(9000))"
STEPS = ("--json", "--steps", 60)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    packed = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if packed.returncode:
        pytest.skip("needs a clone with its history")
    subprocess.run(["tar", "-x", "-C", folder], input=packed.stdout, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "analysis"], check=True)
    return folder


def as_released(release):
    return os.environ | {"PYTHONPATH": str(release / "analysis")}


def lost(now, then, values, path=""):
    """The keys that are gone, and those among `values` that differ. Keys may be added."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from (
                lost(now[key], value, values, f"{path}.{key}") if key in now else [f"{path}.{key}"]
            )
    elif isinstance(then, list) and isinstance(now, list):
        if values(path) and len(now) != len(then):
            yield path
        for new, old in zip(now, then, strict=False):
            yield from lost(new, old, values, path)
    elif now != then and (values(path) or isinstance(then, dict | list)):
        yield f"{path}: {then!r}, now {now!r}"


def is_a_word(path):
    return path.endswith((".verdict", ".format", ".status", ".outputs", ".unit", ".change"))


@pytest.mark.network
@pytest.mark.parametrize(
    ("source", "words", "code"),
    [
        ("def step(): pass", ("check", *STEPS), 0),
        ("def step(:", ("check", *STEPS), 2),
        (LEAKS, ("check", "--json", "--steps", 3), 3),
        (f"{LEAKS}; assert next(n) < 40", ("check", *STEPS), 4),
        (LEAKS, ("explain", *STEPS, "--before=six==1.15.0", "--after=six==1.16.0"), 1),
        (LEAKS, ("bisect", *STEPS, "--package=six", "--from=1.15.0", "--to=1.16.0"), 1),
    ],
    ids=["clean", "bad input", "short", "crash", "explain a pair", "bisect"],
)
def test_the_exit_codes_and_json_keys_are_the_releases(release, tmp_path, source, words, code):
    words = (*words, write_script(tmp_path, source))
    then, now = (leaklab(*words, cwd=tmp_path, env=env) for env in (as_released(release), None))
    assert then.returncode == now.returncode == code
    assert [*lost(json.loads(now.stdout), json.loads(then.stdout), is_a_word)] == []


@pytest.mark.workflow
def test_the_workflow_goes_on_in_a_folder_that_the_release_wrote(release, tmp_path):
    write_case(tmp_path / "repros/good")
    write_case(tmp_path / "repros/bad", "def step(): raise ValueError")
    summaries = []
    for variables in (as_released(release), None):
        assert leaklab("run", "--repeats", 1, cwd=tmp_path, env=variables).returncode == 4
        summaries.insert(0, json.loads((tmp_path / "reports/latest/summary.json").read_text()))
    assert [*lost(*summaries, is_a_word)] == []


@pytest.mark.network
def test_every_case_file_and_lock_of_the_release_is_read_with_the_same_meaning(release):
    dump = (
        "import json; from leaklab.{}.archive import load_cases; "
        "print(json.dumps({{f.name: [f.case.model_dump(mode='json'), f.files_sha256] "
        "for f in load_cases(['all'])}}))"
    )
    then, now = (
        json.loads(
            subprocess.check_output([sys.executable, "-c", dump.format(at)], cwd=release, env=env)
        )
        for at, env in (("cases", as_released(release)), ("experiment.cases", None))
    )
    assert (len(then), [*lost(now, then, lambda _: True)]) == (35, [])
    assert "solving" not in call("leaklab", "lock", cwd=release).stdout


@pytest.mark.slow
def test_the_releases_published_results_open_whole_with_the_same_verdicts(release, tmp_path):
    published = release / "reports/published"
    assert leaklab("report", published, cwd=tmp_path).returncode == 0
    report = tmp_path / "reports/latest"
    now, then = (json.loads((root / "summary.json").read_text()) for root in (report, published))
    # The judge works out its figures anew, from samples that must be the same.
    judged = (".reason", ".shape", ".per_step", ".low", ".high", "_per_step", ".share_removed")
    judged += (".share_explained", ".resource", ".held_by")
    assert [*lost(now, then, lambda path: not path.endswith(judged))] == []
    for new, old in zip(now["comparisons"], then["comparisons"], strict=True):
        if old["before"]["verdict"] == "leak" and (rate := old["before"]["rate"]):
            assert rate["low"] * 0.9 <= new["before"]["rate"]["per_step"] <= rate["high"] * 1.1
    assert sorted(path.name for path in (report / "cases").iterdir()) == sorted(
        path.name for path in (published / "cases").iterdir()
    )
    samples, released = (pd.read_csv(r / "samples.csv", dtype=str) for r in (report, published))
    assert samples[released.columns].equals(released)
    verdicts = load(report).verdicts["verdict"]
    assert list(verdicts) == [entry["verdict"] for entry in then["comparisons"]]
