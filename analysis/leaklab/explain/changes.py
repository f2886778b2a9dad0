"""Which stacks a fix has removed, and which remain."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from leaklab.explain.explanation import LITTLE_SHARE, Explanation, where
from leaklab.explain.ranking import MAX_SITES
from leaklab.results.traces import AllocationSite
from leaklab.units import StepWords
from leaklab.verdict.growth.pairs import ALIKE_FACTOR, MARGIN
from leaklab.verdict.model import ArmVerdict

MAX_CHANGES = 8


@dataclass(frozen=True)
class Change:
    site: AllocationSite
    before_per_step: float | None
    """None where before has more sites than are kept, and this may be one of the rest."""
    after_per_step: float

    @property
    def status(self) -> Literal["removed", "reduced", "remains", "new"]:
        if self.before_per_step is None:
            return "remains"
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
        was, now = words.rate(self.before_per_step or 0), words.rate(self.after_per_step)
        rates = (
            was
            if self.status == "removed"
            else f"{was}, now {now}"
            if self.before_per_step
            else now
        )
        return f"{self.status}: {self.place}, {rates}"

    def as_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "before_per_step": self.before_per_step,
            "after_per_step": self.after_per_step,
            "source": self.site.source,
            "frames": [dataclasses.asdict(frame) for frame in self.site.frames],
        }


def _function(site: AllocationSite) -> object:
    line, native = site.line, site.native
    return line and (line.file, line.function), native and native.function


def _text(site: AllocationSite) -> object:
    return _function(site), site.source


def _line_alone(site: AllocationSite) -> object:
    return site.line and (site.line.file, site.line.function, site.source)


# Lines move from version to version, a fix may edit one, and builds differ in their symbols.
_MATCHES: tuple[Callable[[AllocationSite], object], ...] = (_text, _function, _line_alone)


def _largest_unkept(found: Explanation) -> float:
    sites = found.trace.sites
    return sites[-1].bytes_per_step if len(sites) == MAX_SITES else 0


def changes(before: Explanation | None, after: Explanation | None, now: ArmVerdict) -> list[Change]:
    """None unless after is known: it has no leak of memory, or most of its leak was traced."""
    clean = bool(now.families) and now.memory.verdict == "no-leak"
    if (
        before is None
        or not before.sites
        or not (clean or (after and (after.share or 0) >= LITTLE_SHARE))
    ):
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
    unkept = 0 if clean or not after else _largest_unkept(after)
    listed += [
        Change(old, old.bytes_per_step, 0)
        for old in olds
        if old in shown and unkept <= MARGIN * old.bytes_per_step
    ]
    unkept = _largest_unkept(before)
    listed += [
        Change(new, 0 if unkept * ALIKE_FACTOR < new.bytes_per_step else None, new.bytes_per_step)
        for new in news
        if new in shown
    ]
    gone = [change for change in listed if change.status == "removed"]
    left = [change for change in listed if change.status != "removed"]
    gone.sort(key=lambda change: -(change.before_per_step or 0))
    left.sort(key=lambda change: -change.after_per_step)
    return gone[:MAX_CHANGES] + left[:MAX_CHANGES]
