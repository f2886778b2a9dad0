"""Measure both ends, and then what the search asks for. Runs are stored in the cache."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from leaklab.bisection.model import Measurement, Range
from leaklab.bisection.result import Bisection
from leaklab.bisection.storing import folder_for
from leaklab.engine.judge import judge_case
from leaklab.engine.spec import RunSpec
from leaklab.environments.on_demand import environment_holding
from leaklab.environments.wheels import packages_of
from leaklab.errors import LeaklabError
from leaklab.files import hash_value
from leaklab.results.reading import DamagedError, read_run
from leaklab.results.runs import Package, Run, write_run
from leaklab.scripts.advice import what_may_decide
from leaklab.scripts.imports import prefer_installed
from leaklab.scripts.result import loop_sentence
from leaklab.scripts.runs import OUTSIDE, Display, measure
from leaklab.scripts.script import Installed, Script
from leaklab.verdict.model import ArmVerdict

_KEEP_APART = "Have the script keep its files in the working folder."


def bisect(
    script: Script, span: Range, python: Path, display: Display, *, every: bool, fresh: bool
) -> Bisection:
    script = replace(script, is_compared=True)
    points, last = _Points(script, span, python, display), len(span.points) - 1
    for index in () if fresh else (0, last, *range(1, last)):
        with suppress(DamagedError):
            points.add(index, read_run(points.path_of(index)), measured=False)
    result = Bisection(script.name, span, points.found, script.folder.case.step_words)
    points.measure(0, None)
    points.measure(last, 0)
    while (wanted := result.search.next_index(every=every)) is not None:
        leaky = (end for end in (0, last) if points.found[end].verdict is result.search.leak)
        points.measure(wanted, next(leaky, None))
    return result


class _Points:
    def __init__(self, script: Script, span: Range, python: Path, display: Display) -> None:
        self._script, self._span, self._python, self._display = script, span, python, display
        self.found: dict[int, Measurement] = {}
        self._runs: dict[int | None, Run] = {}
        self._held: dict[str, str] = {}
        """Each other package's version where it was first seen."""
        self._leaks_twice = False
        self._folder = folder_for(script, python, display.say)

    def path_of(self, index: int) -> Path:
        point = self._span.points[index]
        return self._folder / f"{hash_value([point.label, point.identity])[:16]}.json"

    def add(self, index: int, run: Run, *, measured: bool) -> None:
        others = {package.name: package.version for package in run.record.packages}
        verdict = judge_case(self._script.folder.case, "quick", [run]).arms["check"]
        log = run.record.log_tail if run.record.failed else ""
        advice = what_may_decide(self._script, run, verdict)
        self.found[index] = Measurement(verdict, others, measured, log, advice)
        self._runs[index] = run
        self._held = others | self._held

    def measure(self, index: int, baseline: int | None) -> None:
        """Long enough to rule out the baseline's leak. A failure is not stored."""
        if index in self.found:
            return
        script, point, say = self._script, self._span.points[index], self._display.say
        held = [f"{name}=={version}" for name, version in sorted(self._held.items())]
        both = script.sides["with"]
        try:
            packages = packages_of(both.sources, [point.source], self._python, say)
            python, pins = environment_holding(self._python, packages, both.options, held, say)
        except LeaklabError as error:
            self.found[index] = Measurement(
                ArmVerdict("not-run", "cannot be installed"), log=str(error)
            )
        else:
            modules = prefer_installed(script.reproduction.script, python, [packages[-1].name])
            spec = script.spec("check", Installed(python, packages, modules))
            baselines = [self._runs[baseline]] if baseline in self._runs else []
            run = measure(spec, point.label, self._display, lambda: baselines)
            run = replace(run, record=replace(run.record, packages=self._others(pins)))
            if run.record.loop and baseline is None:
                say(loop_sentence(run.record.loop))
            self.add(index, run, measured=True)
            if doubt := self._doubt_from_shared_state(run, index, spec):
                self.found[index] = replace(self.found[index], verdict=doubt, advice=_KEEP_APART)
            elif not run.record.failed:
                write_run(self.path_of(index), run)
        say(f"{point.name} {self.found[index].verdict.reason}")

    def _doubt_from_shared_state(self, run: Run, index: int, spec: RunSpec) -> ArmVerdict | None:
        """A leak that ends with what its own run has left behind would seem fixed in the next."""
        if self._leaks_twice or not run.shared_effect:
            return None
        if self.found[index].verdict.verdict != "leak":
            return None
        again = measure(spec, f"{self._span.points[index].label}, again", self._display)
        verdict = judge_case(self._script.folder.case, "quick", [again]).arms["check"]
        self._leaks_twice = verdict.verdict == "leak"
        reason = f"leaks only in its first run, which was seen to {run.shared_effect}, {OUTSIDE}"
        return None if self._leaks_twice else ArmVerdict("inconclusive", reason)

    def _others(self, pins: Sequence[str]) -> tuple[Package, ...]:
        searched = self._span.kind == "release" and canonicalize_name(self._span.name)
        exact = (pin.split("==") for pin in pins if "==" in pin and " @ " not in pin)
        return tuple(Package("pip", name, version) for name, version in exact if name != searched)
