"""The archive's cheap cases on their real libraries, and its published results."""

import os
import subprocess
import sys

import pandas as pd
import pytest
from small_cases import (
    ARCHIVE,
    NEEDS_A_GPU,
    ROOT,
    TVM_CASES,
    assert_compiling_changes_nothing,
    assert_wide_margins,
    edited_copy,
    entries_on,
    entries_on_llvm,
    leaklab,
    steps_with_children,
    write_case,
)
from uv import find_uv_bin

from leaklab import load
from leaklab.environments.installers.settings import pip_settings
from leaklab.environments.lockfile import read_lock
from leaklab.experiment.cases.folder import load_folder
from leaklab.store.store import read_cell

MIB = 2**20


@pytest.mark.workflow
def test_pull_request_7960_ends_tvms_loss_of_the_weights_in_each_build(tmp_path):
    with edited_copy("tvm-rebuild-leak", tmp_path / "repros/tvm") as case:
        case["arms"] = {arm: case["arms"][arm] for arm in ("before", "after")}
        case["comparisons"] = {"fix": case["comparisons"]["fix"]}
        del case["environments"]  # which leaves the shared ones
        del case["targets"]["cuda"]
        case["scales"]["quick"] |= {"steps": 10, "repeats": 1}
        del case["reported"], case["newest"]
    assert leaklab("run", "--target", "llvm", cwd=tmp_path).returncode == 0
    report = tmp_path / "reports/latest"
    entry = entries_on_llvm(report)["tvm", "fix"]
    assert entry["verdict"] == "reduced"
    removed = entry["before"]["rate"]["per_step"] - entry["after"]["rate"]["per_step"]
    assert removed == pytest.approx(16 * MIB, rel=0.02)


@pytest.mark.workflow
def test_the_installed_wheel_audits_bundled_and_private_cases_in_an_empty_folder(tmp_path):
    site, empty = tmp_path / "site", tmp_path / "empty"
    empty.mkdir()
    install = [find_uv_bin(), "pip", "install", "--no-deps", "--no-cache", "--target", site, ROOT]
    variables = pip_settings().variables | dict(os.environ)
    subprocess.run([*install, "--python", sys.executable], env=variables, check=True)
    assert (site / "leaklab/bundled/Snakefile").exists()
    private = tmp_path / "our cases"
    write_case(private / "ours", comparisons={"fix": {"evidence": "script", "expected": "fixed"}})

    cheap = ("ujson-big-integers", "multidict-case-insensitive", "sh", "tokenizers")
    cheap += ("pyarrow-csv-cycle",)
    variables = os.environ | {"PYTHONPATH": str(site)}
    done = leaklab("run", *cheap, private, "--audit", cwd=empty, env=variables)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Audit passed: 7 as expected.")
    entries = entries_on_llvm(empty / "reports/latest")
    # malloc rounds the 170 digits and their terminator up to a chunk of 176 bytes.
    assert entries["ujson-big-integers", "fix"]["before"]["rate"]["per_step"] == pytest.approx(
        176, rel=0.02
    )
    # The cycle holds 20,000 rows of two 8-byte columns, in Arrow's own allocator.
    assert entries["pyarrow-csv-cycle", "fix"]["before"]["garbage_per_step"] > 320_000
    assert entries["sh-pipe-descriptors", "fix"]["before"]["resource"] == "descriptors"
    assert entries["tokenizers-bpe-cache", "workaround"]["before"]["shape"] == "levels-off"


def test_the_repository_keeps_only_results_and_they_load_without_the_site(published):
    results = ROOT / "reports/published/results"
    kept = subprocess.check_output(["git", "ls-files", "reports"], cwd=ROOT, text=True).split()
    assert kept and all(path.startswith("reports/published/results/") for path in kept)
    verdicts = load(published).verdicts
    pd.testing.assert_frame_equal(
        load(results / "scipy-cdist").verdicts,
        verdicts.query("case == 'scipy-cdist'").reset_index(drop=True),
    )
    # So that a clone and one piece of a bundle fit into 64 MiB.
    assert sum(path.stat().st_size for path in results.rglob("*") if path.is_file()) < 30e6
    for page in published.glob("cases/*.html"):
        assert "[unexplained]" not in page.read_text(), page.name


