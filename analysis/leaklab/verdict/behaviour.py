"""Do two arms compute the same thing?"""

import numpy as np

from leaklab.measure.result import Output
from leaklab.verdict.model import Agreement, ArmRuns

# Wide enough for float32 sums in another order, and far too narrow for missing weights.
RELATIVE_TOLERANCE = 1e-4
# Near zero, rounding errors are set by the size of the output's other numbers.
TOLERANCE_OF_LARGEST = 1e-5


def compare_outputs(before: ArmRuns, after: ArmRuns) -> tuple[Agreement, int]:
    """How they agree, and the first step at which they differ.

    A difference proves something only if before's own runs agree throughout: random outputs
    also agree now and then.
    """
    records = (*before.records, *after.records)
    reached = min(before.steps, after.steps)
    steps = sorted({step for record in records for step in record.outputs if step <= reached})

    def agree(step: int, arm: ArmRuns) -> bool:
        first = before.records[0].outputs.get(step)
        return all(_same(first, record.outputs.get(step)) for record in arm.records)

    stable = [step for step in steps if agree(step, before)]
    differing = [step for step in stable if not agree(step, after)]
    if differing:
        proven = stable == steps and len(before.records) > 1
        return ("different" if proven else "unsure"), differing[0]
    if stable != steps:
        return "unstable", 0
    return ("same" if steps else "none"), 0


def _same(one: Output | None, other: Output | None) -> bool:
    if one is None or other is None:
        return one is other
    if one.exact != other.exact or len(one.numbers) != len(other.numbers):
        return False
    near_zero = TOLERANCE_OF_LARGEST * max(map(abs, one.numbers), default=0)
    return bool(np.allclose(other.numbers, one.numbers, RELATIVE_TOLERANCE, near_zero))
