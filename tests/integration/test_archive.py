"""The archive's own cases, on real TVM, PyTorch and gotch."""

import csv
import json
import os
import subprocess
import sys

import pytest
from small_cases import ROOT, comparisons, entries_on_llvm, leaklab
from uv import find_uv_bin

from leaklab.cases.folder import load_folder
from leaklab.environments.installer import mirror_settings
from leaklab.measure.gpu import gpus
from leaklab.measure.host import usable_cores
from leaklab.report.store import read_cell

MIB = 2**20


def assert_compiling_changes_nothing(entry, stock, figure, key):
    (unedited,) = (arm[figure] for arm in entry["controls"] if arm["arm"] == "unedited")
    assert entry[stock][figure]["low"] <= unedited[key] <= entry[stock][figure]["high"]


def steps_with_children(report, case, arm):
    """On cuda, TVM starts no child but nvcc."""
    rows = csv.DictReader((report / "samples.csv").open())
    ours = (row for row in rows if (row["case"], row["target"], row["arm"]) == (case, "cuda", arm))
    return {int(row["step"]) for row in ours if int(row["children"] or 0)} - {0}


def assert_left_off(entry):
    assert entry["verdict"] == "not-run"
    assert "needs --extra compiled-tvm" in entry["reason"]


def test_dropping_tvms_factory_saves_a_copy_of_the_weights(tmp_path):
    assert leaklab("run", "tvm-param-retention", "--repeats", 2, cwd=tmp_path).returncode == 0
    fix, workaround = entries_on_llvm(tmp_path / "reports/latest").values()
    assert_left_off(fix)
    assert (workaround["verdict"], workaround["outputs"]) == ("fixed", "same")
    assert workaround["before"]["held"]["value"] == pytest.approx(64 * MIB, rel=0.02)
    assert workaround["after"]["held"]["value"] == pytest.approx(32 * MIB, rel=0.02)


def test_an_upgrade_ends_the_leak_that_tvms_fix_leaves(tmp_path):
    assert leaklab("run", "tvm-rebuild-leak", "--repeats", 1, cwd=tmp_path).returncode == 0
    fix, upgrade = entries_on_llvm(tmp_path / "reports/latest").values()
    assert_left_off(fix)
    assert (upgrade["verdict"], upgrade["outputs"]) == ("fixed", "same")
    assert upgrade["before"]["rate"]["per_step"] < MIB


def test_the_mixed_task_list_counts_nvcc_and_needs_less_with_a_process_for_each_task(tmp_path):
    flags = ("tvm-cuda-oom", "--target", "cuda", "--repeats", 1)
    assert leaklab("run", *flags, cwd=tmp_path).returncode == 0
    assert "needs --extra cuda" in comparisons(tmp_path, target="cuda")["tvm-cuda-oom"]["reason"]
    assert leaklab("run", *flags, "--extra", "cuda", cwd=tmp_path).returncode == 0
    entry = comparisons(tmp_path, target="cuda")["tvm-cuda-oom"]
    assert (entry["after"]["verdict"], entry["compiled_only"]) == ("no-leak", not gpus())
    assert entry["before"]["peak_bytes"] > entry["after"]["peak_bytes"]
    assert steps_with_children(tmp_path / "reports/latest", "tvm-cuda-oom", "before") == {2, 4}


@pytest.mark.skipif(usable_cores() < 2, reason="the race needs two cores")
def test_one_line_ends_gotchs_race_and_leaves_the_leak_of_one_goroutine(tmp_path):
    assert leaklab("run", "gotch-goroutine-leak", cwd=tmp_path).returncode == 0
    rows = csv.DictReader((tmp_path / "reports/latest/samples.csv").open())
    warned = {row["arm"] for row in rows if int(row["own_double_frees"] or 0)}
    assert warned == {"before", "own-models-before"}
    entries = entries_on_llvm(tmp_path / "reports/latest").values()
    assert [(entry["verdict"], entry["outputs"]) for entry in entries] == [("reduced", "same")] * 3
    for entry in entries:
        alone = entry["controls"][0]["rate"]["per_step"]
        assert entry["after"]["rate"]["per_step"] == pytest.approx(alone, rel=0.3)


