"""Runs made from numbers, to test the verdicts' arithmetic. No report is made of them."""

import numpy as np

from leaklab.counters import COUNTERS
from leaklab.store.runs import Output, Run, RunRecord
from leaklab.store.samples import Sample
from leaklab.verdict.model import ArmRuns

BASE = 50_000_000


def arm(*runs, counter="heap_bytes", status="finished", outputs=None, **others):
    """Each run is the counter's level after set-up and after each step."""
    made = []
    for repeat, levels in enumerate(runs, 1):
        samples = []
        for step, level in enumerate(levels):
            counters = dict.fromkeys(COUNTERS, 0.0) | {counter: BASE + level}
            counters |= {name: values[step] for name, values in others.items()}
            samples.append(Sample(step, "step" if step else "ready", step, counters))
        ending = status if isinstance(status, str) else status[repeat - 1]
        returned = np.atleast_1d(outputs[repeat - 1]) if outputs else []
        record = RunRecord(
            **dict.fromkeys(("leaklab", "case", "started", "log_tail", "reproduction_sha256"), ""),
            **{"target": "llvm", "scale": "quick", "arm": "arm", "repeat": repeat, "attempt": 1},
            **{"duration_s": 0, "own_interpreter": False, "host": None, "packages": ()},
            status=ending,
            reason=ending,
            ready=True,
            steps=len(levels) - 1,
            outputs={step: Output("", (value,)) for step, value in enumerate(returned, 1)},
        )
        made.append(Run(record, samples))
    return ArmRuns("arm", tuple(made))


def steady(rate, steps=24, runs=2, **options):
    return arm(*[[rate * step for step in range(steps + 1)]] * runs, **options)
