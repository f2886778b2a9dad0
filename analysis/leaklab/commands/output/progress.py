"""A run as it goes, on standard error: a curve in a terminal, and plain lines elsewhere."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from leaklab.masking import mask
from leaklab.results.samples import Progress, Sample, Stall
from leaklab.scripts.runs import Display
from leaklab.units import StepWords, amount, sparkline

if TYPE_CHECKING:
    from rich.text import Text

REDRAW_S, LINE_S, STALLED_LINE_S = 0.2, 5, 60
# Less than this is drawn flat, so that an interpreter settling in does not look like a leak.
LEAST_HEIGHT_BYTES = 2**16
MAX_WIDTH = 72


class PlainDisplay(Display):
    def __init__(self) -> None:
        self._told: set[tuple[str, float]] = set()

    def _tell_of(self, label: str, stall: Stall) -> bool:
        """Once for each."""
        if is_new := (label, stall.since_s) not in self._told:
            self._told.add((label, stall.since_s))
            self.say(f"{label}: {stall.told('--timeout')}")
        return is_new

    def say(self, line: str) -> None:
        # In one piece, for threads.
        print(f"{mask(line)}\n", end="", file=sys.stderr, flush=True)

    @contextmanager
    def watch(self, label: str, words: StepWords) -> Iterator[Progress]:
        self.say(f"{label}: measuring")
        next_s: float = LINE_S

        def progress(levels: Sequence[Sample], elapsed_s: float, stall: Stall | None) -> None:
            nonlocal next_s
            if stall and self._tell_of(label, stall):
                next_s = elapsed_s + STALLED_LINE_S
            if elapsed_s >= next_s:
                next_s += max(LINE_S, next_s if stall else next_s // 4)
                self.say(_status(label, words, levels, elapsed_s, stall))

        yield progress


class LiveDisplay(PlainDisplay):
    """Runs that go side by side are drawn one above the other."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        super().__init__()
        self._console = Console(stderr=True)
        self._new_live = partial(Live, console=self._console, auto_refresh=False)
        self._live = self._new_live()
        self._shown: dict[str, Text] = {}
        self._watching: set[str] = set()
        self._lock = threading.Lock()

    @contextmanager
    def watch(self, label: str, words: StepWords) -> Iterator[Progress]:
        latest: tuple[Sequence[Sample], float, Stall | None] = ((), 0, None)
        next_s = 0.0

        def progress(levels: Sequence[Sample], elapsed_s: float, stall: Stall | None) -> None:
            nonlocal latest, next_s
            latest = levels, elapsed_s, stall
            if stall:
                self._tell_of(label, stall)
            if elapsed_s >= next_s:
                next_s = elapsed_s + REDRAW_S
                self._draw(label, words, *latest)

        with self._lock:
            self._watching.add(label)
            self._live.start()
        try:
            yield progress
            self._draw(label, words, *latest)
        finally:
            with self._lock:
                self._watching.remove(label)
                if not self._watching:
                    self._live.stop()
                    self._live, self._shown = self._new_live(), {}

    def _draw(
        self,
        label: str,
        words: StepWords,
        levels: Sequence[Sample],
        elapsed_s: float,
        stall: Stall | None,
    ) -> None:
        from rich.console import Group
        from rich.text import Text

        text = Text(_status(label, words, levels, elapsed_s, stall), no_wrap=True, overflow="crop")
        if self._console.encoding.startswith("utf"):
            points = [(sample.step, sample.live_bytes) for sample in levels]
            width = max(2, min(self._console.width, MAX_WIDTH))
            text.append(f"\n{sparkline(points, width, LEAST_HEIGHT_BYTES)}", "cyan")
        with self._lock:
            self._shown[label] = text
            before_first = (self._shown[name] for name in sorted(self._shown, reverse=True))
            self._live.update(Group(*before_first), refresh=True)


def display() -> Display:
    return LiveDisplay() if sys.stderr.isatty() else PlainDisplay()


def _status(
    label: str, words: StepWords, levels: Sequence[Sample], elapsed_s: float, stall: Stall | None
) -> str:
    if stall:
        return f"{label}: still {stall.place}, for {stall.waited_s:.0f} s"
    if not levels:
        return f"{label}: setting up, {elapsed_s:.0f} s"
    growth = levels[-1].live_bytes - levels[0].live_bytes
    span = words.span(levels[-1].step) + ("" if words.tick_s else f" in {elapsed_s:.0f} s")
    return f"{label}: {span}, live memory {'+' * (growth >= 0)}{amount(growth)}"
