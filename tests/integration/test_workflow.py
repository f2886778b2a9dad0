"""The whole workflow, on small real leaks."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest
from small_cases import ROOT, call, comparisons, in_process, leaklab, write_case

import leaklab as api
from leaklab.report.render import render
from leaklab.store.layout import Layout

FAULTS = {"raises": "raised", "segfaults": "crashed", "hangs": "timeout", "hungry": "memory-limit"}


def test_each_case_gets_its_verdict_while_others_fail(small_report):
    found = {name: entry["verdict"] for name, entry in comparisons(small_report.project).items()}
    assert found == dict.fromkeys(FAULTS, "error") | {
        "fixed-leak": "fixed",
        "reduced": "reduced",
        "changed": "breaks-behaviour",
        "held": "fixed",
        "budget": "fixed",
    }


def test_the_summary_has_the_measured_figures(small_report):
    found = comparisons(small_report.project)
    before = found["reduced"]["before"]
    assert (before["resource"], before["shape"], before["steps"]) == ("heap", "linear", 24)
    assert before["rate"]["per_step"] == pytest.approx(100_000, rel=0.01)
    assert before["rate"]["low"] <= before["rate"]["per_step"] <= before["rate"]["high"]
    assert found["reduced"]["share_removed"] == pytest.approx(0.75, abs=0.01)
    assert found["held"]["after"]["held"]["value"] == pytest.approx(20 * 2**20, rel=0.01)
    assert found["budget"]["before"]["passed_at_step"] == [2]


def test_an_expectation_is_shown_and_has_no_say(small_report):
    entry = comparisons(small_report.project)["fixed-leak"]
    assert (entry["verdict"], entry["expected"]) == ("fixed", "not-fixed")
    assert "(expected not-fixed)" in small_report.done.stdout


def test_an_emulated_fault_never_reads_as_proof(small_report):
    assert "no proof of upstream's fix" in comparisons(small_report.project)["reduced"]["reason"]


def test_a_target_that_cannot_run_says_why(small_report):
    entry = comparisons(small_report.project, target="cuda")["fixed-leak"]
    assert (entry["verdict"], entry["reason"][:12]) == ("not-run", "No back end.")


def test_failures_reach_the_last_line_and_the_exit_status(small_report):
    assert small_report.done.returncode == 4
    last = small_report.done.stdout.splitlines()[-1]
    assert last.startswith("FAILED: 8 runs in hangs, hungry, raises, segfaults. Report: ")
    failures = json.loads((small_report.root / "summary.json").read_text())["failures"]
    assert {failure["case"]: failure["status"] for failure in failures} == FAULTS
    assert all("last words" in failure["log_tail"] for failure in failures)


def test_all_runs_are_in_one_tidy_table(small_report):
    table = pd.read_csv(small_report.root / "samples.csv")
    steps = table.query("case == 'reduced' and kind == 'step'").groupby(["arm", "repeat"])["step"]
    assert (list(steps.max()), min(steps.size()) >= 20) == ([24] * 4, True)


def test_a_report_holds_nothing_private(small_report):
    for path in filter(lambda path: path.is_file(), small_report.root.rglob("*")):
        for private in (
            str(small_report.project.parent),
            sys.prefix,
            f"{ROOT}/analysis",
            "hunter2",
        ):
            assert private not in path.read_text(), path


def test_results_render_and_merge_without_their_cases(small_report, tmp_path):
    parts = [small_report.root / "results" / name for name in ("held", "reduced")]
    assert in_process("report", *parts, "--output", "both", cwd=tmp_path).returncode == 0
    first = comparisons(small_report.project)
    assert comparisons(tmp_path, "both") == {name: first[name] for name in ("held", "reduced")}
    assert in_process("report", "both", cwd=tmp_path).returncode == 0
    assert comparisons(tmp_path) == comparisons(tmp_path, "both")


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("after.1.*.csv", lambda text: text[: len(text) // 2], "Restore it"),
        ("after.1.*.json", lambda text: text[:50], "is damaged"),
        ("cell.json", lambda text: text.replace('"format": 1', '"format": 2'), "a later leaklab"),
    ],
)
def test_a_damaged_result_is_named(small_report, tmp_path, pattern, damage, message):
    copy = shutil.copytree(small_report.root / "results/reduced", tmp_path / "copy")
    path = next(copy.rglob(pattern))
    path.write_text(damage(path.read_text()))
    done = in_process("report", copy, cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith(str(path))
    assert message in done.stderr


@pytest.mark.workflow
@pytest.mark.parametrize(
    "command", [("leaklab", "run"), ("snakemake", "--cores", 4, "-s", ROOT / "Snakefile")]
)
def test_one_faulty_case_is_refused_before_anything_runs(tmp_path, command):
    write_case(tmp_path / "repros/good")
    write_case(tmp_path / "repros/typo", questoin="growth")
    done = call(*command, cwd=tmp_path)
    assert done.returncode == 2
    assert "repros/typo/case.yaml:" in done.stderr
    assert "questoin: unknown key; did you mean 'question'?" in done.stderr
    assert not (tmp_path / "reports").exists()


@pytest.mark.workflow
def test_an_interrupted_run_leaves_no_process(tmp_path):
    started = tmp_path / "pid"
    script = f"import os, time\nopen({str(started)!r}, 'w').write(str(os.getpid()))\ntime.sleep(50)"
    write_case(tmp_path / "repros/slow", f"{script}\ndef step(): pass")
    command = [sys.executable, "-m", "leaklab", "run", "--cores", "1"]
    with subprocess.Popen(command, cwd=tmp_path) as run:
        while run.poll() is None and not (started.exists() and started.read_text()):
            time.sleep(0.1)
        second = leaklab("run", cwd=tmp_path)
        descendants = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(signal.SIGTERM)
    assert "another run is writing it" in second.stderr
    assert run.returncode == 130
    assert int(started.read_text()) in [process.pid for process in descendants]
    alive = psutil.wait_procs(descendants, 10)[1]
    assert [process for process in alive if process.status() != "zombie"] == []


@pytest.mark.workflow
def test_each_question_renders_when_one_arm_never_starts(tmp_path):
    script = "import os\nassert os.environ['LEAKLAB_ARM'] == 'before'\ndef step(): yield 'idle'"
    scale = {"steps": 8, "repeats": 1}
    write_case(tmp_path / "repros/growth", script, scales={"quick": scale})
    scales = {"quick": scale | {"allowance": "1MiB"}}
    write_case(tmp_path / "repros/held", script, question="retention", phase="idle", scales=scales)
    arms, budget = dict.fromkeys(["before", "after", "alone"]), {"reference": "alone", "factor": 1}
    keys = {"question": "budget", "arms": arms, "budget": budget, "scales": {"quick": scale}}
    write_case(tmp_path / "repros/budget", script, **keys)
    assert leaklab("run", cwd=tmp_path).returncode == 4
    found = comparisons(tmp_path)
    assert [entry["verdict"] for entry in found.values()] == ["error"] * 3
    assert found["growth"]["reason"].startswith("After raised AssertionError at line 2 during")
    assert "has no budget, because alone did not finish" in found["budget"]["reason"]


@pytest.mark.workflow
@pytest.mark.weekly
def test_a_case_that_needs_more_cores_is_not_run_until_it_has_them(tmp_path):
    write_case(tmp_path / "repros/race", cores=2)
    cores = sorted(os.sched_getaffinity(0))
    done = leaklab("run", cwd=tmp_path, preexec_fn=lambda: os.sched_setaffinity(0, cores[:1]))
    entry = comparisons(tmp_path)["race"]
    assert (done.returncode, entry["verdict"]) == (0, "not-run")
    assert entry["reason"] == "The case needs 2 cores, and the machine has 1."
    leaklab("run", cwd=tmp_path)
    assert comparisons(tmp_path)["race"]["verdict"] == ("fixed" if cores[1:] else "not-run")


@pytest.mark.workflow
@pytest.mark.parametrize(
    ("after", "outputs"),
    [("7 cats 0.5000001", "same"), ("7 cats 5.1e-1", "different"), ("8 cats 0.5", "different")],
)
def test_the_output_of_a_protocol_program_is_compared(tmp_path, after, outputs):
    script = """
        say() { echo "$1" >&"$LEAKLAB_FD"; read -r answer <&"$LEAKLAB_FD"; [ "$answer" = go ]; }
        say ready; while say "output $LEAK" && say step; do :; done
    """
    keys = {"command": ["bash", "-c", script], "sampling": {"protocol": True}}
    write_case(tmp_path / "repros/case", before="7 cats 0.5", after=after, **keys)
    assert leaklab("run", cwd=tmp_path).returncode == 0
    assert comparisons(tmp_path)["case"]["outputs"] == outputs


@pytest.mark.workflow
def test_a_budget_whose_reference_is_off_is_undecided_and_no_failure(tmp_path):
    here = {"interpreter": sys.executable}
    write_case(
        tmp_path / "repros/case",
        "def step(): pass",
        question="budget",
        budget={"reference": "alone", "factor": 2},
        extras={"big": "It is large."},
        environments={"small": here, "large": here | {"extra": "big"}},
        arms={name: {"environment": "small"} for name in ("before", "after")}
        | {"alone": {"environment": "large"}},
        scales={"quick": {"steps": 1, "repeats": 1}},
    )
    assert leaklab("run", cwd=tmp_path).returncode == 0
    entry = comparisons(tmp_path)["case"]
    assert entry["verdict"] == "inconclusive"
    assert "alone was not run. The environment large needs --extra big." in entry["reason"]


@pytest.mark.workflow
def test_a_long_run_is_paced_and_a_thinned_chart_keeps_its_peaks(tmp_path):
    source = """
        import itertools
        steps, kept = itertools.count(1), []

        def step():
            kept[:] = [b"x" * 50_000_000] if next(steps) == 78 else []
    """
    arms = {"before": {"steps": 300}, "after": {}}
    scales = {"quick": {"steps": 200_000, "repeats": 1, "every_step": True}}
    write_case(tmp_path / "repros/case", source, arms=arms, scales=scales)
    assert leaklab("run", cwd=tmp_path).returncode == 0
    table = pd.read_csv(tmp_path / "reports/latest/samples.csv").query("arm == 'after'")
    assert (table["step"].max(), len(table) < 5000) == (200_000, True)
    page = (tmp_path / "reports/latest/cases/case.quick.html").read_text()
    charts = json.loads(page.partition('"application/json">')[2].partition("</script>")[0])
    rows = [row for row in charts["steps"]["data"]["values"] if row["arm"] == "before"]
    assert 78 not in [row["x"] for row in rows]
    assert max(row["heap_bytes"][2] for row in rows) > 50_000_000


@pytest.mark.workflow
def test_jobs_share_the_machines_memory(tmp_path):
    write_case(
        tmp_path / "repros/case",
        limits={"memory": "1TiB"},
        scales={"quick": {"steps": 9, "repeats": 1}},
    )
    done = call("snakemake", "--cores", 4, "-s", ROOT / "Snakefile", cwd=tmp_path)
    events = re.findall(r"(localrule|Finished.*Rule:) measure", done.stderr)
    assert (done.returncode, [event[0] for event in events]) == (0, ["l", "F", "l", "F"])


@pytest.mark.slow
def test_many_cases_render_in_parallel_as_they_do_alone(small_report, tmp_path):
    for number in range(20):
        copy = shutil.copytree(small_report.root / "results/reduced", tmp_path / f"all/c{number}")
        for path in copy.rglob("*.json"):
            path.write_text(json.dumps(json.loads(path.read_text()) | {"case": copy.name}))
    assert leaklab("report", "all", cwd=tmp_path).returncode == 0
    alone = comparisons(small_report.project)["reduced"]
    assert comparisons(tmp_path) == {f"c{n}": alone | {"case": f"c{n}"} for n in range(20)}
    damaged = next(tmp_path.glob("reports/latest/results/c7/*/*/after*.csv"))
    damaged.write_text(damaged.read_text().replace(",step,3,", ",step,three,"))
    done = leaklab("report", cwd=tmp_path)
    assert (done.returncode, f"{damaged.name}: is damaged" in done.stderr) == (2, True)


def test_the_tables_load_with_a_row_for_each_comparison(small_report):
    tables = api.load(small_report.root)
    entries = json.loads((small_report.root / "summary.json").read_text())["comparisons"]
    columns = ["case", "target", "verdict", "reason"]
    assert tables.verdicts[columns].to_dict("records") == [
        {k: e[k] for k in columns} for e in entries
    ]
    rows = tables.verdicts.query("target == 'llvm'").set_index("case")
    assert rows.loc["reduced", "after_rate"] == pytest.approx(25_000, rel=0.01)
    assert rows.loc["held", "after_held_bytes"] == pytest.approx(20 * 2**20, rel=0.01)
    assert rows.loc["budget", "before_peak_bytes"] > rows.loc["budget", "threshold_bytes"]
    assert tables.samples.query("case == 'reduced'")["step"].max() == 24
    judged_now = api.load(small_report.root / "results/reduced").verdicts.set_index("case")
    pd.testing.assert_frame_equal(judged_now, rows.loc[["reduced"]])
    with pytest.raises(api.InputError, match="holds no results"):
        api.load(small_report.project / "repros")


def test_the_pages_take_their_verdicts_and_curves_from_the_tables(small_report, tmp_path):
    layout = Layout(shutil.copytree(small_report.root, tmp_path / "report"))
    layout.details.write_text(layout.details.read_text().replace("That removes", "This is edited"))
    samples = pd.read_csv(layout.samples, dtype=str)
    samples.assign(heap_bytes="123454321").to_csv(layout.samples, index=False)
    render(layout)
    page = layout.page("reduced", "quick").read_text()
    assert ("This is edited" in page, "[123454321,123454321,123454321]" in page) == (True, True)


@pytest.mark.workflow
def test_a_reason_is_no_formula_in_a_spreadsheet_and_a_name_no_number(tmp_path):
    write_case(tmp_path / "repros/007", targets={"llvm": {"not_run": "=1+1"}})
    assert leaklab("run", cwd=tmp_path).returncode == 0
    assert ",'=1+1," in (tmp_path / "reports/latest/verdicts.csv").read_text()
    verdicts = api.load(tmp_path / "reports/latest").verdicts
    assert verdicts[["case", "reason"]].to_numpy().tolist() == [["007", "=1+1"]]


@pytest.mark.workflow
def test_an_error_that_is_no_valid_text_is_stored_and_shown(tmp_path):
    write_case(tmp_path / "repros/case", "def step(): raise ValueError('a\\udc80')")
    assert leaklab("run", "--repeats", 1, cwd=tmp_path).returncode == 4
    assert "raised ValueError: a?" in comparisons(tmp_path)["case"]["reason"]
