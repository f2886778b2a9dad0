"""Run each leaking before arm of the archive as `check` would, with no steps and no baseline."""

import argparse
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

from leaklab.experiment.model import StoppingPolicy
from leaklab.runner.cases import CaseRun
from leaklab.runner.driver import run_experiment
from leaklab.runner.executor import LocalExecutor
from leaklab.verdict.growth.wording import has_garbage
from leaklab.workflow.planning.plan import make_plan
from leaklab.workflow.settings import Settings

ROOT = Path(__file__).resolve().parents[1]


def before_arms(cases: tuple[str, ...]) -> Iterator[CaseRun]:
    """Yield the before arm of each growth case's first comparison, if that expects a leak."""
    with chdir(ROOT):
        for planned in make_plan(Settings(cases=cases, targets=("llvm",))).runs:
            run, case = planned.spec, planned.spec.source.folder.case
            first = case.first_comparison
            leaks = case.question == "growth" and first.expected != "not-reproduced"
            if leaks and (run.arm, run.request.repeat) == (first.before, 1):
                yield run


def check(run: CaseRun) -> str:
    arm = replace(run.request.arm, steps=None, repeats=1)
    alone = replace(run.source.experiment, arms=(arm,), comparisons={}, stopping=StoppingPolicy())
    (made,), verdicts = run_experiment(alone, LocalExecutor(run.source.workspace_of))
    verdict = verdicts.arms[arm.name]
    print(f"{alone.name}, {made.record.duration_s} s: {verdict.reason}", flush=True)
    if verdict.verdict == "no-leak" and has_garbage(verdict):
        return "no-leak, with its garbage named"
    proof = verdict.families[0].proof if verdict.families else None
    return f"{verdict.verdict}{f' by {proof}' if proof else ''}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["all"])
    runs = [*before_arms(tuple(parser.parse_args().cases))]
    with chdir(ROOT), ThreadPoolExecutor(2) as pool:
        for outcome, count in sorted(Counter(pool.map(check, runs)).items()):
            print(f"| {outcome} | {count} of {len(runs)} |")


if __name__ == "__main__":
    main()
