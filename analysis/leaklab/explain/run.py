"""Make the traced run of a program whose judged run is known."""

import dataclasses
import json
import linecache
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from leaklab.environments.tools import memray_for
from leaklab.errors import LeaklabError
from leaklab.explain.frames import FrameNames
from leaklab.explain.heaptrack import trace_command
from leaklab.explain.ranking import Stack, rank
from leaklab.measure.counters.shared import SharedLeftovers
from leaklab.measure.inside.script.sources import is_document, source_of
from leaklab.measure.launch import scratch_folder
from leaklab.measure.process.limits import TRACING_MEMORY_BYTES, RunLimits
from leaklab.measure.process.program import Program, Reproduction
from leaklab.measure.process.supervisor import supervise
from leaklab.results.samples import Sample
from leaklab.results.traces import STARTED_AT, GrowingHandle, GrowingType, Trace
from leaklab.scrub import public, scrub

TRACER = Path(__file__).with_name("inside") / "tracer.py"
# memray's marks: close enough for short pauses, and few enough to read back after slow steps.
MIN_INTERVAL_S, MAX_INTERVAL_S = 0.01, 2.0
# Native code that allocates much runs ten times slower or more, but for fewer steps.
TIME_FACTOR = 4
MAX_SOURCE = 160
# Reading the record takes about as long again.
BUDGET_SHARE = 1 / 4
NOTHING_LEFT = SharedLeftovers()


@dataclass(frozen=True)
class TraceLength:
    """How far to trace."""

    steps: int
    """At most these, which the judged run has shown to be safe."""
    step_s: float
    budget_s: float
    is_forced: bool = False
    """The script's loop is run past its end whatever its passes do."""


def length_of(levels: Sequence[Sample], budget_s: float) -> TraceLength:
    """From the judged run's samples and its budget."""
    first, last = levels[(len(levels) - 1) // 2], levels[-1]
    step_s = (last.time_s - first.time_s) / max(last.step - first.step, 1)
    return TraceLength(last.step, step_s, budget_s * BUDGET_SHARE)


def trace(
    program: Program, length: TraceLength, say: Callable[[str], None]
) -> tuple[Trace, SharedLeftovers]:
    """A run that fails gives a trace with no tool, which says why."""
    reproduction, sampling = program.reproduction, program.reproduction.sampling
    if sampling and sampling.protocol:
        return Trace(
            "none", "a program that speaks the line protocol cannot be traced"
        ), NOTHING_LEFT
    if not reproduction.is_probed:
        found = trace_command(_with_room(program), length.steps, length.budget_s, say)
        return dataclasses.replace(found, note=public(found.note)), NOTHING_LEFT
    return _trace_script(program, length, say)


def _with_room(program: Program) -> Program:
    limits = program.limits
    memory, time = limits.memory + TRACING_MEMORY_BYTES, limits.time * TIME_FACTOR
    return dataclasses.replace(program, limits=RunLimits(memory, limits.processes, time))


def _trace_script(
    program: Program, length: TraceLength, say: Callable[[str], None]
) -> tuple[Trace, SharedLeftovers]:
    reproduction, sampling = program.reproduction, program.reproduction.sampling
    try:
        memray, note = str(memray_for(program.python, say)), ""
    except (LeaklabError, OSError):
        memray, note = None, "memray cannot be installed for this Python"
    with scratch_folder() as scratch:
        ours = (*program.isolation.scratch, scratch)
        plan = {
            "output": str(scratch / "found.json"),
            "memray": memray,
            "steps": length.steps,
            "budget_s": length.budget_s,
            "interval_s": min(max(length.step_s / 20, MIN_INTERVAL_S), MAX_INTERVAL_S),
            "slow": length.step_s > length.budget_s / 2,
            "unchanged": sampling is not None,
            "loop": reproduction.loop,
            "forced": length.is_forced,
            "match": sampling and sampling.match,
            "every": sampling and sampling.every,
        }
        (scratch / "plan.json").write_text(json.dumps(plan))
        words = (str(scratch / "plan.json"), str(reproduction.script), *reproduction.arguments)
        outcome = supervise(
            dataclasses.replace(
                _with_room(program),
                reproduction=Reproduction(
                    TRACER,
                    words,
                    sampling if reproduction.is_served else None,
                    url=reproduction.url,
                ),
                # Symbols are never fetched.
                variables={**program.variables, "DEBUGINFOD_URLS": ""},
                pace=None,
                isolation=dataclasses.replace(program.isolation, scratch=ours),
            )
        )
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
    for python, native, levels in found["stacks"]:
        if (frames := namer.stack(python, native)) is not None:
            has_line = any(not frame.native for frame in frames)
            source = linecache.getline(*raw[python[-1]][1:]) if has_line else ""
            stacks.append(Stack(frames, np.array(levels, float), source.strip()[:MAX_SOURCE]))
    total, sites, flames = rank(found["steps"], stacks)
    named = ((kind, *text.partition(STARTED_AT), rate) for kind, text, rate in found["handles"])
    handles = [
        GrowingHandle(kind, what, _round(rate), at or None) for kind, what, _, at, rate in named
    ]
    return Trace(
        found["tool"],
        note,
        found["steps"][0],
        found["steps"][-1],
        total,
        tuple(sites),
        tuple(flames),
        tuple(
            GrowingType(name, _round(count), _round(size), tuple(chain))
            for name, count, size, chain in found["types"]
        ),
        tuple(sorted(handles, key=lambda handle: -handle.per_step)),
    )


def scrubbed(found: Trace, places: Mapping[str, Path]) -> Trace:
    """For storing and publishing. Its frames name no folder of the machine anyway."""
    return dataclasses.replace(
        found,
        sites=tuple(dataclasses.replace(s, source=scrub(s.source, places)) for s in found.sites),
        handles=tuple(dataclasses.replace(h, what=scrub(h.what, places)) for h in found.handles),
    )


def _round(rate: float) -> float:
    return float(f"{rate:.5g}")
