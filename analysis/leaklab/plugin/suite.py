"""Carry out `pytest --leaks`. The suite first runs as it always does, and is then measured."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pytest

from leaklab.errors import LeaklabError, message_of
from leaklab.experiment.quantities import parse_duration
from leaklab.plugin.baseline import Baseline
from leaklab.plugin.suspects import RerunResult, first_pass, look_closely
from leaklab.units import counted

# Close looks end before the whole run takes this many times the suite's own time.
TIMES_AS_LONG, LEAST_LOOKING_S = 4.7, 20
# Beside its budget, a look takes about this long to start pytest and to count its objects.
LOOK_TIME_BUDGET_S, LOOK_EXTRA_S = 2.0, 4
LOOK_CALLS = 18
MOST_ROWS = 20


class Suite:
    def __init__(self, config: pytest.Config) -> None:
        option = config.option
        if sys.platform != "linux":
            raise pytest.UsageError("--leaks needs Linux. Leave it out here.")
        if option.leaks_update and not option.leaks_baseline:
            raise pytest.UsageError("--leaks-update needs a file. Give --leaks-baseline FILE too.")
        try:
            self._looking_s: float | None = parse_duration(option.leaks_time)
        except ValueError as error:
            raise pytest.UsageError(f"--leaks-time: {error}") from None
        path = option.leaks_baseline and config.invocation_params.dir / option.leaks_baseline
        self._baseline = Baseline(path, may_be_missing=option.leaks_update)
        self._config, self._began_s = config, time.monotonic()
        self._took_s: dict[str, float] = defaultdict(float)
        self._not_passed: set[str] = set()
        self._findings: list[RerunResult] | None = None
        self._last_line = ""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Note each test's time, and whether it passed."""
        self._took_s[report.nodeid] += report.duration
        if not report.passed:
            self._not_passed.add(report.nodeid)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        """Search the passed tests for leaks, and fail the session on a new one."""
        passed = {test: s for test, s in self._took_s.items() if test not in self._not_passed}
        has_run = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if not (has_run and passed) or self._config.getoption("setuponly", False):
            return
        end_s = self._began_s + TIMES_AS_LONG * (time.monotonic() - self._began_s)
        try:
            self._say(f"\nleaklab: a first pass over {counted(len(passed), 'test')}")
            self._findings = self._look(first_pass(self._config, passed), end_s)
            if self._config.option.leaks_update:
                known = self._baseline.update(self._findings)
                self._last_line = f"{self._baseline.path} has {counted(known, 'test')}."
            elif any(f.verdict == "leak" and not self._baseline.covers(f) for f in self._findings):
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
        except (LeaklabError, OSError) as error:
            self._last_line = f"leaklab: {message_of(error)}"
            session.exitstatus = pytest.ExitCode.INTERNAL_ERROR
        except KeyboardInterrupt:
            self._last_line = "leaklab: interrupted."
            session.exitstatus = pytest.ExitCode.INTERRUPTED

    def _say(self, line: str) -> None:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            terminal.write_line(line)

    def _look(self, findings: Sequence[RerunResult], end_s: float) -> list[RerunResult]:
        end_s = max(end_s, time.monotonic() + LEAST_LOOKING_S)
        if self._looking_s is not None:
            end_s = time.monotonic() + self._looking_s
        time_budget_s = parse_duration(self._config.getini("leaklab_budget") or LOOK_TIME_BUDGET_S)
        suspects = [f for f in findings if f.verdict == "suspect" and not self._baseline.covers(f)]
        # Only the judge can say that a known leak is gone.
        suspects += [f for f in findings if f.verdict == "unsuspected" and f.test in self._baseline]
        results = {finding.test: finding for finding in findings}
        for number, suspect in enumerate(_in_turn(suspects), 1):
            needed_s = LOOK_EXTRA_S + max(time_budget_s, LOOK_CALLS * self._took_s[suspect.test])
            if time.monotonic() + needed_s > end_s:
                reason = f"grew by {suspect.rate}, and there was no --leaks-time for a close look"
                results[suspect.test] = replace(suspect, verdict="inconclusive", reason=reason)
            else:
                self._say(f"leaklab: suspect {number} of {len(suspects)}, {suspect.test}")
                results[suspect.test] = look_closely(self._config, suspect, time_budget_s)
        return [*results.values()]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Print the table of leaks."""
        if self._findings is not None:
            terminalreporter.section("leaks")
            most = None if self._config.option.verbose > 0 else MOST_ROWS
            for line in self._table(self._findings, most):
                terminalreporter.write_line(line)
        if self._last_line:
            terminalreporter.write_line(self._last_line)

    def _table(self, findings: Sequence[RerunResult], most: int | None) -> list[str]:
        groups: dict[str, list[RerunResult]] = defaultdict(list)
        for finding in sorted(findings, key=lambda finding: finding.size, reverse=True):
            is_known = finding.per_call and self._baseline.covers(finding)
            group = "known" if is_known and finding.verdict != "leak" else finding.verdict
            groups[group].append(finding)
        lines = []
        for rank, leak in enumerate(groups["leak"], 1):
            mark = " (in the baseline)" if self._baseline.covers(leak) else ""
            lines += [f"{rank:>3}. {leak.rate:<24} {leak.test}{mark}", f"     {leak.reason}"]
        doubtful = groups["inconclusive"]
        lines += [f"  ?  {finding.test} {finding.reason}" for finding in doubtful[:most]]
        if most and doubtful[most:]:
            lines.append(f"  ?  and {len(doubtful) - most} more, which -v shows")
        counts = {
            "leaking": len(groups["leak"]),
            "inconclusive": len(doubtful),
            "cleared by a close look": len(groups["no-leak"]),
            "not suspected": len(groups["unsuspected"]),
        }
        gone = [finding for finding in groups["no-leak"] if finding.test in self._baseline]
        rarer = {
            "as in the baseline": len(groups["known"]),
            "gone from the baseline's leaks": len(gone),
            "checked by their mark": len(groups["marked"]),
            "not measured, as they did not pass": len(self._not_passed),
        }
        counts |= {label: count for label, count in rarer.items() if count}
        return [*lines, f"Tests: {', '.join(f'{n} {label}' for label, n in counts.items())}."]


def _in_turn(suspects: Sequence[RerunResult]) -> list[RerunResult]:
    """The largest first, but one of each function's parameters before a second."""
    seen: Counter[str] = Counter()
    turns = {}
    for suspect in sorted(suspects, key=lambda finding: finding.size, reverse=True):
        function = suspect.test.partition("[")[0]
        turns[suspect] = seen[function]
        seen[function] += 1
    return sorted(turns, key=turns.__getitem__)
