"""The archive's large cases, on real TVM, PyTorch and gotch. `make test-slow` runs these."""

import csv

import pytest
from small_cases import assert_left_off, comparisons, entries_on_llvm, leaklab, steps_with_children

from leaklab.measure.gpu import gpus
from leaklab.measure.host import usable_cores

MIB = 2**20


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


def test_clearing_pytorchs_registries_removes_nearly_all_of_its_leak(tmp_path):
    assert leaklab("run", "torch-jit-trace-leak", "--repeats", 1, cwd=tmp_path).returncode == 0
    entries = entries_on_llvm(tmp_path / "reports/latest").values()
    assert [(entry["verdict"], entry["outputs"]) for entry in entries] == [("reduced", "same")] * 2
    for entry in entries:
        assert 10 * MIB < entry["before"]["rate"]["per_step"] < 20 * MIB
        assert entry["share_removed"] > 0.99
