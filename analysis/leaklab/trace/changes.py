"""Which stacks a fix has removed, and which remain."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from leaklab.trace.explanation import LITTLE_SHARE, Explanation, where
from leaklab.trace.model import Site
from leaklab.units import StepWords
from leaklab.verdict.growth import ALIKE_FACTOR, MARGIN
from leaklab.verdict.model import ArmVerdict

MAX_CHANGES = 8


@dataclass(frozen=True)
class Change:
    site: Site
    before_per_step: float
    after_per_step: float

    @property
    def status(self) -> Literal["removed", "reduced", "remains", "new"]:
        if self.after_per_step <= MARGIN * self.before_per_step:
            return "removed"
        if self.after_per_step * ALIKE_FACTOR < self.before_per_step:
            return "reduced"
        return "remains" if self.before_per_step else "new"

    @property
    def place(self) -> str:
        native = self.site.line and self.site.native
        return where(self.site) + (f" > {native.function}" if native else "")

    def line(self, words: StepWords) -> str:
        was, now = (words.rate(rate) for rate in (self.before_per_step, self.after_per_step))
        rates = {"removed": was, "new": now}.get(self.status, f"{was}, now {now}")
        return f"{self.status}: {self.place}, {rates}"

    def as_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "before_per_step": self.before_per_step,
            "after_per_step": self.after_per_step,
            "source": self.site.source,
            "frames": [dataclasses.asdict(frame) for frame in self.site.frames],
        }


def _function(site: Site) -> object:
    line, native = site.line, site.native
    return line and (line.file, line.function), native and native.function


def _text(site: Site) -> object:
    return _function(site), site.source


def _line_alone(site: Site) -> object:
    return site.line and (site.line.file, site.line.function, site.source)


# Lines move from version to version, a fix may edit one, and builds differ in their symbols.
_MATCHES: tuple[Callable[[Site], object], ...] = (_text, _function, _line_alone)


def changes(before: Explanation | None, after: Explanation | None, now: ArmVerdict) -> list[Change]:
    """None unless after is known: it has no leak of memory, or most of its leak was traced."""
    clean = bool(now.families) and now.memory.verdict == "no-leak"
    if before is None or not (clean or (after and (after.share or 0) >= LITTLE_SHARE)):
        return []
    olds, news = list(before.trace.sites), [] if clean or not after else list(after.trace.sites)
    found = []
    for key in _MATCHES:
        for old in list(olds):
            if new := next((site for site in news if key(site) == key(old)), None):
                olds.remove(old)
                news.remove(new)
                found.append((old, new))
    shown = {*before.sites, *(after.sites if after else ())}
    listed = [Change(b, a.bytes_per_step, b.bytes_per_step) for a, b in found if {a, b} & shown]
    listed += [Change(old, old.bytes_per_step, 0) for old in olds if old in shown]
    listed += [Change(new, 0, new.bytes_per_step) for new in news if new in shown]
    gone = [change for change in listed if change.status == "removed"]
    left = [change for change in listed if change.status != "removed"]
    gone.sort(key=lambda change: -change.before_per_step)
    left.sort(key=lambda change: -change.after_per_step)
    return gone[:MAX_CHANGES] + left[:MAX_CHANGES]
