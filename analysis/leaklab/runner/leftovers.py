"""Deal with what a run has left in shared memory, and tell the user."""

import os

from leaklab.runner.counters.shared import SharedLeftovers
from leaklab.store.runs import Run
from leaklab.units import StepWording, counted
from leaklab.verdict.growth.question import judge_growth
from leaklab.verdict.model import ArmRuns


def remove_if_leaked(left: SharedLeftovers, run: Run) -> tuple[str, ...]:
    """Remove the objects and segments if the run leaks them. Return sentences on what was done."""
    verdict = judge_growth(ArmRuns(run.record.arm, (run,)), StepWording())
    if not any(t.counter == "shared_bytes" and t.verdict == "leak" for t in verdict.counters):
        return ()
    left.remove_objects_and_segments()
    counts = {"shared memory object": len(left.objects), "System V segment": len(left.segments)}
    removed = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    notes = [f"Removed the {removed} that it leaked."] if removed else []
    if files := [path for path in left.files if path.exists()]:
        place = os.path.commonpath([path.parent for path in files])
        notes.append(f"It left {counted(len(files), 'file')} in {place}, which take up memory.")
    return tuple(notes)
