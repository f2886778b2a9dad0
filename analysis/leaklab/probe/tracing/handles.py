"""Describe the process's descriptors, threads, tasks, children and mapped files."""

import gc
import os
import re
import sys
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Sequence

# Files with random names are one kind, and beyond this many they are told by their folder.
MOST_NAMES = 8
Started = Callable[[object], str]


def count(started: Started) -> Dict[str, Dict[str, int]]:
    """Count the handles of each kind by their descriptions."""
    kinds = {
        "descriptors": _descriptors,
        "threads": lambda: _threads(started),
        "tasks": lambda: iter(tasks(started).values()),
        "children": _children,
        "file_mappings": _mappings,
    }
    return {kind: Counter(names()) for kind, names in kinds.items()}


def growing(counts: Sequence[Dict[str, Dict[str, int]]], steps: Sequence[int]) -> List[Any]:
    """List the handles whose number grew over these counts, with their rates."""
    found = []
    for kind in counts[-1]:
        series = [reading[kind] for reading in counts]
        if len(series[-1]) - len(series[0]) > MOST_NAMES or len(series[0]) > 4 * MOST_NAMES:
            series = [_by_folder(reading) for reading in series]
        for what in series[-1]:
            first, middle, last = (reading.get(what, 0) for reading in series)
            if first <= middle <= last and first < last:
                name = what.replace(os.environ.get("TMPDIR") or "$TMPDIR", "$TMPDIR")
                found.append([kind, name, (last - first) / (steps[-1] - steps[0])])
    return found


def _by_folder(names: Dict[str, int]) -> Dict[str, int]:
    merged: Dict[str, int] = Counter()
    for name, number in names.items():
        alone = number == 1 and name.startswith("file /")
        merged[f"files in {Path(name[5:]).parent}" if alone else name] += number
    return merged


def _descriptors() -> Iterator[str]:
    for link in list(Path("/proc/self/fd").iterdir()):
        with suppress(OSError):
            target = os.readlink(str(link))
            if target.startswith("socket:"):
                with suppress(OSError):
                    protocol = os.getxattr(str(link), "system.sockprotoname")
                    target = protocol.rstrip(b"\0").decode() + " socket"
            yield f"file {target}" if target[0] == "/" else re.sub(r":\[\d+\]", "", target)


def tasks(started: Started) -> Dict[int, str]:
    """Describe the unfinished tasks of all event loops, by id."""
    kind: Any = getattr(sys.modules.get("asyncio"), "Task", ())
    found = (thing for thing in gc.get_objects() if issubclass(type(thing), kind))
    return {
        id(task): f"{getattr(task._coro, '__qualname__', 'a coroutine')}(){started(task)}"
        for task in found
        if not task.done()
    }


def _threads(started: Started) -> Iterator[str]:
    threads = threading.enumerate()
    for thread in threads:
        target = getattr(thread, "_target", None) or type(thread).run
        name = re.sub(r"\d+", "N", thread.name.partition(" (")[0])
        running = getattr(target, "__qualname__", type(target).__name__)
        yield f"{name}, running {running}{started(thread)}"
    known = {str(getattr(thread, "native_id", "")) for thread in threads}
    for task in Path("/proc/self/task").iterdir():
        if task.name not in known and known != {""}:
            with suppress(OSError):
                yield "native thread " + re.sub(r"\d+", "N", _name(task))


def _children() -> Iterator[str]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, parent = (process / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            if int(parent) == os.getpid():
                yield _name(process) + (", ended and never waited for" if state == b"Z" else "")


def _mappings() -> Iterator[str]:
    maps = Path("/proc/self/maps").read_text(errors="replace")
    return (f"file {name}" for name in re.findall(r" (/(?!dev/zero|memfd:).*)", maps))


def _name(task: Path) -> str:
    return (task / "comm").read_text(errors="replace").strip()
