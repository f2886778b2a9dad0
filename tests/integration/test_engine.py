"""The same samples give the same verdict, whichever command they go through."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from small_cases import NATIVE_LEAK, comparisons, leaklab, write_case

from leaklab.commands import main
from leaklab.plugin import checking
from leaklab.plugin.marker import Options
from leaklab.results.store import read_cell
from leaklab.results.traces import Trace
from leaklab.scripts import runs
from leaklab.scripts.script import Installed

pytestmark = pytest.mark.workflow

FAILING = """
    import itertools
    count, leak = itertools.count(1), step

    def step():
        if os.environ["LEAKLAB_ARM"] == "{}" and next(count) == 20:
            {}
        return leak()
"""
RARE = """
    import ctypes, itertools, os

    libc, count, leaks = ctypes.CDLL(None), itertools.count(), os.environ["LEAK"] != "0"

    def step():
        sum(range(500))
        if next(count) % 32 == 0 and leaks:
            libc.malloc(24)
"""
VERDICTS = {
    "fixed": ("fixed", "leak", "no-leak"),
    "crashes": ("error", "error", "no-leak"),
    "breaks": ("breaks-behaviour", "leak", "error"),
    "hungry": ("fixed", "leak", "no-leak"),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = tmp_path_factory.mktemp("engine")
    for name, fault in {
        "fixed": "",
        "crashes": FAILING.format("before", "ctypes.string_at(0)"),
        "breaks": FAILING.format("after", "raise KeyError"),
        "hungry": FAILING.format(
            "before", "kept = b'x' * (500 << 20); __import__('time').sleep(9)"
        ),
    }.items():
        write_case(project / "repros" / name, NATIVE_LEAK + fault)
    write_case(project / "repros/rare", RARE, scales={"quick": {"time_budget": 5}})
    leaklab("run", "--repeats", 1, cwd=project)
    return project


@pytest.mark.parametrize("name", VERDICTS)
def test_the_workflow_verify_and_the_plugin_agree(project, name, monkeypatch, capsys):
    cell = read_cell(project / "reports/latest/results" / name / "quick/llvm")
    stored = {run.record.arm: run for run in cell.read_runs()}
    workflow = comparisons(project)[name]
    assert (
        tuple(one["verdict"] for one in (workflow, *map(workflow.get, ("before", "after"))))
        == VERDICTS[name]
    )

    monkeypatch.setattr(runs, "make_run", lambda request, *_: stored[request.arm])
    monkeypatch.setattr(runs, "install", lambda *_: Installed(Path(sys.executable)))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    script, samples = project / "repros" / name / "repro.py", project / "samples.csv"
    main(["verify", str(script), "--before=a", "--after=b", "--json", f"--csv={samples}"])
    verify = json.loads(capsys.readouterr().out)
    for key in ("verdict", "reason", "share_removed", "outputs"):
        assert verify[key] == workflow[key]

    item = SimpleNamespace(
        name="test",
        path=script,
        config=SimpleNamespace(invocation_params=SimpleNamespace(dir=project)),
    )
    monkeypatch.setattr(checking, "request_for", lambda *_: None)
    monkeypatch.setattr(checking, "names_of", lambda _: [])
    monkeypatch.setattr(checking, "make_trace", lambda *_: Trace("none", "it is stored"))
    for arm, run in stored.items():
        for key in ("verdict", "reason", "steps", "rate"):
            assert verify[arm][key] == workflow[arm][key]
        monkeypatch.setattr(checking, "make_run", lambda *_, run=run: run)
        found, expected = checking.check(item, Options()), workflow[arm]
        assert (found.outcome, found.text.split()[0]) == {
            "no-leak": ("pass", "test"),
            "leak": ("fail", "Leak:"),
            "error": ("fail", "No"),
        }[expected["verdict"]]
        assert (
            checking.judge(run).reason.replace("per call", "per step").replace(" calls", " steps")
            == expected["reason"]
        )


def test_the_reason_for_a_crash_still_gives_the_leak(project):
    reason = comparisons(project)["crashes"]["reason"]
    assert reason.startswith("Before leaks 97.7 KiB per step, and was ended by signal 11")


def test_the_workflow_runs_after_until_it_would_show_befores_leak(project):
    entry = comparisons(project)["rare"]
    assert entry["verdict"] == "fixed"
    assert entry["after"]["detectable_per_step"] <= entry["before"]["rate"]["low"] / 10
