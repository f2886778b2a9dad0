"""Make the traced run of a program whose judged run is known."""

import json
import linecache
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from leaklab.environments.tools import tool_folder
from leaklab.errors import LeaklabError
from leaklab.experiment.model import RunLimits
from leaklab.explain.frames import FrameNames
from leaklab.explain.heaptrack import trace_command
from leaklab.explain.ranking import Stack, rank
from leaklab.masking import masked
from leaklab.probe.script.sources import is_document, source_of
from leaklab.runner.counters.shared import SharedLeftovers
from leaklab.runner.leftovers import remove_if_leaked
from leaklab.runner.process.endings import TRACING_MEMORY_BYTES
from leaklab.runner.process.launch import PROBE, Launch, Reproduction
from leaklab.runner.request import RunRequest
from leaklab.runner.setup.scratch import scratch_folder
from leaklab.runner.setup.staging import staged
from leaklab.runner.setup.workspace import SetupError, Workspace
from leaklab.runner.supervisor import supervise
from leaklab.scrub import public, scrub
from leaklab.store.runs import Run
from leaklab.store.traces import STARTED_AT, GrowingHandle, GrowingType, Trace

# memray's marks: close enough for short pauses, and few enough to read back after slow steps.
MIN_INTERVAL_S, MAX_INTERVAL_S = 0.01, 2.0
# Native code that allocates much runs ten times slower or more, but for fewer steps.
TIME_FACTOR = 4
MAX_SOURCE = 160
# Reading the record takes about as long again.
TIME_BUDGET_SHARE = 1 / 4


def make_trace(
    request: RunRequest,
    workspace: AbstractContextManager[Workspace],
    judged: Run,
    say: Callable[[str], None],
) -> Trace:
    """Trace the program of a judged run. If that fails, the trace has no tool and says why."""
    first, last = judged.step_samples[(len(judged.step_samples) - 1) // 2], judged.step_samples[-1]
    step_s = (last.time_s - first.time_s) / max(last.step - first.step, 1)
    time_budget_s = request.experiment.stopping.time_budget_s * TIME_BUDGET_SHARE
    loop = judged.record.loop
    length = {
        "steps": last.step,  # the judged run has shown that so many are safe
        "budget_s": time_budget_s,
        "interval_s": min(max(step_s / 20, MIN_INTERVAL_S), MAX_INTERVAL_S),
        "slow": step_s > time_budget_s / 2,
        "forced": bool(loop and request.steps),
    }
    try:
        with workspace as opened, staged(request, opened) as stage:
            launch = stage.launch
            if loop:
                launch = replace(launch, reproduction=replace(launch.reproduction, loop=loop.line))
            if launch.reproduction.is_probed:
                found, left = _trace_script(launch, length, say)
                for note in remove_if_leaked(left, judged):
                    say(note)
            else:
                found = trace_command(_with_room(launch), last.step, time_budget_s, say)
                found = replace(found, note=public(found.note))
    except SetupError:
        return Trace("none", "its environment or its input could not be made")
    if stage.folders and (kept := stage.folders.kept()):
        say(f"The files that the traced run wrote are in {kept}")
    return masked(scrubbed(found, stage.places) if stage.places else found)


def _with_room(launch: Launch) -> Launch:
    limits = launch.limits
    memory, time = limits.memory + TRACING_MEMORY_BYTES, limits.time * TIME_FACTOR
    return replace(launch, limits=RunLimits(memory, limits.processes, time))


def _trace_script(
    launch: Launch, length: Mapping[str, object], say: Callable[[str], None]
) -> tuple[Trace, SharedLeftovers]:
    reproduction, sampling = launch.reproduction, launch.reproduction.sampling
    try:
        folder = tool_folder("memray", launch.python, lambda: say("installing memray"))
        memray, note = str(folder), ""
    except (LeaklabError, OSError):
        memray, note = None, "memray cannot be installed for this Python"
    with scratch_folder() as scratch:
        ours = (*launch.isolation.scratch, scratch)
        plan = {
            "output": str(scratch / "found.json"),
            "memray": memray,
            **length,
            "unchanged": sampling is not None,
            "loop": reproduction.loop,
            "match": sampling and sampling.match,
            "every": sampling and sampling.every,
        }
        (plan_file := scratch / "plan.json").write_text(json.dumps(plan))
        argv = ("trace", str(plan_file), str(reproduction.script), *reproduction.arguments)
        load = sampling if reproduction.is_served else None
        traced = replace(launch, reproduction=Reproduction(PROBE, argv, load, url=reproduction.url))
        traced = replace(traced, pace=None, isolation=replace(launch.isolation, scratch=ours))
        offline = {**launch.variables, "DEBUGINFOD_URLS": ""}  # symbols are never fetched
        outcome = supervise(_with_room(replace(traced, variables=offline)))
        if outcome.status != "finished" or not (scratch / "found.json").exists():
            reason = public(f"the traced run {outcome.reason or 'ended early'}")
            return Trace("none", reason), outcome.left
        found = json.loads((scratch / "found.json").read_bytes())
    if len(found["steps"]) < 3:
        return Trace("none", "the traced run ended before it had made enough steps"), outcome.left
    linecache.clearcache()
    if is_document(name := str(reproduction.script)):
        linecache.cache[name] = (0, None, source_of(name).splitlines(keepends=True), name)
    return _trace_of(found, public(found["note"]) or note), outcome.left


def _trace_of(found: Mapping[str, Any], note: str) -> Trace:
    raw, namer = found["frames"], FrameNames(found["frames"], found["paths"])
    stacks = []
    for python, native, sizes in found["stacks"]:
        if (frames := namer.stack(python, native)) is not None:
            has_line = any(not frame.native for frame in frames)
            source = linecache.getline(*raw[python[-1]][1:]) if has_line else ""
            stacks.append(Stack(frames, np.array(sizes, float), source.strip()[:MAX_SOURCE]))
    total, sites, flames = rank(found["steps"], stacks)
    named = ((kind, *text.partition(STARTED_AT), rate) for kind, text, rate in found["handles"])
    handles = [
        GrowingHandle(kind, what, _round(rate), at or None) for kind, what, _, at, rate in named
    ]
    handles.sort(key=lambda handle: -handle.per_step)
    types = (GrowingType(k, _round(n), _round(size), (*by,)) for k, n, size, by in found["types"])
    head = (found["tool"], note, found["steps"][0], found["steps"][-1], total)
    return Trace(*head, tuple(sites), tuple(flames), tuple(types), tuple(handles))


def scrubbed(found: Trace, places: Mapping[str, Path]) -> Trace:
    """Return the trace with no path of this machine, for storing and publishing."""
    return replace(
        found,
        sites=tuple(replace(s, source=scrub(s.source, places)) for s in found.sites),
        handles=tuple(replace(h, what=scrub(h.what, places)) for h in found.handles),
    )


def _round(rate: float) -> float:
    return float(f"{rate:.5g}")
