"""Notice a step that takes far longer than the others, and find out where it stands."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from leaklab.probe.script.stacks import STACK_SIGNAL
from leaklab.store.samples import Sample, Stall

# The least wait, as a factor of the longest so far and in seconds, and with no step to go by.
FACTOR, LEAST_S, FIRST_S = 10, 5, 60
# A run that is about to reach its time limit is asked too, and an answer takes this long.
LAST_CALL_S, ANSWER_S = 0.8, 0.2
MOST_FRAMES = 6
_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')
_OURS = f"{Path(__file__).parents[2]}/"


class Stalls:
    def __init__(self, pid: int, limit_s: float, *, is_probed: bool) -> None:
        self._pid, self._limit_s, self._is_probed = pid, limit_s, is_probed
        self._samples = 0
        self._since_s = self._longest_s = 0.0
        self._asked_s: float | None = None
        self._frames: list[str] = []
        self._has_asked = False

    def check(self, step_samples: Sequence[Sample], now_s: float, *, is_working: bool) -> bool:
        """Tell whether the program stalls, and has had time to say where."""
        if len(step_samples) != self._samples or not is_working:
            new = pairwise(step_samples[max(self._samples - 1, 0) :])
            self._longest_s = max([self._longest_s, *(b.time_s - a.time_s for a, b in new)])
            self._samples, self._since_s, self._asked_s = len(step_samples), now_s, None
        waited_s, usual_s = now_s - self._since_s, FACTOR * self._longest_s
        is_long = waited_s > (max(LEAST_S, usual_s) if self._samples > 1 else FIRST_S)
        is_last_call = now_s > self._limit_s - LAST_CALL_S and waited_s > max(usual_s, LAST_CALL_S)
        if self._asked_s is None and (is_long or is_last_call):
            self._asked_s, self._frames = now_s, []
            self._ask()
        return self._asked_s is not None and now_s > self._asked_s + ANSWER_S

    def _ask(self) -> None:
        """Only a process that catches the signal, which would end any other."""
        with suppress(OSError):
            status = Path(f"/proc/{self._pid}/status").read_text(errors="replace")
            caught = re.search(r"SigCgt:\s*(\w+)", status)
            if self._is_probed and caught and int(caught[1], 16) >> (STACK_SIGNAL - 1) & 1:
                self._has_asked = True
                os.kill(self._pid, STACK_SIGNAL)

    def takes(self, line: bytes) -> bool:
        """Take a line if it is a part of the stack, which comes among the probe's messages."""
        if not self._has_asked or line.startswith(b"{"):
            return False
        if line.startswith(b"Awaiting"):  # which says more than the event loop's own frames
            self._frames = []
        frame = _FRAME.fullmatch(line.decode(errors="replace"))
        if frame and not frame[1].startswith(_OURS):
            self._frames.append(f"{frame[3]} ({Path(frame[1]).name}:{frame[2]})")
        return True

    def stall(self, place: str, now_s: float, log: bytes) -> Stall:
        """Describe the present stall."""
        frames = self._frames
        if len(frames) > MOST_FRAMES:  # the script's own are the outermost
            frames = [*frames[: MOST_FRAMES // 2], "…", *frames[-(MOST_FRAMES // 2) :]]
        last_line = log.decode(errors="replace").strip().rpartition("\n")[2]
        output = "".join(filter(str.isprintable, last_line))[:200]
        longest_s = self._longest_s if self._samples > 1 else None
        times = (self._since_s, now_s - self._since_s, longest_s, self._limit_s)
        return Stall(place, *times, tuple(frames), output)
