"""The newest release, a case's history, and the exports for trackers."""

import json
import re
import shutil
import sys
from xml.etree import ElementTree

import pytest
from accessibility import serious_violations
from playwright.sync_api import expect
from small_cases import HOSTILE, NATIVE_LEAK, comparisons, edited_copy, leaklab, write_case

from leaklab.environments.installers.index import newest_version

MB = 1_000_000
# Its result differs on the newest release, as results do between releases that lie years apart.
CHANGES_ITS_RESULT = NATIVE_LEAK.replace('[1.5, "same"]', 'os.environ["LEAKLAB_ARM"] == "newest"')


def write_with_newest(project, newest):
    sizes = {"before": MB, "after": 0, "newest": newest}
    write_case(
        project / "repros/case",
        CHANGES_ITS_RESULT,
        title=HOSTILE,
        environments={"here": {"interpreter": sys.executable}},
        arms={arm: {"variables": {"LEAK": size}} for arm, size in sizes.items()},
        newest={"package": "leaklab"},
        scales={"quick": {"steps": 24, "repeats": 1}},
    )


@pytest.mark.workflow
def test_a_bug_that_comes_back_in_the_newest_release_shows_in_the_history(tmp_path, visit):
    write_with_newest(tmp_path, 0)
    assert leaklab("run", "--output", "first", cwd=tmp_path).returncode == 0
    newest = comparisons(tmp_path, "first")["case"]["newest"]
    assert newest["verdict"] == "not-run" and "needs --extra newest" in newest["reason"]
    page = visit(tmp_path / "first/cases/case.quick.html")
    expect(page.locator("summary", has_text=" runs")).to_have_text("2 runs")
    for day, size, verdict in (("second", 0, "fixed"), ("third", MB, "not-fixed")):
        write_with_newest(tmp_path, size)
        assert leaklab("run", "--extra", "newest", "--output", day, cwd=tmp_path).returncode == 0
        entry = comparisons(tmp_path, day)["case"]
        assert (entry["verdict"], entry["newest"]["verdict"]) == ("fixed", verdict)

    flags = ("--history", "second", "first", "third", "--output", "site")
    assert leaklab("report", "third", *flags, cwd=tmp_path).returncode == 0
    points = json.loads((tmp_path / "site/history.json").read_text())["points"]
    assert [len(point["moves"]) for point in points] == [0, 0, 1]
    assert points[2]["arms"]["newest"]["figure"]["value"] == pytest.approx(MB, rel=0.02)
    assert leaklab("report", "site", "--output", "site", cwd=tmp_path).returncode == 0
    page = visit(tmp_path / "site/cases/case.quick.html", 390)
    expect(page.locator(".newest .badge")).to_have_text("not fixed")
    expect(page.locator(".command")).to_contain_text("--extra newest")
    history = page.locator(".history")
    expect(history.locator(".mark-line path")).to_have_count(3)
    moved = re.compile("Changed here. Newest: on .* it shows no leak .*; on .* it leaks")
    expect(history.locator("tr").last).to_contain_text(moved)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert serious_violations(page) == []


@pytest.mark.network
def test_the_newest_lock_moves_on_alone_and_tells_of_a_release_that_it_cannot_take(tmp_path):
    folder = tmp_path / "repros/case"
    with edited_copy("ujson-big-integers", folder) as case:
        case["environments"]["newest"] = {"python": "3.12", "pip": ["ujson<5.12"]}
    others = {path: path.read_bytes() for path in folder.glob("locks/v*.json")}
    assert leaklab("lock", cwd=tmp_path).returncode == 0
    done = leaklab("lock", "--newest", cwd=tmp_path)
    newest = str(newest_version("ujson"))
    assert done.stdout.count("solving") == 1 and f"Release {newest} does not fit" in done.stdout
    assert json.loads((folder / "locks/newest.json").read_text())["newer"] == newest
    assert others == {path: path.read_bytes() for path in others}


def test_the_exports_have_the_audits_outcomes_and_the_decided_figures(small_report):
    exports = small_report.root / "exports"
    (suite,) = ElementTree.parse(exports / "junit.xml").getroot()
    tags = {(test.get("classname"), test.get("name")): test[0].tag for test in suite}
    assert tags["fixed-leak", "fix (llvm, quick)"] == "failure"
    assert tags["fixed-leak", "fix (cuda, quick)"] == "skipped"
    assert tags["raises", "fix (llvm, quick)"] == "error"
    for count, tag in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        assert int(suite.get(count)) == list(tags.values()).count(tag)

    bencher = json.loads((exports / "bencher.json").read_text())
    rate = bencher["fixed-leak/quick/llvm/before"]["bytes-per-step"]
    assert rate["lower_value"] < 100_000 < rate["upper_value"]
    assert bencher["fixed-leak/quick/llvm/after"]["bytes-per-step"]["value"] == 0
    assert [*bencher["held/quick/llvm/before"]] == ["held-bytes"]
    assert [*bencher["budget/quick/llvm/before"]] == ["peak-bytes"]
    assert not any(name.startswith("raises") for name in bencher)
    rows = json.loads((exports / "github-action-benchmark.json").read_text())
    assert {row["name"]: row["value"] for row in rows if row["unit"]} == {
        f"{name} {measure}": figure["value"]
        for name, measures in bencher.items()
        for measure, figure in measures.items()
    }


def test_the_published_audit_has_no_failure_and_keeps_what_was_only_compiled_apart(published):
    (suite,) = ElementTree.parse(published / "exports/junit.xml").getroot()
    assert (suite.get("failures"), suite.get("errors")) == ("0", "0")
    bencher = json.loads((published / "exports/bencher.json").read_text())
    assert {name.split("/")[2] for name in bencher} == {"llvm", "cuda-compiled"}
    assert bencher["sh-pipe-descriptors/quick/llvm/after"]["descriptors-per-step"]["value"] == 0


def test_a_history_says_what_was_only_compiled(tmp_path, published):
    now, earlier = published / "results/tvm-param-retention/quick", tmp_path / "earlier"
    for path in shutil.copytree(now, earlier).glob("*/*.*.json"):
        record = json.loads(path.read_text())
        path.write_text(json.dumps(record | {"started": "2025" + record["started"][4:]}))
    done = leaklab("report", now, "--history", earlier, "--output", "site", cwd=tmp_path)
    assert done.returncode == 0
    points = json.loads((tmp_path / "site/history.json").read_text())["points"]
    assert {(p["target"], p["compiled_only"]) for p in points} == {("llvm", False), ("cuda", True)}
    page = (tmp_path / "site/cases/tvm-param-retention.quick.html").read_text()
    assert page.count("<small>Compiled, not executed.</small></th>") == 4
