"""The whole default report, on real TVM, PyTorch and gotch. `make test-slow` runs these."""

import csv
from types import SimpleNamespace

import pytest
from small_cases import (
    NEEDS_A_GPU,
    TVM_CASES,
    assert_compiling_changes_nothing,
    assert_wide_margins,
    entries_on,
    leaklab,
    steps_with_children,
)

from leaklab.runner.counters.gpu import gpus
from leaklab.runner.counters.host import usable_cores

MIB = 2**20
pytestmark = pytest.mark.skipif(usable_cores() < 2, reason="gotch's race needs two cores")
both_targets = pytest.mark.parametrize("target", ["llvm", "cuda"])


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    project = tmp_path_factory.mktemp("default")
    done = leaklab("run", "--audit", cwd=project, timeout=7200)
    root = project / "reports/latest"

    def of(case, target="llvm"):
        return [entry for entry in entries_on(target, root).values() if entry["case"] == case]

    return SimpleNamespace(project=project, root=root, done=done, of=of)


def test_the_audit_skips_only_what_needs_a_gpu(report):
    tally = "26 as expected" if gpus() else "21 as expected, 5 skipped"
    assert report.done.stdout.splitlines()[-1] == f"Audit passed: {tally}."
    assert report.done.returncode == 0
    for entry in entries_on("cuda", report.root).values():
        if entry["case"] in TVM_CASES:
            assert entry["compiled_only"] == (not gpus())
        else:
            assert (entry["reason"] == NEEDS_A_GPU) == (not gpus())


def test_a_second_call_measures_nothing(report):
    assert leaklab("run", cwd=report.project).stdout.startswith("0 of ")


@both_targets
def test_an_upgrade_ends_the_leak_that_tvms_fix_and_the_workaround_leave(report, target):
    fix, workaround, ours, upgrade = report.of("tvm-rebuild-leak", target)
    assert fix["before"]["rate"]["per_step"] == pytest.approx(16 * MIB, rel=0.02)
    assert fix["after"]["rate"]["per_step"] < MIB
    assert min(workaround["share_removed"], ours["share_removed"]) > 0.5
    assert upgrade["after"]["verdict"] == "no-leak"
    outputs = "none" if fix["compiled_only"] else "same"
    assert {entry["outputs"] for entry in (fix, workaround, ours, upgrade)} == {outputs}


@both_targets
def test_every_run_of_the_task_list_keeps_clear_of_the_budget(report, target):
    for entry in report.of("tvm-cuda-oom", target):
        assert_wide_margins(entry)


def test_tvms_patch_and_dropping_its_factory_both_save_a_copy_and_only_one_is_safe(report):
    fix, workaround = report.of("tvm-param-retention")
    assert (fix["verdict"], fix["after"]["verdict"]) == ("breaks-behaviour", "no-leak")
    assert_compiling_changes_nothing(fix, "before", "held", "value")
    assert (workaround["verdict"], workaround["outputs"]) == ("fixed", "same")
    assert workaround["before"]["held"]["value"] == pytest.approx(64 * MIB, rel=0.02)
    assert workaround["after"]["held"]["value"] == pytest.approx(32 * MIB, rel=0.02)


def test_each_cuda_build_and_task_starts_nvcc(report):
    fix, *_ = report.of("tvm-rebuild-leak", "cuda")
    assert fix["compiled_only"] == ("No kernel ran" in fix["reason"])
    assert len(steps_with_children(report.root, "tvm-rebuild-leak", "before")) > 5
    assert steps_with_children(report.root, "tvm-cuda-oom", "before") == {1, 2, 3, 4, 5}


def test_one_line_ends_gotchs_race_and_leaves_the_leak_of_one_goroutine(report):
    rows = csv.DictReader((report.root / "samples.csv").open())
    warned = {row["arm"] for row in rows if int(row["own_double_frees"] or 0)}
    assert warned == {"before", "own-models-before"}
    entries = report.of("gotch-goroutine-leak")
    assert [(entry["verdict"], entry["outputs"]) for entry in entries] == [("reduced", "same")] * 3
    for entry in entries:
        alone = entry["controls"][0]["rate"]["per_step"]
        assert entry["after"]["rate"]["per_step"] == pytest.approx(alone, rel=0.3)


def test_clearing_pytorchs_registries_removes_nearly_all_of_its_leak(report):
    entries = report.of("torch-jit-trace-leak")
    assert [(entry["verdict"], entry["outputs"]) for entry in entries] == [("reduced", "same")] * 2
    for entry in entries:
        assert 10 * MIB < entry["before"]["rate"]["per_step"] < 20 * MIB
        assert entry["share_removed"] > 0.99
