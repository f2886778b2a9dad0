"""The list of programs, and the sizes and noise that a seed gives each."""

import ctypes
import math
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

Step = Callable[[], object]
GROUPS = {
    "curves": "written with the method: every shape of curve",
    "inside": "written with the method: what a curve cannot tell",
    "mixed": "written with the method: a leak beside something harmless, and hand-made caches",
    "unknown": "written with the method: bounded, but at 10 ms a step perhaps not yet shown to be",
    "exam": "put together from parts that a seed draws",
    "published": "written by others",
}

# C++'s new and delete call malloc as a native library does. A direct call through ctypes would
# slip past memray, which hooks the libraries' link tables.
_native = ctypes.CDLL("libstdc++.so.6")
malloc, free = _native["_Znwm"], _native["_ZdlPv"]
malloc.argtypes, malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
free.argtypes, free.restype = [ctypes.c_void_p], None


class Draw:
    def __init__(self, name: str, seed: int) -> None:
        self.random = random.Random(f"{name} {seed}")
        self.small = self.between(32, 480) // 16 * 16
        self.medium = self.between(2**10, 2**15)
        self.large = self.between(2**18, 2**22) // 4096 * 4096
        self.few = self.between(3, 16)
        self.many = self.between(100, 5000)
        self.noise = self.random.choice(["none", "none", "garbage", "buffers", "work", "thread"])
        self.step_s = random.Random(f"pace {name} {seed}").choice([0, 0.001, 0.01, 0.01, 0.1])

    def between(self, low: int, high: int) -> int:
        return round(math.exp(self.random.uniform(math.log(low), math.log(high))))


@dataclass(frozen=True)
class Program:
    make: Callable[[Draw], Step]
    leaks: bool
    rate: Callable[[Draw], float] | None = None
    """What a steady leak costs the process at each step: bytes, or a count of handles."""
    group: str = "curves"


PROGRAMS: dict[str, Program] = {}
Maker = Callable[[Draw], Step]


def leak(
    rate: Callable[[Draw], float] | None = None, group: str = "curves"
) -> Callable[[Maker], Maker]:
    return lambda make: _register(Program(make, True, rate, group))


def no_leak(group: str = "curves") -> Callable[[Maker], Maker]:
    return lambda make: _register(Program(make, False, None, group))


def _register(program: Program) -> Maker:
    PROGRAMS[program.make.__name__] = program
    return program.make


def names_in(group: str) -> list[str]:
    return [name for name, program in PROGRAMS.items() if program.group == group]


def chunk(size: int) -> int:
    """What glibc takes from its heap for a request of this size."""
    return max(32, (size + 8 + 15) // 16 * 16)


def churn_in_a_thread(draw: Draw, slots: int, size: int) -> None:
    def churn() -> None:
        held = [b""] * slots
        while True:
            held[source.randrange(slots)] = bytes(source.randrange(size))
            time.sleep(0.002)

    source = random.Random(draw.random.random())
    threading.Thread(target=churn, daemon=True).start()


def build(name: str, seed: int, step_s: float | None = None) -> Step:
    """The program's step, with noise that leaks nothing. A wait makes it last `step_s`.

    With no `step_s`, a program of the exam draws its own, and any other runs at full speed.
    """
    draw = Draw(name, seed)
    step = PROGRAMS[name].make(draw)
    held = [b""] * 8
    if PROGRAMS[name].group == "published":
        draw.noise = "none"
    if step_s is None:
        step_s = draw.step_s * (PROGRAMS[name].group == "exam")
    if draw.noise == "thread":
        churn_in_a_thread(draw, 8, 2**14)

    def noisy() -> None:
        due_s = time.monotonic() + step_s
        step()
        if draw.noise == "garbage":
            cycle: list[object] = [bytes(draw.random.randrange(2000))]
            cycle.append(cycle)
        elif draw.noise == "buffers":
            held[draw.random.randrange(len(held))] = bytes(draw.random.randrange(2**14))
        elif draw.noise == "work":
            sorted(draw.random.random() for _ in range(1000))
        if step_s:
            time.sleep(max(due_s - time.monotonic(), 0))

    return noisy
