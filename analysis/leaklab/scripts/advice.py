"""Say what to do about a run that failed, or a verdict that is inconclusive."""

import math

from leaklab.runner.counters.host import usable_memory_bytes
from leaklab.scripts.script import Script
from leaklab.store.runs import Run, RunRecord
from leaklab.verdict.growth.proof import steps_to_settle
from leaklab.verdict.model import ArmVerdict

# So many steps are nearly always enough for a verdict.
ENOUGH_STEPS = 24
_AFTER_A_FAILURE = {
    "memory-limit": "If it needs that much, raise --memory.",
    "gpu-out-of-memory": "Give it less to do in a step, or a GPU with more room.",
    "timeout": "If it needs that long, raise --timeout.",
}


def advice_after_failure(record: RunRecord) -> str:
    """Name the flag that helps with a failure, if one does."""
    if "ModuleNotFoundError" in record.reason:
        return "Name what it imports with --with, or its Python with --python."
    return _AFTER_A_FAILURE.get(record.status, "")


def advice_if_inconclusive(script: Script, run: Run, verdict: ArmVerdict) -> str:
    """Say what may decide the verdict, going by what ended the run."""
    record, sampling = run.record, script.reproduction.sampling
    if verdict.cannot_read_gpu:
        return "If it does no work on a GPU, hide them with --env CUDA_VISIBLE_DEVICES="
    if record.failed:
        return advice_after_failure(record)
    if record.shared_effect and not verdict.families and record.steps > ENOUGH_STEPS:
        return "Have the script keep its files in the working folder."
    if record.near_limit:
        return _advice_near_limit(run)
    if (loop := record.loop) and loop.ended:
        if loop.can_go_on:
            return "Its loop ends too soon. If it can bear more passes, --steps N runs that many."
        return "Its loop ends too soon. Give it more to do, or name another with --loop LINE."
    if sampling and sampling.match and not record.ready:
        return f"No line of its output matched {sampling.match!r}. Check the pattern."
    if verdict.grows and verdict.memory.grows:
        return _advice_on_held_growth(script, run, verdict)
    return _advice_on_length(script, run)


def _advice_on_held_growth(script: Script, run: Run, verdict: ArmVerdict) -> str:
    steps = steps_to_settle(verdict)
    if script.options.steps:
        return f"A run of --steps {steps} would settle it."
    stepping_s = run.step_samples[-1].time_s - run.step_samples[0].time_s
    budget_s = math.ceil(1.1 * stepping_s * steps / verdict.steps)
    holder = verdict.observed.holder
    sooner = ", or one that outlasts its entries" if holder and holder.trimming == "expires" else ""
    return f"A --budget of {budget_s} would settle it{sooner}."


def _advice_on_length(script: Script, run: Run) -> str:
    record, sampling = run.record, script.reproduction.sampling
    steps, time_budget_s = script.options.steps, script.options.budget
    if steps and record.steps >= steps:
        return "More --steps may decide it."
    stepping_s = run.step_samples[-1].time_s - run.step_samples[0].time_s if run.step_samples else 0
    if sampling and not script.reproduction.is_served and (steps or stepping_s < time_budget_s):
        if sampling.every:
            return "It ends too soon. More to do, or a shorter --every, may decide it."
        return "It ends too soon. Give it more to do" + (
            ", and have it flush each line." if sampling.match else "."
        )
    return f"A --budget of {math.ceil(2 * max(stepping_s, time_budget_s))} or more may decide it."


def _advice_near_limit(run: Run) -> str:
    limit = run.record.near_limit
    assert limit
    if limit.name == "memory":
        earlier, last = (sample.counters["tree_memory_bytes"] for sample in run.step_samples[-2:])
        wanted = max(2 * limit.size, last + ENOUGH_STEPS * (last - earlier))
        if wanted > usable_memory_bytes():
            return "Give it less to keep in a step: the machine has no room for enough of them."
        return f"Give it less to keep in a step, or more room: --memory {-(-wanted // 2**20)}MiB."
    if limit.name == "descriptors":
        return "Give it less to open in a step, or raise that limit with `ulimit -n`."
    return "Give it less to do in a step."
