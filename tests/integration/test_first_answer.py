"""The workflow runs what is asked for, says what it knows at once, and leaves a summary."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import nullcontext, suppress

import pytest
from small_cases import NATIVE_LEAK, ROOT, call, in_process, leaklab, stored_runs, write_case

pytestmark = pytest.mark.workflow

FLAGS = ("--snakefile", ROOT / "Snakefile", "--workflow-profile", ROOT / "profiles/default")
SNAKEMAKE = [sys.executable, "-m", "snakemake", *map(str, FLAGS), "--cores=1"]


def write_cases(project, source=NATIVE_LEAK, names=("one", "two"), **keys):
    leaks = {"control": 0, "avoided": 0, "before": 100_000, "after": 10_000}
    comparisons = {"fix": {"evidence": "script"}}
    comparisons["workaround"] = {"after": "avoided", "evidence": "workaround"}
    for name in names:
        write_case(
            project / "repros" / name,
            source,
            arms={arm: {"variables": {"LEAK": size}} for arm, size in leaks.items()},
            comparisons=comparisons,
            scales={"quick": {"steps": 24, "repeats": 1}},
            **keys,
        )


def write_locked_case(project, locked_case, source=NATIVE_LEAK):
    """Only the runs of a locked environment are reused."""
    locked_case(project / "repros/one")
    environments = {"small": {"python": "3.12", "pip": ["six==1.16.0"]}}
    write_cases(project, source, ["one"], environments=environments)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = tmp_path_factory.mktemp("first")
    write_cases(project)
    done = subprocess.run(
        SNAKEMAKE, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == 0, done.stdout
    return project, done.stdout


def test_cited_fixes_run_first_and_each_verdict_is_printed_before_the_controls(finished):
    _, output = finished
    arms = re.findall(r"(?m)^\w+ llvm (\w+) #1", output)
    assert {*arms[:4]} == {"before", "after"} and arms[4:] == ["avoided"] * 2 + ["control"] * 2
    first = re.search(r"=> one llvm fix: reduced, 97.7 KiB per step -> 9.7.* s left\]", output)
    assert first and first.start() < output.index("llvm control #1")


def test_snakemake_ends_with_a_line_for_each_comparison_also_with_nothing_to_do(finished):
    project, output = finished
    for text in (output, call("snakemake", *FLAGS, "--cores=1", cwd=project).stdout):
        *rows, _, last = text.splitlines()[-6:]
        assert [row.split()[:4] for row in rows] == [
            [case, name, "llvm", verdict]
            for case in ("one", "two")
            for name, verdict in (("fix", "reduced"), ("workaround", "fixed"))
        ]
        assert last == f"Report: {project}/reports/latest/index.html"
    assert "Report:" not in call("snakemake", *FLAGS, "-n", cwd=project).stdout


def test_the_summary_has_verdicts_and_curves_on_one_range_of_steps(finished):
    text = (finished[0] / "reports/latest/summary.md").read_text()
    assert text.startswith("### leaklab: 2 reduced, 2 fixed\n")
    assert "| one | workaround | llvm | fixed | 97.7 KiB per step → no leak. " in text
    assert text.count("Live heap, 24 steps") == 4
    assert re.search(r"\| before \|.* ▁[▁-█]{22}█ \|\n\| after \|.* ▁[▁▂]{23} \|", text)
    assert str(finished[0]) not in text


def test_snakemakes_own_report_has_the_pages_and_the_charts(finished):
    project, _ = finished
    assert call("snakemake", *FLAGS, "--report", "all.html", cwd=project).returncode == 0
    assert call("snakemake", *FLAGS, "--report", "all.zip", cwd=project).returncode == 0
    with zipfile.ZipFile(project / "all.zip") as archive:
        names = [name.rpartition("/")[2] for name in archive.namelist()]
        page = archive.read(next(n for n in archive.namelist() if n.endswith("/quick.html")))
    assert (names.count("quick.html"), names.count("quick.llvm.fix.svg")) == (2, 2)
    assert "summary.md" in names and b"<script src" not in page and b"vegaEmbed" in page


def test_a_summary_of_the_users_own_is_never_replaced(tmp_path):
    write_cases(tmp_path)
    (tmp_path / "summary.md").write_text("# My notes\n")
    done = in_process("run", "--output", ".", cwd=tmp_path)
    assert done.returncode == 2 and "summary.md: is not leaklab's" in done.stderr


def test_arms_and_comparisons_choose_what_runs_and_lose_nothing(tmp_path, locked_case):
    write_locked_case(tmp_path, locked_case)
    write_case(tmp_path / "repros/other")

    def measured():
        paths = tmp_path.glob("reports/latest/results/*/*/*/*.1.*.json")
        records = (json.loads(path.read_text()) for path in paths)
        return sorted(record["arm"] for record in records if record["status"] == "finished")

    done = call("snakemake", *FLAGS, "-c2", "--config", "comparisons=workaround", cwd=tmp_path)
    assert measured() == ["avoided", "before"]
    assert [line.split()[1] for line in done.stdout.splitlines() if line.startswith("one  ")] == [
        "workaround"
    ]
    earlier = {run for run in stored_runs(tmp_path) if run[1].startswith(("avoided", "before"))}
    done = leaklab("run", "one", "--arm", "after", cwd=tmp_path)
    assert measured() == ["after", "avoided", "before"] and earlier < stored_runs(tmp_path)
    assert re.search(r"one +fix +llvm +reduced", done.stdout)
    done = in_process("run", "--arm", "aftr", cwd=tmp_path)
    assert done.returncode == 2 and "no arm 'aftr'; did you mean 'after'?" in done.stderr


def test_in_a_terminal_one_bar_takes_the_place_of_snakemakes_lines(tmp_path):
    write_cases(tmp_path, names=["one"])
    ours, theirs = pty.openpty()
    process, output = subprocess.Popen(SNAKEMAKE, cwd=tmp_path, stdout=theirs, stderr=theirs), b""
    os.close(theirs)
    with os.fdopen(ours, "rb", 0) as terminal, suppress(OSError):
        while chunk := terminal.read(4096):
            output += chunk
    assert process.wait() == 0
    assert re.search(rb"\r\x1b\[K\[#+-+\] \d of 4 runs, about \d+ s left\r", output)
    assert b"rule measure" not in output


@pytest.mark.parametrize("when", ["planning", "measuring"])
def test_an_interrupted_snakemake_says_how_to_resume_and_then_does(tmp_path, locked_case, when):
    gate, started = tmp_path / "gate", tmp_path / "started"
    wait = f"""
    import pathlib, time
    while os.environ["LEAK"] == "0" and not os.path.exists({str(gate)!r}):
        pathlib.Path({str(started)!r}).touch()
        time.sleep(0.05)
    """
    write_locked_case(tmp_path, locked_case, NATIVE_LEAK + wait)
    if when == "planning":  # which then waits for its settings
        os.mkfifo(tmp_path / "leaklab.yaml")
    process = subprocess.Popen(
        SNAKEMAKE, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    with (tmp_path / "leaklab.yaml").open("a") if when == "planning" else nullcontext():
        while when == "measuring" and not started.exists() and process.poll() is None:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and not re.search("Traceback|Error in rule", errors)
    assert errors.endswith("To resume, give the same command again.\n")
    (tmp_path / "leaklab.yaml").unlink(missing_ok=True)
    gate.touch()
    left = 4 if when == "planning" else 2
    assert leaklab("run", cwd=tmp_path).stdout.startswith(f"{left} of 4 runs to measure")
