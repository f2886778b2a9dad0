"""Runs made from numbers, to test the verdicts' arithmetic. No report is made of them."""

import numpy as np
import pandas as pd

from leaklab.counters import COUNTERS
from leaklab.measure.result import Output, RunRecord
from leaklab.verdict.model import ArmRuns

BASE = 50_000_000


def arm(*runs, counter="heap_bytes", status="finished", outputs=None, **others):
    """Each run is the counter's level after set-up and after each step."""
    rows, records = [], []
    for repeat, levels in enumerate(runs, 1):
        for step, level in enumerate(levels):
            row = dict.fromkeys(COUNTERS, 0.0) | {counter: BASE + level}
            row |= {name: values[step] for name, values in others.items()}
            kind = "step" if step else "ready"
            rows.append(row | {"repeat": repeat, "step": step, "kind": kind, "phase": None})
        ending = status if isinstance(status, str) else status[repeat - 1]
        returned = np.atleast_1d(outputs[repeat - 1]) if outputs else []
        digest = {step: Output(exact="", numbers=[value]) for step, value in enumerate(returned, 1)}
        records.append(
            RunRecord.model_construct(
                target="llvm",
                status=ending,
                reason=ending,
                ready=True,
                steps=len(levels) - 1,
                outputs=digest,
            )
        )
    return ArmRuns("arm", tuple(records), pd.DataFrame(rows))


def steady(rate, steps=24, runs=2, **options):
    return arm(*[[rate * step for step in range(steps + 1)]] * runs, **options)
