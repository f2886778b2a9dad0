"""A finished run is replaced only by a finished run, and is not made again without need."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from small_cases import ROOT, call, comparisons, leaklab, write_case

pytestmark = pytest.mark.workflow

ONCE = ("--repeats", 1)
RELEASES = ["533a8617c087bb24f7b5a5d0c7a649952bc4ef71", "86345d2"]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def finished_runs(folder):
    """With their samples."""
    records = (p for p in folder.rglob("*-*.json") if b'"status":"finished"' in p.read_bytes())
    return {p.name: (p.read_bytes(), p.with_suffix(".csv").read_bytes()) for p in records}


@pytest.fixture(scope="module")
def measured(locked_case, tmp_path_factory):
    """A project whose case has run, and fails in its set-up where BROKEN is set."""
    project = tmp_path_factory.mktemp("measured")
    script = locked_case(project / "repros/case") / "repro.py"
    script.write_text(f"import os\nassert 'BROKEN' not in os.environ\n{script.read_text()}")
    assert leaklab("run", *ONCE, cwd=project).returncode == 0
    return project


@pytest.fixture
def project(measured, tmp_path):
    return shutil.copytree(measured, tmp_path / "project")


@pytest.mark.parametrize(
    ("words", "variables"),
    [
        (("leaklab", "run", *ONCE, "--audit"), {"LEAKLAB_CACHE": "/dev/null/no-room"}),
        (("leaklab", "run", *ONCE, "--python", f"after={sys.executable}"), {}),
        (("snakemake", "--cores=2", "--forceall", "--config", "repeats=1"), {"BROKEN": "1"}),
    ],
    ids=["an audit with no cache", "a wrong python", "forced by Snakemake"],
)
def test_a_failed_attempt_is_recorded_beside_the_result_that_is_still_shown(
    project, words, variables
):
    results = project / "reports/latest/results"
    before = sorted(finished_runs(results).values())
    words += ("--snakefile", ROOT / "Snakefile") * (words[0] == "snakemake")
    words += ("--workflow-profile", ROOT / "profiles/default") * (words[0] == "snakemake")
    done = call(*words, cwd=project, env=os.environ | variables)
    assert done.returncode == (1 if words[0] == "snakemake" else 4)
    assert sorted(finished_runs(results).values()) == before
    entry = comparisons(project)["case"]
    assert (entry["verdict"], entry["later_attempt"]["verdict"]) == ("fixed", "error")
    day = json.loads(before[0][0])["started"][:10]
    page = (project / "reports/latest/cases/case.quick.html").read_text()
    assert f"This result is from {day}. A later attempt" in page

    done = leaklab("run", *ONCE, cwd=project)
    assert (done.returncode, done.stdout.partition(" to measure")[0]) == (0, "0 of 2 runs")
    assert comparisons(project)["case"]["later_attempt"] is None


def test_another_folder_of_the_same_name_sets_the_results_aside_whole(project):
    before = finished_runs(project / "reports")
    write_case(project / "other/case", after=100_000)
    assert leaklab("run", "other/case", *ONCE, cwd=project).returncode == 0
    assert comparisons(project)["case"]["verdict"] == "not-fixed"
    (aside,) = (project / "reports/latest/replaced").iterdir()
    assert finished_runs(aside) == before
    assert leaklab("report", aside, "--output=old", cwd=project).returncode == 0
    assert comparisons(project, "old")["case"]["verdict"] == "fixed"


def test_a_report_keeps_the_cases_of_earlier_calls_and_a_call_answers_for_its_own(project):
    write_case(project / "repros/fails", "raise ValueError")
    assert leaklab("run", "fails", *ONCE, cwd=project).returncode == 4
    done = leaklab("run", "case", *ONCE, cwd=project)
    assert (done.returncode, "fails" in done.stdout) == (0, False)
    verdicts = {name: entry["verdict"] for name, entry in comparisons(project).items()}
    assert verdicts == {"case": "fixed", "fails": "error"}
    assert (project / "reports/latest/cases/fails.quick.html").exists()


def snakemake(project, *words):
    flags = ("--snakefile", ROOT / "Snakefile", "--workflow-profile", ROOT / "profiles/default")
    return call("snakemake", *flags, *words, "--config", "repeats=1", cwd=project)


def test_a_dry_run_writes_nothing(project):
    (project / "reports/latest/results/case/quick/llvm/cell.json").write_text("{")
    before = files_in(project / "reports")
    assert snakemake(project, "-n").returncode == 0
    assert files_in(project / "reports") == before


def test_snakemake_fails_after_a_failed_run_and_its_report_also_with_nothing_to_do(
    locked_case, tmp_path
):
    script = locked_case(tmp_path / "repros/case") / "repro.py"
    script.write_text("def step(): raise ValueError")
    for _ in range(2):
        assert snakemake(tmp_path, "--cores=2").returncode == 1
        assert (tmp_path / "reports/latest/index.html").exists()


def test_results_from_a_gpu_outlive_a_run_with_none(tmp_path, monkeypatch):
    source = "import os, pathlib\ndef step(): pass\nif os.environ['LEAKLAB_GPU'] == 'yes':\n"
    source += "    pathlib.Path(os.environ['GPU_FOLDER'], str(os.getpid())).write_text('4096')"
    for name, target in {"needs": {}, "compiles": {"without_gpu": ["before", "after"]}}.items():
        write_case(tmp_path / "repros" / name, source, targets={"cuda": target})
    (tmp_path / "gpu").mkdir()
    gpu = {"GPU_FOLDER": str(tmp_path / "gpu"), "PYTHONPATH": str(ROOT / "tests/absent_gpu")}
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert leaklab("run", *ONCE, cwd=tmp_path, env=os.environ | gpu).returncode == 0
    before = finished_runs(tmp_path / "reports")
    leaklab("run", *ONCE, cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert before.items() <= finished_runs(tmp_path / "reports/latest/results").items()
    for entry in comparisons(tmp_path, target="cuda").values():
        assert (entry["verdict"], entry["compiled_only"]) == ("not-reproduced", False)
        assert "did not replace it" in entry["reason"]


def test_an_edit_of_leaklabs_source_measures_nothing_again(project, tmp_path):
    package = shutil.copytree(ROOT / "analysis/leaklab", tmp_path / "edited/leaklab")
    for name in ("Snakefile", "rules", "profiles", "environment.yml", "repros"):
        (package / "bundled").mkdir(exist_ok=True)
        (package / "bundled" / name).symlink_to(ROOT / name)
    with (package / "runner/counters/host.py").open("a") as source:
        source.write("# A reworded comment.\n")
    done = leaklab("run", *ONCE, cwd=project, env=os.environ | {"PYTHONPATH": str(package.parent)})
    assert done.stdout.startswith("0 of 2 runs to measure")


@pytest.mark.parametrize("release", RELEASES)
def test_the_results_of_a_release_are_kept_and_not_measured_again(release, tmp_path):
    paths = ("repros/attrs-linecache", "reports/published/results/attrs-linecache")
    packed = subprocess.run(["git", "-C", ROOT, "archive", release, *paths], capture_output=True)
    if packed.returncode:
        pytest.skip("needs a clone with its history")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=packed.stdout, check=True)
    before = files_in(tmp_path / "reports")
    done = leaklab("run", "--output=reports/published", cwd=tmp_path)
    assert (done.returncode, done.stdout.startswith("0 of ")) == (0, True)
    assert all(path.read_bytes() == before[path] for path in before if path.name != "cell.json")
    entry = comparisons(tmp_path, "reports/published")["attrs-linecache"]
    assert entry["verdict"] == "fixed"
    assert entry["newest"] is None or entry["newest"]["verdict"] == "fixed"
