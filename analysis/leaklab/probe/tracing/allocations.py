"""Record the live bytes of each stack at each checkpoint, with memray or else tracemalloc."""

import ctypes
import functools
import importlib
import os
import sys
import time
import tracemalloc
from bisect import bisect_left, bisect_right
from itertools import accumulate
from pathlib import Path
from typing import Any, Dict, List, Sequence, Tuple

Frame = Tuple[str, str, int]

MAX_CAPTURE_BYTES = 4 * 2**30
# Naming native frames is slow. Beyond this many stacks, the smallest keep their Python part only.
MAX_NATIVE_STACKS = 30000
TRACEMALLOC_FRAMES = 16
_ROUTED = {
    name: f"PyMem_Raw{name.capitalize()}" for name in ("malloc", "calloc", "realloc", "free")
}


def recorder_for(plan: Dict[str, Any]) -> Any:
    """Return a recorder. memray comes last on the path, so the script keeps its packages."""
    _route_ctypes()
    if plan["memray"] is None:
        return Tracemalloc("")
    sys.path.append(plan["memray"])
    try:
        return Memray(importlib.import_module("memray"), plan)
    except Exception as error:
        return Tracemalloc(f"memray cannot be imported ({type(error).__name__}: {error})")
    finally:
        sys.path.remove(plan["memray"])


def _route_ctypes() -> None:
    """ctypes calls malloc past the link tables that memray hooks. Python's raw allocator does not.

    That is malloc itself, unless Python's debug hooks wrap it.
    """
    if "debug" in os.environ.get("PYTHONMALLOC", "") or getattr(sys.flags, "dev_mode", False):
        return
    if hasattr(sys, "gettotalrefcount"):
        return
    look_up, libc = ctypes.CDLL.__getitem__, ctypes.CDLL(None)

    def address(library: Any, name: str) -> Any:
        return ctypes.cast(look_up(library, name), ctypes.c_void_p).value

    def routed(library: Any, name: str) -> Any:
        function = look_up(library, name)
        if name in _ROUTED and address(library, name) == address(libc, name):
            function = library._FuncPtr(address(ctypes.pythonapi, _ROUTED[name]))
            function.__name__ = name
        return function

    ctypes.CDLL.__getitem__ = routed  # type: ignore[method-assign]


