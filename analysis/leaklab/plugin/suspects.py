"""Find a suite's leaking tests: a first pass over all, and a close look at each suspect."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import pytest

from leaklab.counters import COUNTED
from leaklab.engine.run import make_run
from leaklab.errors import LeaklabError
from leaklab.measure.launch import scratch_folder
from leaklab.plugin.checking import WORDS, judge, request_for, workspace_for
from leaklab.plugin.marker import Options

# Each restart of the first pass collects the suite again.
MOST_RESTARTS = 10
FIRST_PASS_FACTOR = 50


@dataclass(frozen=True)
class Finding:
    test: str
    verdict: Literal["leak", "no-leak", "inconclusive", "suspect", "marked"]
    reason: str = ""
    resource: str = "memory"
    per_call: float = 0
    """How much it grows, if it does."""
    file: str = ""
    names: tuple[str, ...] = ()

    @property
    def size(self) -> tuple[bool, float]:
        """Handles run out sooner than memory."""
        return self.resource != "memory", self.per_call

    @property
    def rate(self) -> str:
        if self.resource == "memory":
            return WORDS.rate(self.per_call)
        return WORDS.count_rate(self.per_call, COUNTED[self.resource])


def first_pass(config: pytest.Config, usual_s: Mapping[str, float]) -> list[Finding]:
    """Of the tests that have passed, given the time that each took."""
    found: dict[str, Finding] = {}
    missing = "was not collected again; give its parameters ids that do not change"
    for _ in range(MOST_RESTARTS):
        left = {test: seconds for test, seconds in usual_s.items() if test not in found}
        with scratch_folder() as scratch:
            output = scratch / "found.jsonl"
            output.touch()
            plan = {"tests": left, "output": str(output)}
            options = Options(budget=FIRST_PASS_FACTOR * sum(left.values()))
            request = replace(request_for(config, plan, options, scratch), stops="by-itself")
            record = make_run(request, workspace_for(config)).record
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
    return [found.get(test) or Finding(test, "inconclusive", missing) for test in usual_s]


def _lines(output: Path) -> Iterator[dict[str, Any]]:
    """A line without its end was cut by a kill."""
    return map(json.loads, output.read_text().split("\n")[:-1])


def _finding(line: Mapping[str, Any], ending: str) -> Finding:
    test, outcome = line["test"], line.get("outcome")
    if outcome in ("clean", "marked"):
        return Finding(test, "no-leak" if outcome == "clean" else "marked")
    if outcome == "suspect":
        resource, per_call = [*line["growth"].items()][-1]
        return Finding(test, "suspect", "", resource, per_call, line["file"], tuple(line["names"]))
    if outcome == "fails":
        return Finding(test, "inconclusive", f"fails when it is run again: {line['reason']}")
    ending = ending or "ended"
    return Finding(test, "inconclusive", f"hangs or crashes when it is run again: pytest {ending}")


def look_closely(config: pytest.Config, suspect: Finding, budget_s: float) -> Finding:
    """As at a marked test, but with new fixtures for each call."""
    plan = {"files": [suspect.file], "names": suspect.names, "with_fixtures": True}
    with scratch_folder() as scratch:
        request = request_for(config, plan, Options(budget=budget_s), scratch)
        verdict = judge(make_run(replace(request, stops="when-clear"), workspace_for(config)))
    if verdict.verdict == "no-leak":
        return Finding(suspect.test, "no-leak")
    if verdict.verdict != "leak":
        return replace(suspect, verdict="inconclusive", reason=verdict.reason)
    trend = verdict.families[0]
    resource = "memory" if trend.rate.unit == "bytes" else trend.resource
    return Finding(suspect.test, "leak", verdict.reason, resource, trend.rate.value)
