"""A run as it goes, on standard error: a curve in a terminal, and plain lines elsewhere."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from leaklab.results.samples import Progress, Sample
from leaklab.scripts.runs import Display
from leaklab.units import StepWords, amount, sparkline

REDRAW_S, LINE_S = 0.2, 5
# Less than this is drawn flat, so that an interpreter settling in does not look like a leak.
LEAST_HEIGHT_BYTES = 2**16
MAX_WIDTH = 72


class PlainDisplay(Display):
    def say(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    @contextmanager
    def watch(self, label: str, words: StepWords) -> Iterator[Progress]:
        self.say(f"{label}: measuring")
        next_s = LINE_S

        def progress(levels: Sequence[Sample], elapsed_s: float) -> None:
            nonlocal next_s
            if elapsed_s >= next_s:
                next_s += max(LINE_S, next_s // 4)
                self.say(_status(label, words, levels, elapsed_s))

        yield progress


class LiveDisplay(PlainDisplay):
    @contextmanager
    def watch(self, label: str, words: StepWords) -> Iterator[Progress]:
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        console = Console(stderr=True)
        latest: tuple[Sequence[Sample], float] = ((), 0)
        next_s = 0.0

        def draw() -> None:
            levels, elapsed_s = latest
            text = Text(_status(label, words, levels, elapsed_s), no_wrap=True, overflow="crop")
            if console.encoding.startswith("utf"):
                points = [(sample.step, sample.live_bytes) for sample in levels]
                curve = sparkline(points, max(2, min(console.width, MAX_WIDTH)), LEAST_HEIGHT_BYTES)
                text.append(f"\n{curve}", "cyan")
            live.update(text, refresh=True)

        def progress(levels: Sequence[Sample], elapsed_s: float) -> None:
            nonlocal latest, next_s
            latest = levels, elapsed_s
            if elapsed_s >= next_s:
                next_s = elapsed_s + REDRAW_S
                draw()

        with Live(console=console, auto_refresh=False) as live:
            yield progress
            draw()


def display() -> Display:
    return LiveDisplay() if sys.stderr.isatty() else PlainDisplay()


def _status(label: str, words: StepWords, levels: Sequence[Sample], elapsed_s: float) -> str:
    if not levels:
        return f"{label}: setting up, {elapsed_s:.0f} s"
    growth = levels[-1].live_bytes - levels[0].live_bytes
    span = words.span(levels[-1].step) + ("" if words.tick_s else f" in {elapsed_s:.0f} s")
    return f"{label}: {span}, live memory {'+' * (growth >= 0)}{amount(growth)}"
