import os
import shutil

import pytest
from small_cases import ARCHIVE, NEEDS_A_GPU, comparisons, in_process, leaklab, write_case


def test_list_shows_the_archive_in_any_folder(tmp_path):
    listing = in_process("list", cwd=tmp_path).stdout
    assert all(name in listing for name in ARCHIVE)


@pytest.mark.slow
def test_doctor_makes_a_test_run(tmp_path):
    done = leaklab("doctor", cwd=tmp_path)
    assert done.returncode == 0
    assert "all 21" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "torch-jit-leak"], "did you mean 'torch-jit-trace-leak'?"),
        (["run", "--scale", "huge"], "scale: should be 'quick' or 'faithful'; got 'huge'"),
        (["run", "--repeats", "0"], "repeats: should be greater than or equal to 1"),
        (["run", "--cores", "0"], "give 1 or more"),
        (["run", "--python", "afetr=python"], "did you mean 'after'?"),
        (["run", "--python", "after=/no/python"], "'/no/python' is not a program"),
        (["run", "--output", "site/index.html"], "is not a folder you can write to"),
        (["run", "--output", "site"], "site/index.html: is not leaklab's, and would be lost"),
        (["report", "site"], "site: holds no results"),
    ],
)
def test_bad_usage_is_refused_with_the_next_step(tmp_path, arguments, message):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("mine")
    done = in_process(*arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
    assert (tmp_path / "site/index.html").read_text() == "mine"


@pytest.mark.quick
@pytest.mark.workflow
def test_flags_go_over_the_settings_file(tmp_path):
    write_case(tmp_path / "repros/one")
    write_case(tmp_path / "repros/two")
    (tmp_path / "leaklab.yaml").write_text("cases: [two]\nrepeats: 5\noutput: my report\n")
    assert leaklab("run", "--repeats", 1, cwd=tmp_path).returncode == 0
    found = comparisons(tmp_path, "my report")
    assert {name: entry["before"]["runs"] for name, entry in found.items()} == {"two": 1}


@pytest.mark.workflow
@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="needs a machine with no GPU")
def test_cuda_without_a_gpu_is_not_run_and_no_failure(tmp_path):
    write_case(tmp_path / "repros/gpu", targets={"cuda": {}})
    assert leaklab("run", "--repeats", 1, cwd=tmp_path).returncode == 0
    entry = comparisons(tmp_path, target="cuda")["gpu"]
    assert (entry["verdict"], entry["reason"]) == ("not-run", NEEDS_A_GPU)


@pytest.mark.workflow
def test_a_case_runs_from_inside_its_folder_in_an_ascii_locale(tmp_path):
    case = write_case(tmp_path / "fuite mémoire", title="Zoë's leak")
    variables = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert "Zo\\xeb's leak" in leaklab("list", ".", cwd=case, env=variables).stdout
    assert "lies in a case's folder" in leaklab("run", ".", "--output", "out", cwd=case).stderr
    assert leaklab("run", ".", "--repeats", 1, cwd=case, env=variables).returncode == 0
    assert comparisons(case)["fuite-mémoire"]["verdict"] == "fixed"


@pytest.mark.workflow
@pytest.mark.weekly
def test_a_report_has_the_same_charts_from_a_cold_a_warm_and_an_unusable_cache(tmp_path):
    write_case(tmp_path / "repros/one")
    assert leaklab("run", "--repeats", 1, cwd=tmp_path).returncode == 0
    library = (tmp_path / "reports/latest/cases/leaklab-charts.js").read_bytes()
    assert b"vegaEmbed" in library
    (tmp_path / "a file").touch()
    for output, cache in {"cold": "cache", "warm": "cache", "unusable": "a file/cache"}.items():
        variables = os.environ | {"LEAKLAB_CACHE": str(tmp_path / cache)}
        done = leaklab("report", "reports/latest", "--output", output, cwd=tmp_path, env=variables)
        assert done.returncode == 0
        assert (tmp_path / output / "cases/leaklab-charts.js").read_bytes() == library
    assert len(list(tmp_path.glob("cache/charts/*/*.js"))) == 1