def test_the_installed_wheel_measures_pytorchs_leak_in_an_empty_folder(tmp_path):
    site, empty = tmp_path / "site", tmp_path / "empty"
    empty.mkdir()
    install = [find_uv_bin(), "pip", "install", "--no-deps", "--no-cache", "--target", site, ROOT]
    variables = mirror_settings() | dict(os.environ)
    subprocess.run([*install, "--python", sys.executable], env=variables, check=True)
    assert (site / "leaklab/bundled/Snakefile").exists()

    arguments = ("run", "torch-jit-trace-leak", "--repeats", 1, "--target", "cpu")
    done = leaklab(*arguments, cwd=empty, env=os.environ | {"PYTHONPATH": str(site)})
    assert done.stdout.endswith(f"Report: {empty / 'reports/latest/index.html'}\n")
    entries = json.loads((empty / "reports/latest/summary.json").read_text())["comparisons"]
    assert [(entry["verdict"], entry["outputs"]) for entry in entries] == [("reduced", "same")] * 2
    for entry in entries:
        assert 10 * MIB < entry["before"]["rate"]["per_step"] < 20 * MIB
        assert entry["share_removed"] > 0.99


def test_the_published_results_give_the_published_verdicts(tmp_path):
    published = ROOT / "reports/published"
    assert leaklab("report", published, cwd=tmp_path).returncode == 0
    again = (tmp_path / "reports/latest/summary.json").read_text()
    assert json.loads(again) == json.loads((published / "summary.json").read_text())
    assert sum(path.stat().st_size for path in published.rglob("*") if path.is_file()) < 15e6
    for page in tmp_path.glob("reports/latest/cases/*.html"):
        assert "[unexplained]" not in page.read_text(), page.name


def test_the_published_findings_are_decided_and_measure_upstreams_code():
    entries = entries_on_llvm(ROOT / "reports/published", "faithful")
    assert {case for case, _ in entries} == {path.name for path in (ROOT / "repros").iterdir()}
    for entry in entries.values():
        assert entry["verdict"] not in ("inconclusive", "not-run", "error")
        assert entry["evidence"] != "emulated"
    assert_compiling_changes_nothing(
        entries["tvm-rebuild-leak", "fix"], "after", "rate", "per_step"
    )
    assert_compiling_changes_nothing(
        entries["tvm-param-retention", "fix"], "before", "held", "value"
    )


def test_the_published_cuda_cells_are_from_nvcc_or_say_why_they_did_not_run():
    published = ROOT / "reports/published"
    entries = json.loads((published / "summary.json").read_text())["comparisons"]
    on_cuda = [entry for entry in entries if entry["target"] == "cuda"]
    compiled = {entry["case"] for entry in on_cuda if entry["compiled_only"]}
    assert compiled == {"tvm-cuda-oom", "tvm-rebuild-leak"}
    for entry in on_cuda:
        words = "compiled, not executed" if entry["compiled_only"] else "no nvidia gpu"
        assert words in entry["reason"].lower()
    assert steps_with_children(published, "tvm-cuda-oom", "before") == {2, 4, 6}
    assert steps_with_children(published, "tvm-rebuild-leak", "latest") == set(range(1, 12))


@pytest.mark.parametrize("name", ["tvm-rebuild-leak", "tvm-param-retention"])
def test_the_arms_that_no_test_runs_are_still_those_that_were_published(name):
    folder = load_folder(ROOT / "repros" / name)
    stored = read_cell(ROOT / "reports/published/results" / name / "faithful/llvm")
    assert stored.cell.command.endswith("--extra compiled-tvm")
    assert stored.cell.definition.arms == folder.case.arms
    assert stored.cell.sources["build.sh"] == (folder.path / "build.sh").read_text()
