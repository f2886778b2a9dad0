"""A reader that leaves, a file that is gone, and a power cut."""

import mmap
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from small_cases import ROOT, answer, comparisons, in_process, write_case, write_script

COMMAND = [sys.executable, "-m", "leaklab"]


def with_a_reader_that_leaves(*words, cwd, lines):
    process = subprocess.Popen(
        [*COMMAND, *words], cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    read = [process.stdout.readline() for _ in range(lines)]
    process.stdout.close()
    return process.wait(300), read


@pytest.mark.workflow
def test_run_goes_on_after_its_first_line_which_warns_of_a_cut_title(tmp_path):
    case = write_case(tmp_path / "repros/case", scales={"quick": {"steps": 24, "repeats": 1}})
    text = (case / "case.yaml").read_text()
    (case / "case.yaml").write_text(text.replace("A small leak", "Issue #123"))
    code, (first,) = with_a_reader_that_leaves("run", cwd=tmp_path, lines=1)
    assert (code, comparisons(tmp_path)["case"]["verdict"]) == (0, "fixed")
    assert "Quote it: 'Issue #123'" in first
    assert with_a_reader_that_leaves("run", cwd=tmp_path, lines=0)[0] == 0


def test_check_keeps_its_exit_code_and_its_files_with_no_reader(tmp_path):
    script = write_script(tmp_path, "kept = []\ndef step(): kept.append(bytes(900))")
    words = ("check", script, "--steps=100", "--csv=a.csv")
    assert with_a_reader_that_leaves(*words, cwd=tmp_path, lines=0)[0] == 1
    assert (tmp_path / "a.csv").read_text().startswith("arm,")


def test_a_comment_on_standard_output_is_added_to_the_file_behind_it(tmp_path):
    words = ("check", write_script(tmp_path, "step = int"), "--steps=24", "--markdown=/dev/stdout")
    (tmp_path / "summary.md").write_text("Earlier\n")
    with (tmp_path / "summary.md").open("a") as summary:
        subprocess.run([*COMMAND, *words], cwd=tmp_path, stdout=summary, check=True)
    assert (tmp_path / "summary.md").read_text().startswith("Earlier\n### leaklab: no leak")


def test_a_missing_cell_is_named_and_its_pages_stay(tmp_path):
    results = tmp_path / "site/results"
    shutil.copytree(ROOT / "tests/formats/1/results", results)
    shutil.copytree(results / "attrs-linecache", results / "other")
    cell = results / "other/quick/llvm/cell.json"
    cell.write_text(cell.read_text().replace('"case": "attrs-linecache"', '"case": "other"'))
    assert in_process("report", "site", "--output", "site", cwd=tmp_path).returncode == 0
    cell.unlink()
    for place in ("site", "site/results", "site/results/other"):
        done = in_process("report", place, "--output", "site", cwd=tmp_path)
        assert done.returncode == 2
        assert done.stderr.startswith(f"{cell.relative_to(tmp_path)}: is missing")
    assert (tmp_path / "site/cases/other.quick.html").exists()


def is_on_disk(path):
    """The kernel shows a mapped page as dirty until it has been written."""
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        mapped.read()
        entry = Path("/proc/self/smaps").read_text().partition(str(path.resolve()))[2]
    return not any(map(int, re.findall(r"_Dirty: +(\d+)", entry.partition("VmFlags")[0])))


@pytest.mark.network
def test_an_environment_is_on_disk_once_it_is_marked_whole(tmp_path):
    with (tmp_path / "control").open("wb", 0) as control:
        control.write(b"x")
        was_waiting = not is_on_disk(tmp_path / "control")
        os.fsync(control.fileno())
    if not (was_waiting and is_on_disk(tmp_path / "control")):
        pytest.skip("this file system does not show what has been written")
    variables = os.environ | {"LEAKLAB_CACHE": str(tmp_path / "cache")}
    words = (write_script(tmp_path, "step = int"), "--with=six==1.16.0", "--steps=24")
    assert answer("check", *words, cwd=tmp_path, env=variables)["verdict"] == "no-leak"
    (mark,) = tmp_path.glob("cache/environments/*/.leaklab-complete")
    files = [mark.with_name("pyvenv.cfg"), *mark.parent.glob("lib/*/site-packages/six.py")]
    assert [*map(is_on_disk, files)] == [True, True]
