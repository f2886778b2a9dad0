"""Show a script's runs on standard error: as curves in a terminal, and as lines elsewhere."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from leaklab.runner.display import CaseDisplay, Display
from leaklab.runner.request import RunKey
from leaklab.store.samples import Progress, Sample, Stall
from leaklab.units import StepWording, sparkline

if TYPE_CHECKING:
    from rich.text import Text

REDRAW_S = 0.2
# Less than this is drawn flat, so that an interpreter settling in does not look like a leak.
LEAST_HEIGHT_BYTES = 2**16
MAX_WIDTH = 72


def display() -> Display:
    """Choose the display that suits standard error."""
    return LiveDisplay() if sys.stderr.isatty() else Display(_write)


def case_display() -> Display:
    """Return the display for the runs of a case."""
    return CaseDisplay(_write)


def _write(line: str) -> None:
    print(f"{line}\n", end="", file=sys.stderr, flush=True)  # in one piece, for threads


class LiveDisplay(Display):
    """Draws the runs that go side by side one above the other."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        super().__init__(_write)
        self._console = Console(stderr=True)
        self._new_live = partial(Live, console=self._console, auto_refresh=False)
        self._live = self._new_live()
        self._shown: dict[RunKey, Text] = {}
        self._watching: set[RunKey] = set()
        self._lock = threading.Lock()

    @contextmanager
    def watch(self, key: RunKey, wording: StepWording) -> Iterator[Progress]:
        latest: tuple[Sequence[Sample], float, Stall | None] = ((), 0, None)
        next_s = 0.0

        def progress(step_samples: Sequence[Sample], elapsed_s: float, stall: Stall | None) -> None:
            nonlocal latest, next_s
            latest = step_samples, elapsed_s, stall
            if stall:
                self._tell_once(key, stall)
            if elapsed_s >= next_s:
                next_s = elapsed_s + REDRAW_S
                self._draw(key, self._status(key, wording, *latest), step_samples)

        with self._lock:
            self._watching.add(key)
            self._live.start()
        try:
            yield progress
            self._draw(key, self._status(key, wording, *latest), latest[0])
        finally:
            with self._lock:
                self._watching.remove(key)
                if not self._watching:
                    self._live.stop()
                    self._live, self._shown = self._new_live(), {}

    def _draw(self, key: RunKey, status: str, step_samples: Sequence[Sample]) -> None:
        from rich.console import Group
        from rich.text import Text

        text = Text(status, no_wrap=True, overflow="crop")
        if self._console.encoding.startswith("utf"):
            points = [(sample.step, sample.live_bytes) for sample in step_samples]
            width = max(2, min(self._console.width, MAX_WIDTH))
            text.append(f"\n{sparkline(points, width, LEAST_HEIGHT_BYTES)}", "cyan")
        with self._lock:
            self._shown[key] = text
            before_first = (self._shown[one] for one in sorted(self._shown, reverse=True))
            self._live.update(Group(*before_first), refresh=True)
