"""Find a suite's leaking tests: a first pass over all, and a close look at each suspect."""

import json
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import pytest

from leaklab.counters import COUNTED
from leaklab.errors import LeaklabError
from leaklab.experiment.model import Experiment, Metric
from leaklab.plugin.checking import CALL_WORDING, HOST_SCRIPT, experiment_for, run_test
from leaklab.plugin.marker import MarkerOptions
from leaklab.runner.setup.scratch import PURGE_FREED_PAGES, scratch_folder

# Each restart of the first pass collects the suite again.
MOST_RESTARTS = 10
FIRST_PASS_FACTOR = 50


@dataclass(frozen=True)
class RerunResult:
    test: str
    verdict: Literal["leak", "no-leak", "inconclusive", "suspect", "unsuspected", "marked"]
    reason: str = ""
    resource: str = "memory"
    per_call: float = 0
    """How much it grows, if it does."""
    file: str = ""
    names: tuple[str, ...] = ()

    @property
    def size(self) -> tuple[bool, float]:
        """Rank the leak. Handles come first, since they run out sooner than memory."""
        return self.resource != "memory", self.per_call

    @property
    def rate(self) -> str:
        if self.resource == "memory":
            return CALL_WORDING.rate(self.per_call)
        return CALL_WORDING.count_rate(self.per_call, COUNTED[self.resource])


def first_pass(config: pytest.Config, usual_s: Mapping[str, float]) -> list[RerunResult]:
    """Choose suspects among the tests that have passed, given the time that each took."""
    found: dict[str, RerunResult] = {}
    missing = "was not collected again; give its parameters ids that do not change"
    for _ in range(MOST_RESTARTS):
        left = {test: seconds for test, seconds in usual_s.items() if test not in found}
        with scratch_folder() as scratch:
            output = scratch / "found.jsonl"
            output.touch()
            plan = {"tests": left, "output": str(output)}
            options = MarkerOptions(budget=FIRST_PASS_FACTOR * sum(left.values()))
            experiment = _run_whole(experiment_for(config, plan, options, scratch))
            record = run_test(config, experiment)[0].record
            lines = {line["test"]: line for line in _lines(output)}
        if record.failed and not lines:
            raise LeaklabError(
                f"the first pass {record.reason} before any test, so none was checked. "
                f"Its last output:\n{record.log_tail[-2000:]}"
            )
        found |= {test: _finding(line, record.reason) for test, line in lines.items()}
        if not record.failed or len(lines) == len(left):
            break
    else:
        missing = f"was not reached: the first pass was ended {MOST_RESTARTS} times"
    return [found.get(test) or RerunResult(test, "inconclusive", missing) for test in usual_s]


def _run_whole(experiment: Experiment) -> Experiment:
    """The first pass takes its own samples, so it is a command that is run once to its end."""
    command = (sys.executable, str(HOST_SCRIPT), *experiment.program.arguments)
    program = replace(experiment.program, script=None, arguments=command)
    arm = replace(experiment.arms[0], variables=PURGE_FREED_PAGES, repeats=1)
    return replace(experiment, program=program, arms=(arm,), metric=Metric("peak"))


def _lines(output: Path) -> Iterator[dict[str, Any]]:
    """A line without its end was cut by a kill."""
    return map(json.loads, output.read_text().split("\n")[:-1])


def _finding(line: Mapping[str, Any], ending: str) -> RerunResult:
    test, outcome = line["test"], line.get("outcome")
    if outcome in ("suspect", "unsuspected", "marked"):
        growth = line.get("growth") or {"memory": 0}
        handles = [name for name in growth if name in COUNTED]
        resource = handles[-1] if handles else "memory"
        per_call = growth[resource] if handles else max(growth.values())
        return RerunResult(
            test, outcome, "", resource, per_call, line["file"], tuple(line["names"])
        )
    if outcome == "fails":
        return RerunResult(test, "inconclusive", f"fails when it is run again: {line['reason']}")
    ending = ending or "ended"
    return RerunResult(
        test, "inconclusive", f"hangs or crashes when it is run again: pytest {ending}"
    )


def look_closely(config: pytest.Config, suspect: RerunResult, time_budget_s: float) -> RerunResult:
    """Measure a suspect like a marked test, but with new fixtures for each call."""
    plan = {"files": [suspect.file], "names": suspect.names, "with_fixtures": True}
    with scratch_folder() as scratch:
        experiment = experiment_for(config, plan, MarkerOptions(budget=time_budget_s), scratch)
        _, verdict = run_test(config, experiment)
    if verdict.verdict == "no-leak":
        return RerunResult(suspect.test, "no-leak")
    if verdict.verdict != "leak":
        return replace(suspect, verdict="inconclusive", reason=verdict.reason)
    trend = verdict.families[0]
    resource = "memory" if trend.rate.unit == "bytes" else trend.resource
    return RerunResult(suspect.test, "leak", verdict.reason, resource, trend.rate.value)
