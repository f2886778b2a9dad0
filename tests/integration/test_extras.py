"""Arms that are off until the user asks for them."""

import pytest
from small_cases import ROOT, call, entries_on_llvm, in_process, leaklab, stored_runs, write_case

from leaklab.store.store import read_cell


@pytest.fixture
def project(tmp_path):
    mark = {
        "command": ["sh", "-c", 'touch "$0" "$LEAKLAB_BUILT/mark"', str(tmp_path / "was-built")]
    }
    write_case(
        tmp_path / "repros/case",
        extras={"risky": "It is <b>risky</b>."},
        arms={
            "before": {"variables": {"LEAK": 100_000}},
            "after": {"variables": {"LEAK": 0}, "extra": "risky", "build": mark},
            "other": {"variables": {"LEAK": 0}},
        },
        comparisons={
            "fix": {"evidence": "script"},
            "other": {"evidence": "script", "after": "other"},
        },
        scales={"quick": {"steps": 24, "repeats": 1}},
    )
    return tmp_path


@pytest.mark.workflow
def test_an_arm_is_neither_built_nor_run_until_its_extra_is_on(project):
    done = leaklab("run", cwd=project)
    assert done.returncode == 0
    assert done.stdout.startswith("2 of 2 runs to measure")
    jobs = project.glob(".snakemake/leaklab/*/logs/case/quick/llvm/*.log")
    assert sorted(log.name.partition(".")[0] for log in jobs) == ["before", "other"]
    fix, other = entries_on_llvm(project / "reports/latest").values()
    assert (fix["verdict"], fix["after"]["runs"], other["verdict"]) == ("not-run", 0, "fixed")
    assert fix["reason"] == "The arm after needs --extra risky. It is <b>risky</b>."
    assert not (project / "was-built").exists()
    cell = project / "reports/latest/results/case/quick/llvm"
    assert "--extra" not in read_cell(cell).cell.command

    assert leaklab("run", "--extra", "Risky", cwd=project).returncode == 0
    assert entries_on_llvm(project / "reports/latest")["case", "fix"]["verdict"] == "fixed"
    assert (project / "was-built").exists()
    assert read_cell(cell).cell.command.endswith("--extra risky")


@pytest.mark.workflow
@pytest.mark.weekly
def test_the_reason_for_an_arm_that_is_off_follows_the_case_file(locked_case, tmp_path):
    """Locked, because a run in the user's own interpreter is made again on every call."""
    case_file = locked_case(tmp_path / "repros/case") / "case.yaml"
    text = case_file.read_text().replace("  after:\n", "  after:\n    extra: risky\n")
    for why in ("It takes long.", "It is large."):
        case_file.write_text(text + f"extras: {{risky: {why}}}\n")
        assert leaklab("run", "--repeats", 1, cwd=tmp_path).returncode == 0
    reason = entries_on_llvm(tmp_path / "reports/latest")["case", "fix"]["reason"]
    assert reason == (
        "Only before was run: it leaks 97.7 KiB per step, all of it lost. "
        "The arm after needs --extra risky. It is large."
    )


@pytest.mark.workflow
@pytest.mark.weekly
def test_turning_an_extra_on_or_off_keeps_what_is_measured(locked_case, tmp_path):
    case_file = locked_case(tmp_path / "repros/case") / "case.yaml"
    text = case_file.read_text().replace("  after:\n", "  after:\n    extra: slow\n")
    case_file.write_text(text + "extras: {slow: It takes long.}\n")
    snakemake = ("snakemake", "--cores=2", f"--snakefile={ROOT / 'Snakefile'}")

    call(*snakemake, cwd=tmp_path)
    before = {run for run in stored_runs(tmp_path) if run[1].startswith("before")}
    call(*snakemake, "--config", "extras=slow", cwd=tmp_path)
    both = stored_runs(tmp_path)
    assert len(before) == 2
    assert before < both
    call(*snakemake, cwd=tmp_path)
    assert stored_runs(tmp_path) == both
    assert entries_on_llvm(tmp_path / "reports/latest")["case", "fix"]["verdict"] == "fixed"
    cell = read_cell(tmp_path / "reports/latest/results/case/quick/llvm").cell
    assert cell.command.endswith("--extra slow")


@pytest.mark.workflow
@pytest.mark.slow
def test_a_mistyped_extra_is_refused_and_another_cases_is_not(project):
    done = leaklab("run", "--extra", "risk", cwd=project)
    assert done.returncode == 2
    assert "there is no extra 'risk'; did you mean 'risky'?" in done.stderr
    write_case(project / "repros/plain", scales={"quick": {"steps": 9, "repeats": 1}})
    assert leaklab("run", "plain", "--extra", "risky", cwd=project).returncode == 0


def test_an_extra_that_no_case_has_is_refused_whatever_its_name(project):
    for name in ("cuda", "compiled-tvm"):
        done = in_process("run", "--extra", name, cwd=project)
        assert (done.returncode, f"there is no extra {name!r}" in done.stderr) == (2, True)
