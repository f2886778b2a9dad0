"""Say how much of a verdict's leak a trace accounts for, and what the trace cannot see."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from leaklab.counters import COUNTED, LIVE_GPU_MEMORY
from leaklab.explain.ranking import LEAST_SHARE
from leaklab.store.traces import AllocationSite, GrowingHandle, GrowingType, Trace
from leaklab.units import StepWording, share
from leaklab.verdict.growth.wording import lost_or_held
from leaklab.verdict.model import ArmVerdict

# Outside these shares of the measured rate, the stacks are not to be taken for the leak.
LITTLE_SHARE, EXCESS_SHARE = 0.5, 2.0
SAME_SIZE_SHARE, LARGE_SITE_SHARE = 0.1, 0.25
TEXT_SITES, TEXT_TYPES, TEXT_CALLERS, TEXT_NATIVE = 5, 3, 3, 4
_CHILDREN = "child processes are not traced"
_UNTRACED = {
    "child_memory_bytes": _CHILDREN,
    "child_mapped_bytes": _CHILDREN,
    "other_resident_bytes": "an allocator that hands out parts of its own reserve is not traced",
    "other_mapped_bytes": "threads' stacks, and mappings that bypass the C library, are not traced",
}
_TRACEMALLOC = (
    "tracemalloc sees only Python's own allocations: no malloc or mmap of native code, and no "
    "native frames."
)


@dataclass(frozen=True)
class Explanation:
    trace: Trace
    verdict: ArmVerdict
    wording: StepWording

    @property
    def share(self) -> float | None:
        """Return the traced share of the leak of host memory, without reserved stacks."""
        if self.trace.tool == "none" or not self.verdict.families:
            return None
        memory, stacks = self.verdict.memory, self.verdict.observed.stacks
        if not memory.grows:
            return None
        measured = stacks.resident if stacks else memory.rate.value
        return self.trace.bytes_per_step / measured if measured else None

    @property
    def sites(self) -> list[AllocationSite]:
        """Return the notable sites. Where only handles leak, what grew is noise."""
        if self.verdict.families and self.verdict.memory.verdict == "no-leak":
            return []
        least = LEAST_SHARE * self.trace.bytes_per_step
        return [s for at, s in enumerate(self.trace.sites) if s.bytes_per_step >= least or not at]

    @property
    def types(self) -> list[GrowingType]:
        types = self.trace.types
        return [
            kind for kind in types if kind.bytes_per_step >= LEAST_SHARE * types[0].bytes_per_step
        ]

    @property
    def handles(self) -> list[GrowingHandle]:
        doubted = {trend.counter for trend in self.verdict.counters if trend.verdict != "no-leak"}
        if self.verdict.families and self.verdict.memory.verdict != "no-leak":
            doubted.add("tasks")  # which no sample counts
        return [handle for handle in self.trace.handles if handle.resource in doubted]

    @property
    def summary(self) -> str:
        trace = self.trace
        if trace.tool == "none":
            return f"Not traced: {trace.note}."
        return " ".join(self._sentences())

    def _sentences(self) -> Iterator[str]:
        trace, part = self.trace, self.share
        span = self.wording.span(trace.last_step - trace.first_step)
        if part is not None:
            yield (
                f"Over {span} after warm-up, {trace.tool} accounts for "
                f"{self.wording.rate(trace.bytes_per_step)}: {share(part)} of the measured rate"
                + (" of resident memory." if self.verdict.observed.stacks else ".")
            )
            yield from self._doubts(part)
            yield lost_or_held(self.verdict, self.wording)
        elif self.sites:
            yield f"No leak of memory is shown, but these grew over {span} under {trace.tool}."
        elif not self.handles:
            yield f"Nothing that {trace.tool} sees grew steadily over {span}."
        if any(t.counter in LIVE_GPU_MEMORY and t.verdict == "leak" for t in self.verdict.families):
            yield "GPU memory is not traced, but the objects that own it may be."
        if trace.tool == "heaptrack" and (part or 0) < LITTLE_SHARE:
            yield "heaptrack sees only malloc, and only in the command's first process."
        if trace.tool == "tracemalloc":
            yield f"{trace.note}. {_TRACEMALLOC}"

    def _doubts(self, part: float) -> Iterator[str]:
        if self.verdict.observed.stacks and part > 1:
            yield "It also counts what a thread allocates and never touches."
        elif part < LITTLE_SHARE:
            why = _UNTRACED.get(self.verdict.memory.counter)
            yield "That is little, so most of the leak lies elsewhere" + (
                f": {why}." if why else ", or begins after the traced run's end."
            )
        elif part > EXCESS_SHARE:
            yield (
                "That is too much: the traced run is shorter and slower, so a cache may still "
                "be filling, or the leak may go by the clock."
            )
        if self.wording.tick_s:
            yield "Tracing slows the script, which lowers a rate by the clock."

    def part_of(self, site: AllocationSite) -> str:
        """Return a site's share of the traced rate or, if that is little, of the measured."""
        traced = self.share if self.share is not None and self.share < LITTLE_SHARE else 1
        return share(traced * site.bytes_per_step / self.trace.bytes_per_step)

    def task_of(self, site: AllocationSite) -> GrowingHandle | None:
        """Find the leaked tasks that hold objects of a large site's size."""
        if site.bytes_per_step < LARGE_SITE_SHARE * self.trace.bytes_per_step:
            return None
        for kind in self.types:
            if abs(kind.bytes_per_step / site.bytes_per_step - 1) < SAME_SIZE_SHARE:
                tasks = (handle for handle in self.handles if handle.resource == "tasks")
                return next((task for task in tasks if f"Task {task}" in kind.held_by), None)
        return None

    def type_rate(self, kind: GrowingType) -> str:
        """Describe how fast the objects of a type grow."""
        size = self.wording.rate(kind.bytes_per_step)
        if not kind.count_per_step:
            return f"{size}, as the same objects grow"
        return f"{self.wording.rate(kind.count_per_step, 'count')}, {size}"

    def handle_rate(self, handle: GrowingHandle) -> str:
        """Describe how fast a kind of handle grows."""
        return self.wording.count_rate(handle.per_step, COUNTED[handle.resource])

    def lines(self) -> list[str]:
        """Return the explanation as the terminal shows it."""
        lines = [f"{self.handle_rate(h)}: {h}" for h in self.handles[:TEXT_SITES]]
        if self.summary:
            lines += ["", self.summary] if lines else [self.summary]
        for rank, site in enumerate(self.sites[:TEXT_SITES], 1):
            rate = self.wording.rate(site.bytes_per_step)
            lines += ["", f"{rank}. {rate} ({self.part_of(site)}) in {where(site)}"]
            lines += [f"       {site.source}"] if site.source else []
            if task := self.task_of(site):
                lines.append(f"   as much is held by {self.handle_rate(task)}: {task}")
            if native := [frame for frame in site.frames if frame.native][-TEXT_NATIVE:]:
                lines.append(f"   native: {' > '.join(map(str, native))}")
            callers = [frame for frame in site.frames if not frame.native][-TEXT_CALLERS - 1 : -1]
            lines += [f"   from {frame}" for frame in reversed(callers)]
        if self.types:
            lines += ["", "Python objects that grow:"]
        for kind in self.types[:TEXT_TYPES]:
            lines.append(f"   {kind.name}: {self.type_rate(kind)}")
            lines += [f"       held by {' > '.join(kind.held_by)}"] if kind.held_by else []
        return lines

    def as_json(self) -> dict[str, Any]:
        """Return the public JSON. Keys may be added to it, and none may change."""
        trace = self.trace
        return {
            "tool": None if trace.tool == "none" else trace.tool,
            "summary": self.summary,
            "bytes_per_step": trace.bytes_per_step,
            "share_explained": None if self.share is None else round(self.share, 4),
            "stacks": [dataclasses.asdict(site) for site in self.sites],
            "types": [dataclasses.asdict(kind) for kind in self.types],
            "handles": [dataclasses.asdict(handle) for handle in self.handles],
        }


def where(site: AllocationSite) -> str:
    """Name a site by its line of Python, or else by its native function."""
    return str(site.line or site.native or "code with no symbols")
