"""Measure both ends, and then each point that the search asks for, as one small experiment each."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from packaging.utils import canonicalize_name

from leaklab.bisection.model import Measurement, Range
from leaklab.bisection.result import Bisection
from leaklab.environments.on_demand import environment_holding
from leaklab.environments.wheels import packages_of
from leaklab.errors import LeaklabError
from leaklab.experiment.model import Comparison, Package
from leaklab.files import hash_value
from leaklab.runner.display import Display
from leaklab.runner.driver import run_experiment
from leaklab.runner.request import RunKey
from leaklab.scripts.advice import advice_if_inconclusive
from leaklab.scripts.imports import prefer_installed
from leaklab.scripts.result import loop_sentence
from leaklab.scripts.runs import executor_for
from leaklab.scripts.script import Installed, Script
from leaklab.store.reading import DamagedError, read_run
from leaklab.store.runs import Run, write_run
from leaklab.verdict.judge import judge_runs
from leaklab.verdict.model import ArmVerdict


def bisect(
    script: Script,
    span: Range,
    python: Path,
    folder: Path,
    display: Display,
    *,
    every: bool,
    fresh: bool,
) -> Bisection:
    """Search the range. Unless the search is `fresh`, it reuses the runs in `folder`."""
    points = _Points(replace(script, has_own_view=True), span, python, folder, display)
    last = len(span.points) - 1
    for index in () if fresh else (0, last, *range(1, last)):
        points.load(index)
    result = Bisection(script.name, span, points.found, script.metric)
    points.measure(0, last)
    while (wanted := result.search.next_index(every=every)) is not None:
        worse = [end for end in (0, last) if points.found[end].verdict is result.search.worse_end]
        points.measure(*worse[:1], wanted)
    return result


class _Points:
    """Each point is an arm that is named by its label. Its runs are stored in the cache."""

    def __init__(
        self, script: Script, span: Range, python: Path, folder: Path, display: Display
    ) -> None:
        self._script, self._span, self._python, self._say = script, span, python, display.say
        self.found: dict[int, Measurement] = {}
        self._installed: dict[str, Installed] = {}
        self._executor = executor_for(self._installed, display)
        # Each other package's version where it was first seen.
        self._held: dict[str, str] = {}
        self._folder = folder

    def _prefix(self, index: int) -> str:
        point = self._span.points[index]
        return hash_value([point.label, point.identity])[:16]

    def load(self, index: int) -> None:
        """A point that was stored is known, and is not installed unless it has to run again."""
        with suppress(DamagedError):
            runs = [*map(read_run, sorted(self._folder.glob(f"{self._prefix(index)}.*.json")))]
            for run in runs:
                key = RunKey(self._script.name, "llvm", run.record.arm, run.record.repeat)
                self._executor.runs[key] = run
            if runs:
                verdict = judge_runs(runs, self._script.metric, {}).arms[runs[0].record.arm]
                self._add(index, runs[0], verdict, measured=False)

    def measure(self, *indices: int) -> None:
        """Run an experiment whose arms are these points. The first is the second's baseline."""
        is_new = {index: index not in self.found for index in indices}
        labels = {at: self._span.points[at].label for at in indices if self._install(at)}
        if not labels:
            return
        arms = {label: self._installed[label] for label in labels.values()}
        pair = {b: Comparison(a, b, compares_behaviour=False) for a, b in pairwise(arms)}
        runs, verdicts = run_experiment(self._script.experiment(arms, pair), self._executor)
        for index, label in labels.items():
            own = [run for run in runs if run.record.arm == label]
            shown = max(own, key=lambda run: run.record.failed)
            self._add(
                index, shown, verdicts.arms[label], is_new[index] or self.found[index].measured
            )
            for run in () if shown.record.failed else own:
                write_run(self._folder / f"{self._prefix(index)}.{run.record.repeat}.json", run)
            if is_new[index] and index == 0 and shown.record.loop:
                self._say(loop_sentence(shown.record.loop))
            if is_new[index]:
                self._say(f"{self._span.points[index].name} {verdicts.arms[label].reason}")

    def _add(self, index: int, run: Run, verdict: ArmVerdict, measured: bool) -> None:
        others = {package.name: package.version for package in run.record.packages}
        log = run.record.log_tail if run.record.failed else ""
        advice = advice_if_inconclusive(self._script, run, verdict)
        self.found[index] = Measurement(verdict, others, measured, log, advice)
        self._held = others | self._held

    def _install(self, index: int) -> bool:
        point, both = self._span.points[index], self._script.arm_specs["with"]
        if point.label in self._installed:
            return True
        own = self.found[index].others if index in self.found else {}
        held = [f"{name}=={version}" for name, version in sorted({**self._held, **own}.items())]
        try:
            packages = packages_of(both.sources, [point.source], self._python, self._say)
            python, pins = environment_holding(
                self._python, packages, both.options, held, self._say
            )
        except LeaklabError as error:
            verdict = ArmVerdict("not-run", "cannot be installed")
            self.found[index] = Measurement(verdict, log=str(error))
            self._say(f"{point.name} {verdict.reason}")
            return False
        modules = prefer_installed(self._script.reproduction.script, python, [packages[-1].name])
        others = self._others(pins)
        self._installed[point.label] = Installed(python, packages, modules, others)
        self._held = {package.name: package.version for package in others} | self._held
        return True

    def _others(self, pins: Sequence[str]) -> tuple[Package, ...]:
        searched = self._span.kind == "release" and canonicalize_name(self._span.name)
        exact = (pin.split("==") for pin in pins if "==" in pin and " @ " not in pin)
        return tuple(Package("pip", name, version) for name, version in exact if name != searched)