def _cost(size: int, blocks: int, small_object: bool) -> int:
    """What the process loses, with the allocator's rounding and header, as the verdict counts."""
    each = -(-size // max(blocks, 1))
    if small_object and each <= 512:
        return blocks * ((each + 15) // 16 * 16) if size % blocks == 0 else size + 8 * blocks
    return blocks * max(32, (each + 23) // 16 * 16) if size % blocks == 0 else size + 16 * blocks


class Table:
    """Stacks as indices into one list of frames, outermost first."""

    def __init__(self) -> None:
        self.frames: Dict[Frame, int] = {}
        self.stacks: List[Any] = []

    def add(self, python: Sequence[Frame], native: Sequence[Frame], values: List[int]) -> None:
        """Add a stack with its live bytes at each checkpoint."""
        parts = (
            [self.frames.setdefault(frame, len(self.frames)) for frame in part]
            for part in (python, native)
        )
        self.stacks.append([*parts, values])

    def result(self, tool: str, steps: Sequence[int], note: str = "") -> Dict[str, Any]:
        """Return the table as data for JSON."""
        frames = sorted(self.frames, key=self.frames.__getitem__)
        return {"tool": tool, "note": note, "steps": steps, "frames": frames, "stacks": self.stacks}


def _first_after_warm_up(steps: Sequence[int]) -> int:
    """The last checkpoint within the first quarter, as for a verdict."""
    return max(bisect_right(steps, steps[-1] / 4) - 1, 0) if steps else 0


class Memray:
    """memray marks its record of allocations by the clock, so a checkpoint waits for a mark."""

    def __init__(self, memray: Any, plan: Dict[str, Any]) -> None:
        self.memray, self.interval_s = memray, plan["interval_s"]
        self.capture = Path(plan["output"]).with_name("memray.bin")
        self.pauses: List[Tuple[float, float]] = []
        self.tracker = memray.Tracker(
            destination=memray.FileDestination(str(self.capture), compress_on_exit=False),
            native_traces=True,
            trace_python_allocators=True,
            memory_interval_ms=round(self.interval_s * 1000),
        )
        self.start = self.tracker.__enter__

    def stop(self) -> None:
        """Stop recording."""
        self.tracker.__exit__(None, None, None)

    def checkpoint(self) -> None:
        """Pause until memray has marked its record."""
        began_s = time.time()
        time.sleep(3 * self.interval_s)
        self.pauses.append((began_s * 1000, time.time() * 1000))

    def is_full(self) -> bool:
        """Tell whether the record has grown too large."""
        disk = os.statvfs(str(self.capture))
        size = self.capture.stat().st_size
        return size > min(MAX_CAPTURE_BYTES, disk.f_bavail * disk.f_frsize)

    def read(self, steps: Sequence[int]) -> Dict[str, Any]:
        """Return the stacks whose live bytes change after warm-up."""
        reader = self.memray.FileReader(str(self.capture), max_memory_records=2**30)
        times = [mark.time for mark in reader.get_memory_snapshots()]
        # On a busy machine a pause may pass without a mark.
        last_marks = (bisect_left(times, end - 1) - 1 for _, end in self.pauses)
        marked = [
            (step, mark)
            for step, mark, (start, _) in zip(steps, last_marks, self.pauses)
            if mark >= 0 and times[mark] >= start
        ]
        marked = marked[_first_after_warm_up([step for step, _ in marked]) :]
        marks, changing = [mark for _, mark in marked], []
        for record in reader.get_temporal_allocation_records(merge_threads=False):
            values = self._live_bytes(record, marks)
            if len(set(values)) > 1:
                changing.append((record, values))
        changing.sort(key=lambda entry: min(entry[1]) - max(entry[1]))
        table = Table()
        for rank, (record, values) in enumerate(changing):
            native = record.native_stack_trace() if rank < MAX_NATIVE_STACKS else []
            inner = next((i for i, f in enumerate(native) if "PyEval_EvalFrame" in f[0]), None)
            table.add(record.stack_trace()[::-1], native[:inner][::-1], values)
        return table.result("memray", [step for step, _ in marked])

    def _live_bytes(self, record: Any, marks: Sequence[int]) -> List[int]:
        kind = self.memray.AllocatorType(record.allocator).name
        changes = [0] * (len(marks) + 1)
        for life in record.intervals:
            size = life.n_bytes
            if kind != "MMAP":
                size = _cost(size, max(life.n_allocations, 1), kind.startswith("PYMALLOC"))
            changes[bisect_left(marks, life.allocated_before_snapshot)] += size
            if life.deallocated_before_snapshot is not None:
                changes[bisect_left(marks, life.deallocated_before_snapshot)] -= size
        return list(accumulate(changes[:-1]))


class Tracemalloc:
    def __init__(self, note: str) -> None:
        self.note = note
        self.readings: List[Dict[Any, int]] = []
        self.start = functools.partial(tracemalloc.start, TRACEMALLOC_FRAMES)

    def stop(self) -> None:
        """Stop recording."""
        tracemalloc.stop()

    def checkpoint(self) -> None:
        """Read the live bytes of each stack."""
        statistics = tracemalloc.take_snapshot().statistics("traceback")
        self.readings.append({s.traceback: _cost(s.size, s.count, True) for s in statistics})

    def is_full(self) -> bool:
        """Tell whether the record has grown too large."""
        return tracemalloc.get_tracemalloc_memory() > 2**27

    def read(self, steps: Sequence[int]) -> Dict[str, Any]:
        """Return the stacks whose live bytes change after warm-up."""
        first, table = _first_after_warm_up(steps), Table()
        for stack in self.readings[-1] if self.readings else ():
            frames = [("", frame.filename, frame.lineno) for frame in stack]
            values = [reading.get(stack, 0) for reading in self.readings[first:]]
            if len(set(values)) > 1:
                table.add(frames if sys.version_info >= (3, 7) else frames[::-1], [], values)
        return table.result("tracemalloc", steps[first:], self.note)
