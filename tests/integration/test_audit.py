"""`run --audit`, retired cases, and what changed between two reports."""

import json
import re

import pytest
from playwright.sync_api import expect
from small_cases import HOSTILE, comparisons, leaklab, stored_runs, write_case

pytestmark = pytest.mark.workflow

ONCE = {"quick": {"steps": 24, "repeats": 1}}
PINNED = """
    import ctypes, os

    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p

    def step():
        blocks = [ctypes.c_void_p(libc.malloc(50_000)) for _ in range(1000)]
        for block in blocks:
            libc.memset(block, 1, 50_000)
        for block in blocks[: -int(os.environ["LEAK"]) or None]:
            libc.free(block)
        del blocks
        yield "idle"
"""


def expecting(folder, verdict, *source, **keys):
    comparison = {"fix": {"evidence": "script", "expected": verdict}}
    return write_case(folder, *source, **{"comparisons": comparison, "scales": ONCE} | keys)


def audit(project, *cases):
    done = leaklab("run", *cases, "--audit", cwd=project)
    return done.returncode, done.stdout.splitlines()[-1]


def test_an_audit_measures_again_and_fails_on_a_changed_verdict(tmp_path):
    expecting(tmp_path / "repros/case", "fixed")
    assert leaklab("run", cwd=tmp_path).returncode == 0
    first = stored_runs(tmp_path)
    assert audit(tmp_path) == (0, "Audit passed: 1 as expected.")
    assert not first & stored_runs(tmp_path)
    expecting(tmp_path / "repros/case", "fixed", after=100_000)
    assert audit(tmp_path) == (1, "AUDIT FAILED: 1 changed.")
    assert comparisons(tmp_path)["case"]["verdict"] == "not-fixed"


@pytest.mark.weekly
def test_an_audit_tells_what_is_broken_from_what_is_undecided(tmp_path, locked_case):
    lock = locked_case(tmp_path / "repros/rotten") / "locks/small.json"
    lock.write_text(lock.read_text().replace('"version": "1.16.0"', '"version": "1.16.99"'))
    expecting(tmp_path / "repros/no-import", "fixed", "import gone\ndef step(): pass")
    expecting(tmp_path / "repros/raises", "fixed", "def step(): raise ValueError")
    assert audit(tmp_path) == (4, "AUDIT FAILED: 2 broken, 1 failed.")
    expecting(tmp_path / "repros/short", "fixed", scales={"quick": {"steps": 3, "repeats": 1}})
    assert audit(tmp_path, "short") == (3, "AUDIT FAILED: 1 undecided.")


@pytest.mark.network
def test_a_retired_case_keeps_its_page_and_an_audit_of_nothing_does_not_pass(tmp_path):
    environments = {"gone": {"python": "3.6", "pip": ["withdrawn==1"]}}
    expecting(
        tmp_path / "repros/old", "fixed", retired="Its wheel is gone.", environments=environments
    )
    assert leaklab("lock", cwd=tmp_path).stdout == "old: is retired, and keeps its locks\n"
    assert audit(tmp_path) == (3, "AUDIT FAILED: 1 skipped.")
    pages = tmp_path / "reports/latest/cases"
    assert "The case is retired. Its wheel is gone." in (pages / "old.quick.html").read_text()
    assert ">retired<" in (pages / "old.svg").read_text()


@pytest.mark.weekly
def test_freed_memory_that_malloc_keeps_is_named_and_is_no_leak(tmp_path):
    scales = {"quick": {"steps": 1, "repeats": 2, "allowance": "8MiB"}}
    keys = {"question": "retention", "phase": "idle", "scales": scales}
    expecting(tmp_path / "repros/case", "not-reproduced", PINNED, before=1, **keys)
    assert audit(tmp_path)[0] == 0
    assert "while malloc keeps 47." in comparisons(tmp_path)["case"]["before"]["reason"]


def test_two_reports_show_what_changed(tmp_path, visit):
    # malloc maps blocks this large one by one, so no growing heap widens their intervals.
    sizes = {"verdict": (0, 1_000_000), "figures": (200_000, 400_000), "same": (0, 0)}
    for index, day in enumerate(("monday", "tuesday")):
        for name, after in sizes.items():
            keys = {"before": 1_000_000, "after": after[index], "scales": ONCE, "title": HOSTILE}
            write_case(tmp_path / "repros" / name, **keys)
        if index:
            write_case(tmp_path / "repros/only-second", scales=ONCE)
        assert leaklab("run", "--output", day, cwd=tmp_path).returncode == 0
    done = leaklab("report", "monday", "tuesday", "--output", "both", cwd=tmp_path)
    assert done.returncode == 0
    assert "Verdict changed: 1; figures moved: 1; only in B: 1; no change: 1." in done.stdout
    changes = json.loads((tmp_path / "both/changes.json").read_text())["changes"]
    assert [change["change"] for change in changes] == [change["case"] for change in changes]
    assert [changes[0][side]["verdict"] for side in ("first", "second")] == ["fixed", "not-fixed"]
    (move,) = changes[1]["moves"]
    assert re.fullmatch(r"After: in A it leaks 19\d KiB .*; in B it leaks 39\d KiB .*", move)
    assert changes[1]["causes"] == ["The case's variables, steps or patches differ."]
    page = visit(tmp_path / "both/changes.html", 360)
    expect(page.locator("tbody tr").first).to_contain_text(HOSTILE)
    expect(page.locator("tbody tr").first.locator(".badge")).to_have_text(["fixed", "not fixed"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
