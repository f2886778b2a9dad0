"""The archive's cheap cases on their real libraries, and its published results."""

import json
import os
import subprocess
import sys

import pytest
from small_cases import (
    ROOT,
    assert_left_off,
    entries_on_llvm,
    leaklab,
    steps_with_children,
    write_case,
)
from uv import find_uv_bin

from leaklab.cases.folder import load_folder
from leaklab.environments.installer import mirror_settings
from leaklab.report.store import read_cell

MIB = 2**20


def assert_compiling_changes_nothing(entry, stock, figure, key):
    (unedited,) = (arm[figure] for arm in entry["controls"] if arm["arm"] == "unedited")
    assert entry[stock][figure]["low"] <= unedited[key] <= entry[stock][figure]["high"]


def test_dropping_tvms_factory_saves_a_copy_of_the_weights(tmp_path):
    assert leaklab("run", "tvm-param-retention", "--repeats", 2, cwd=tmp_path).returncode == 0
    fix, workaround = entries_on_llvm(tmp_path / "reports/latest").values()
    assert_left_off(fix)
    assert (workaround["verdict"], workaround["outputs"]) == ("fixed", "same")
    assert workaround["before"]["held"]["value"] == pytest.approx(64 * MIB, rel=0.02)
    assert workaround["after"]["held"]["value"] == pytest.approx(32 * MIB, rel=0.02)


def test_the_installed_wheel_audits_bundled_and_private_cases_in_an_empty_folder(tmp_path):
    site, empty = tmp_path / "site", tmp_path / "empty"
    empty.mkdir()
    install = [find_uv_bin(), "pip", "install", "--no-deps", "--no-cache", "--target", site, ROOT]
    variables = mirror_settings() | dict(os.environ)
    subprocess.run([*install, "--python", sys.executable], env=variables, check=True)
    assert (site / "leaklab/bundled/Snakefile").exists()
    private = tmp_path / "our cases"
    write_case(private / "ours", comparisons={"fix": {"evidence": "script", "expected": "fixed"}})

    cheap = ("ujson-big-integers", "multidict-case-insensitive", "sh", "tokenizers")
    variables = os.environ | {"PYTHONPATH": str(site)}
    done = leaklab("run", *cheap, private, "--audit", cwd=empty, env=variables)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Audit passed: 6 as expected.")
    entries = entries_on_llvm(empty / "reports/latest")
    # malloc rounds the 170 digits and their terminator up to a chunk of 176 bytes.
    assert entries["ujson-big-integers", "fix"]["before"]["rate"]["per_step"] == pytest.approx(
        176, rel=0.02
    )
    assert entries["sh-pipe-descriptors", "fix"]["before"]["resource"] == "descriptors"
    assert entries["tokenizers-bpe-cache", "workaround"]["before"]["shape"] == "levels-off"


def test_the_published_results_give_the_published_verdicts(tmp_path):
    published = ROOT / "reports/published"
    assert leaklab("report", published, cwd=tmp_path).returncode == 0
    again = (tmp_path / "reports/latest/summary.json").read_text()
    assert json.loads(again) == json.loads((published / "summary.json").read_text())
    assert sum(path.stat().st_size for path in published.rglob("*") if path.is_file()) < 25e6
    for page in tmp_path.glob("reports/latest/cases/*.html"):
        assert "[unexplained]" not in page.read_text(), page.name


def test_the_published_findings_are_decided_and_measure_upstreams_code():
    published = ROOT / "reports/published"
    entries = entries_on_llvm(published) | entries_on_llvm(published, "faithful")
    assert {case for case, _ in entries} == {path.name for path in (ROOT / "repros").iterdir()}
    for entry in entries.values():
        assert entry["verdict"] == entry["expected"]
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
