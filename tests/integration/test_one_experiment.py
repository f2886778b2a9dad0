"""One experiment gets the same runs and the same verdict through every entry point."""

import json
import os
import subprocess
import sys

import pytest
from package_index import publish
from small_cases import NATIVE_LEAK, answer, call, comparisons, leaklab, write_case, write_script

pytestmark = pytest.mark.workflow

LEAKS = "kept.append(bytes(4055))"
SCRIPT = "import leaky\nstep = leaky.work"
TEST = """
    import leaky, pytest
    @pytest.mark.no_leak(memory="400MiB", {})
    def test_work():
        leaky.work()
"""
WHERE_IT_RAN = ("case", "arm", "baselines")


class EntryPoints:
    """Each sends leaky 1 and 2 through one entry point, and returns the verdicts of both."""

    def __init__(self, folder, stopping):
        self.folder, self.stopping = folder, stopping
        self.flags = ("--memory=400MiB", *(f"--{key}={value}" for key, value in stopping.items()))
        for arm, (version, body) in {"before": ("1", LEAKS), "after": ("2", "pass")}.items():
            wheel = publish(folder / "index", version, body)
            subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, folder / arm], check=True)
        self.variables = os.environ | {
            "UV_DEFAULT_INDEX": (folder / "index").as_uri(),
            "LEAKLAB_CACHE": str(folder / "cache"),
            "LEAKLAB_RUN_LOG": str(folder.parent / f"{folder.name}.jsonl"),
        }
        write_script(folder, SCRIPT)
        scale = {"steps": stopping.get("steps"), "time_budget": stopping["budget"], "repeats": 1}
        write_case(
            folder / "repros/case",
            SCRIPT,
            arms={
                arm: {"variables": {"PYTHONPATH": str(folder / arm)}} for arm in ("before", "after")
            },
            scales={"quick": scale},
            limits={"memory": "400MiB", "processes": 256, "time": 900 + stopping["budget"]},
        )

    def requests(self):
        """Those since the last call, the before arm's first."""
        log = self.folder.parent / f"{self.folder.name}.jsonl"
        lines = [*map(json.loads, log.read_text().splitlines())]
        log.unlink()
        return sorted(lines, key=lambda request: request["arm"] in ("after", "2"))

    def reported(self, output="reports/latest"):
        entry = comparisons(self.folder, output)["case"]
        return entry["verdict"], entry["before"], entry["after"]

    def run(self):
        leaklab("run", cwd=self.folder, env=self.variables)
        return self.reported()

    def bundle(self):
        leaklab("bundle", cwd=self.folder)
        command = [sys.executable, "leaklab-bundle.pyz"]
        subprocess.run(command, cwd=self.folder, env=self.variables, check=True)
        leaklab("report", "leaklab-results", "--output=bundled", cwd=self.folder)
        return self.reported("bundled")

    def verify(self):
        arms = ("--before=leaky==1", "--after=leaky==2", *self.flags)
        found = answer("verify", "repro.py", *arms, cwd=self.folder, env=self.variables)
        return found["verdict"], found["before"], found["after"]

    def bisect(self):
        releases = ("--package=leaky", "--from=1", *self.flags)
        found = answer("bisect", "repro.py", *releases, cwd=self.folder, env=self.variables)
        return found["verdict"], *found["points"]

    def plugin(self):
        keywords = ", ".join(f"{key}={value}" for key, value in self.stopping.items())
        write_script(self.folder, TEST.format(keywords), "test_it.py")
        return [
            call("pytest", "test_it.py", cwd=self.folder, env=self.variables | {"PYTHONPATH": arm})
            for arm in ("before", "after")
        ]


@pytest.mark.parametrize("stopping", [{"steps": 400, "budget": 20}, {"budget": 4}], ids=str)
def test_every_entry_point_makes_the_same_requests_and_gives_the_same_verdict(tmp_path, stopping):
    def method(requests):
        return [{k: v for k, v in one.items() if k not in WHERE_IT_RAN} for one in requests]

    entry_points, requests = EntryPoints(tmp_path, stopping), {}
    for name in ("run", "bundle", "verify", "bisect"):
        verdict, before, after = getattr(entry_points, name)()
        assert (verdict, before["verdict"], after["verdict"]) == ("fixed", "leak", "no-leak"), name
        assert before["rate"]["per_step"] == pytest.approx(4104, rel=0.02), name
        assert before["held_by"] == "leaky.kept (list)", name
        assert before["steps"] == stopping.get("steps", before["steps"]), name
        first, second = requests[name] = entry_points.requests()
        waits_for = [] if "steps" in stopping else [[first["arm"], 1]]
        assert (first["baselines"], second["baselines"]) == ([], waits_for), name

    before, after = entry_points.plugin()
    assert (before.returncode, after.returncode) == (1, 0)
    assert "held by leaky.kept (list)" in before.stdout and "1 passed" in after.stdout
    requests["plugin"] = entry_points.requests()
    assert {name: method(made) for name, made in requests.items()} == dict.fromkeys(
        requests, method(requests["run"])
    )


FAILS_IN_STEP_20 = """
    import itertools
    count, leak = itertools.count(1), step
    def step():
        if os.environ["LEAKLAB_ARM"] == "{}" and next(count) == 20:
            {}
        return leak()
"""
HUNGRY = "kept = b'x' * (500 << 20); __import__('time').sleep(9)"
FAULTS = {
    "crashes": ("before", "ctypes.string_at(0)", ("error", "error", "no-leak")),
    "breaks": ("after", "raise KeyError", ("breaks-behaviour", "leak", "error")),
    "hungry": ("before", HUNGRY, ("fixed", "leak", "no-leak")),
}
RARE = """
    import ctypes, itertools, os
    libc, count, leaks = ctypes.CDLL(None), itertools.count(), os.environ["LEAK"] != "0"
    def step():
        sum(range(500))
        if next(count) % 32 == 0 and leaks:
            libc.malloc(24)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = tmp_path_factory.mktemp("faults")
    for name, (arm, fault, _) in FAULTS.items():
        write_case(project / "repros" / name, NATIVE_LEAK + FAILS_IN_STEP_20.format(arm, fault))
    write_case(project / "repros/rare", RARE, scales={"quick": {"time_budget": 5}})
    leaklab("run", "--repeats", 1, cwd=project)
    return project


@pytest.mark.parametrize("name", FAULTS)
def test_a_failure_counts_the_same_in_a_case_and_in_verify(project, name):
    flags = ("--before=LEAK=100000", "--after=LEAK=0", "--steps=24", "--memory=400MiB")
    verified = answer("verify", "repro.py", *flags, cwd=project / "repros" / name)
    for found in (comparisons(project)[name], verified):
        assert (
            tuple(one["verdict"] for one in (found, found["before"], found["after"]))
            == FAULTS[name][2]
        )


def test_the_reason_for_a_crash_still_gives_the_leak(project):
    reason = comparisons(project)["crashes"]["reason"]
    assert reason.startswith("Before leaks 97.7 KiB per step, ")
    assert " lost, and was ended by signal 11" in reason


def test_the_after_arm_runs_until_it_would_show_the_before_arms_leak(project):
    entry = comparisons(project)["rare"]
    assert entry["verdict"] == "fixed"
    assert entry["after"]["detectable_per_step"] <= entry["before"]["rate"]["low"] / 10