def test_each_published_case_says_whether_the_newest_release_has_the_bug(published):
    entries = entries_on_llvm(published)
    assert len({case for case, _ in entries}) >= 60
    not_run = {case for (case, _), e in entries.items() if e["newest"]["verdict"] == "not-run"}
    assert not_run == {"tvm-cuda-oom", "tvm-param-retention"}
    for (case, _), entry in entries.items():
        assert case in not_run or entry["newest"]["version"], case
        assert entry["newest"]["verdict"] != "error", case


def test_the_published_findings_are_decided_and_measure_upstreams_code(published):
    entries = entries_on_llvm(published) | entries_on_llvm(published, "faithful")
    assert {case for case, _ in entries} == ARCHIVE
    for entry in entries.values():
        assert entry["verdict"] == entry["expected"]
        assert entry["evidence"] != "emulated"
    assert_compiling_changes_nothing(
        entries["tvm-rebuild-leak", "fix"], "after", "rate", "per_step"
    )
    assert_compiling_changes_nothing(
        entries["tvm-param-retention", "fix"], "before", "held", "value"
    )


@pytest.mark.parametrize("scale", ["quick", "faithful"])
def test_the_published_cuda_cells_are_from_nvcc_or_need_a_gpu(published, scale):
    on_cuda = entries_on("cuda", published, scale)
    assert {case for (case, _), entry in on_cuda.items() if entry["compiled_only"]} == TVM_CASES
    for entry in on_cuda.values():
        if entry["case"] in TVM_CASES:
            assert entry["reason"].startswith("Compiled, not executed: TVM generated CUDA")
            assert entry["verdict"] == entry["expected"]
        else:
            assert (entry["verdict"], entry["reason"]) == ("not-run", NEEDS_A_GPU)
    # nvcc runs for about 1 s. The faithful scale's later steps store a sample every 2 to 4 s.
    builds = set(range(1, {"quick": 16, "faithful": 4}[scale] + 1))
    for arm in ("before", "after", "no-cse", "latest"):
        assert steps_with_children(published, "tvm-rebuild-leak", arm, scale) >= builds
    for arm in ("before", "after", "fixed-tvm"):
        assert steps_with_children(published, "tvm-cuda-oom", arm, scale) >= {1, 2, 3, 4}


@pytest.mark.parametrize("target", ["llvm", "cuda"])
def test_the_published_scales_agree_and_keep_clear_of_the_budget(published, target):
    quick, faithful = (entries_on(target, published, scale) for scale in ("quick", "faithful"))
    assert len(faithful) == {"llvm": 13, "cuda": 12}[target]  # our patch has only quick on cuda
    for key, entry in faithful.items():
        assert quick[key]["verdict"] == entry["verdict"], key
        if entry["question"] == "budget":
            assert_wide_margins(entry)
            assert_wide_margins(quick[key])


@pytest.mark.parametrize("name", sorted(TVM_CASES))
@pytest.mark.parametrize(
    ("scale", "target"), [("faithful", "llvm"), ("quick", "llvm"), ("quick", "cuda")]
)
def test_the_tvm_cases_are_still_those_that_were_published(name, scale, target):
    folder = load_folder(ROOT / "repros" / name).on(target)
    stored = read_cell(ROOT / "reports/published/results" / name / scale / target)
    assert stored.cell.definition.arms == folder.case.arms
    assert {record.reproduction_sha256 for record in stored.records} == {folder.files_sha256}


@pytest.mark.network
def test_the_tvm_cases_have_one_cuda_toolkit_and_none_on_llvm():
    toolkits = {"llvm": set(), "cuda": set()}
    for name in TVM_CASES:
        for target, found in toolkits.items():
            folder = load_folder(ROOT / "repros" / name).on(target)
            for lock in (
                read_lock(folder, folder.case.environment_of(a)) for a in folder.case.arms
            ):
                found.add(frozenset(p.sha256 for p in lock.conda if p.name.startswith("cuda")))
    assert toolkits["llvm"] == {frozenset()}
    assert len(toolkits["cuda"]) == 1
