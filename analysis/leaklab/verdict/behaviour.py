"""Tell whether two arms compute the same thing."""

import hashlib
from collections.abc import Sequence

import numpy as np

from leaklab.store.runs import Output
from leaklab.verdict.model import Agreement, ArmRuns

# Wide enough for float32 sums in another order, and far too narrow for missing weights.
RELATIVE_TOLERANCE = 1e-4
# Near zero, rounding errors are set by the size of the output's other numbers.
TOLERANCE_OF_LARGEST = 1e-5
# Digests of version 1 have this for every object that is no number, text, container or array.
_UNKNOWN_TYPE = hashlib.sha256(b"object").hexdigest()[:16]

Outputs = dict[int, Output]


def compare_outputs(before: ArmRuns, after: ArmRuns) -> tuple[Agreement, int]:
    """Return how the arms' outputs agree, and the first step at which they differ.

    A difference proves something only if before's own runs agree throughout: random outputs
    also agree now and then.
    """
    first = before.records[0].outputs
    olds = [record.outputs for record in before.records]
    news = [record.outputs for record in after.records]
    reached = min(before.steps, after.steps)
    steps = sorted({step for outputs in (*olds, *news) for step in outputs if step <= reached})
    if len({output.version for outputs in (*olds, *news) for output in outputs.values()}) > 1:
        return "not-compared", 0

    def agree(step: int, runs: Sequence[Outputs]) -> bool:
        return all(_same(first.get(step), outputs.get(step)) for outputs in runs)

    stable = [step for step in steps if agree(step, olds)]
    differing = [step for step in stable if not agree(step, news)]
    if differing:
        return ("different" if stable == steps and len(olds) > 1 else "unsure"), differing[0]
    if stable != steps:
        return "unstable", 0
    return ("not-compared" if left_out(before, after) else "same" if steps else "none"), 0


def left_out(before: ArmRuns, after: ArmRuns) -> str:
    """Say what the digests of the outputs do not cover, if anything."""
    outputs = [one for r in (*before.records, *after.records) for one in r.outputs.values()]
    if len({output.version for output in outputs}) > 1:
        return "everything, as the runs were made by different releases of leaklab"
    if any(map(is_of_an_unknown_type, outputs)):
        return "objects of an unknown type"
    return next(filter(None, (output.left_out for output in outputs)), "")


def is_of_an_unknown_type(output: Output) -> bool:
    """Tell whether a digest of version 1 has recorded nothing of its object."""
    return output.exact == _UNKNOWN_TYPE


def _same(one: Output | None, other: Output | None) -> bool:
    if one == other or one is None or other is None:
        return one == other
    if one.exact != other.exact or len(one.numbers) != len(other.numbers):
        return False
    near_zero = TOLERANCE_OF_LARGEST * max(map(abs, one.numbers), default=0)
    return bool(np.allclose(other.numbers, one.numbers, RELATIVE_TOLERANCE, near_zero))
