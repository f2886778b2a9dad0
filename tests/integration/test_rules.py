"""Snakemake's own commands tell the truth, and an edit reruns what depends on it."""

import json
import os
import re
import shutil
from collections import Counter

import pytest
from small_cases import ROOT, call, leaklab

pytestmark = pytest.mark.workflow

AFTER_THE_JUDGE = {"aggregate": 1, "report": 1, "check": 1}


@pytest.fixture(scope="module")
def project(locked_case, tmp_path_factory):
    """A copy of leaklab. The case `built` has a number of steps, and `timed` stops by itself."""
    root = tmp_path_factory.mktemp("rules")
    for name in ("Snakefile", "environment.yml"):
        shutil.copy(ROOT / name, root)
    for name in ("analysis", "profiles", "rules"):
        shutil.copytree(ROOT / name, root / name)
    (root / "leaklab.yaml").write_text("repeats: 1")
    built, timed = (
        locked_case(root / "repros" / name) / "case.yaml" for name in ("built", "timed")
    )
    built.write_text(built.read_text() + "build: {command: [sh, -c, 'touch $LEAKLAB_BUILT/x']}\n")
    timed.write_text(timed.read_text().replace("steps: 24", "time_budget: 0.5"))
    assert planned(root, "--until", "build", dry=False) == {"environment": 1, "build": 1}
    assert planned(root, dry=False) == {"measure": 4, "judge": 2} | AFTER_THE_JUDGE
    return root


def snakemake(root, *flags):
    variables = os.environ | {"PYTHONPATH": str(root / "analysis")}
    done = call("snakemake", "--cores=2", *flags, cwd=root, env=variables)
    assert done.returncode == 0
    return done


def planned(root, *flags, dry=True):
    done = snakemake(root, *["--dry-run"] * dry, *flags)
    return Counter(re.findall(r"^(?:local)?rule (?!all)(\w+):", done.stdout + done.stderr, re.M))


def test_the_rule_graph_is_the_documented_one(project):
    graph = snakemake(project, "--rulegraph=mermaid-js", "--config", "explain=true").stdout
    names = dict(re.findall(r"(id\d+)\[(\w+)\]", graph))
    edges = {(names[a], names[b]) for a, b in re.findall(r"(id\d+) --> (id\d+)", graph)}
    documented = re.findall(
        r"(\w+) --> (\w+)", (ROOT / "docs/concepts/architecture.md").read_text()
    )
    assert {edge for edge in edges if "all" not in edge and len({*edge}) > 1} == set(documented)
    assert len({*names.values()} - {"all"}) == 8


@pytest.mark.parametrize(
    ("path", "jobs"),
    [
        ("analysis/leaklab/commands/doctor.py", {}),
        ("analysis/leaklab/report/templates/base.html", {"report": 1, "check": 1}),
        ("analysis/leaklab/verdict/judge.py", {"judge": 2} | AFTER_THE_JUDGE),
        ("analysis/leaklab/verdict/stopping.py", {"judge": 2} | AFTER_THE_JUDGE),
        ("repros/built/repro.py", {"build": 1, "measure": 2, "judge": 1} | AFTER_THE_JUDGE),
    ],
)
def test_an_edit_reruns_what_depends_on_it(project, path, jobs):
    text = (project / path).read_text()
    (project / path).write_text(text + "# edited\n")
    try:
        assert planned(project) == jobs
    finally:
        (project / path).write_text(text)


@pytest.mark.parametrize(
    ("rule", "jobs"),
    [
        ("judge", {"judge": 2}),
        ("environment", {"environment": 1, "build": 1, "measure": 4, "judge": 2}),
    ],
)
def test_forcing_a_rule_reruns_all_after_it(project, rule, jobs):
    assert planned(project, "--forcerun", rule) == jobs | AFTER_THE_JUDGE


def test_the_summary_and_snakemakes_report_know_every_file(project):
    rows = [line.split("\t") for line in snakemake(project, "--summary").stdout.splitlines()]
    assert {(row[-2], row[-1]) for row in rows[1:] if len(row) > 1} == {("ok", "no update")}
    rules = Counter(row[2] for row in rows[1:] if len(row) > 1)
    assert rules == {
        "environment": 1,
        "build": 1,
        "measure": 8,
        "judge": 4,
        "aggregate": 7,
        "report": 3,
        "check": 1,
    }
    snakemake(project, "--report", "snakemake.html")
    assert "verdicts.csv" in (project / "snakemake.html").read_text()


def test_one_lost_run_is_made_alone_even_where_snakemake_has_forgotten_all(project, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy", ignore=shutil.ignore_patterns(".snakemake"))
    next(copy.glob("reports/latest/results/built/*/*/after.*.json")).unlink()
    assert (
        planned(copy) == {"environment": 1, "build": 1, "measure": 1, "judge": 2} | AFTER_THE_JUDGE
    )


def test_the_workflow_writes_its_own_tables_again_after_a_report_by_hand(project):
    assert leaklab("report", "reports/latest/results/built", cwd=project).returncode == 0
    assert planned(project, dry=False) == {"judge": 2} | AFTER_THE_JUDGE
    assert (
        len(json.loads((project / "reports/latest/summary.json").read_text())["comparisons"]) == 2
    )
