"""Find which stacks a fix has removed, and which remain."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any, Literal

from leaklab.explain.explanation import LITTLE_SHARE, Explanation, where
from leaklab.explain.ranking import MAX_SITES
from leaklab.store.traces import AllocationSite
from leaklab.units import StepWording
from leaklab.verdict.growth.pairs import ALIKE_FACTOR, MARGIN
from leaklab.verdict.model import ArmVerdict

MAX_CHANGES = 8
EDITED_LIKENESS = 0.6
_Pair = tuple[AllocationSite, AllocationSite]


@dataclass(frozen=True)
class SiteChange:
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

    def line(self, wording: StepWording) -> str:
        """Describe the change in one line."""
        was, now = wording.rate(self.before_per_step or 0), wording.rate(self.after_per_step)
        both = f"{was}, now {now}" if self.before_per_step else now
        rates = was if self.status == "removed" else both
        return f"{self.status}: {self.place}, {rates}"

    def as_json(self) -> dict[str, Any]:
        """Return the change's public JSON."""
        return {
            "status": self.status,
            "before_per_step": self.before_per_step,
            "after_per_step": self.after_per_step,
            "source": self.site.source,
            "frames": [dataclasses.asdict(frame) for frame in self.site.frames],
        }


def _line_number(site: AllocationSite) -> int:
    return site.line.line if site.line else 0


def _is_unmoved(old: AllocationSite, new: AllocationSite) -> bool:
    return old.source == new.source and _line_number(old) == _line_number(new)


def _is_moved(old: AllocationSite, new: AllocationSite) -> bool:
    return old.source == new.source


def _is_edited(old: AllocationSite, new: AllocationSite) -> bool:
    likeness = SequenceMatcher(None, old.source, new.source).ratio()
    return _line_number(old) == _line_number(new) and likeness >= EDITED_LIKENESS


def _pair_off(
    olds: list[AllocationSite], news: list[AllocationSite], *, both_native: bool
) -> Iterator[_Pair]:
    """Takes from both lists the sites that are the same. They end in the same two functions."""

    def ends_in(site: AllocationSite) -> object:
        line, native = site.line, both_native and site.native
        return line and (line.file, line.function), native and native.function

    candidates: dict[object, list[AllocationSite]] = {}
    for site in sorted(news, key=_line_number):
        candidates.setdefault(ends_in(site), []).append(site)
    for is_same in (_is_unmoved, _is_moved, _is_edited):
        for old in sorted(olds, key=_line_number):
            alike = candidates.get(ends_in(old), [])
            if new := next((site for site in alike if is_same(old, site)), None):
                olds.remove(old)
                news.remove(new)
                alike.remove(new)
                yield old, new


def _largest_unkept(found: Explanation) -> float:
    sites = found.trace.sites
    return sites[-1].bytes_per_step if len(sites) == MAX_SITES else 0


def changes(
    before: Explanation | None, after: Explanation | None, now: ArmVerdict
) -> list[SiteChange]:
    """List the changes, if the after arm is clean or most of its leak was traced."""
    clean = bool(now.families) and now.memory.verdict == "no-leak"
    is_known = clean or (after and (after.share or 0) >= LITTLE_SHARE)
    if before is None or not before.sites or not is_known:
        return []
    olds, news = list(before.trace.sites), [] if clean or not after else list(after.trace.sites)
    tools = {one.trace.tool for one in (before, after) if one}
    found = [*_pair_off(olds, news, both_native="tracemalloc" not in tools)]
    shown = {*before.sites, *(after.sites if after else ())}
    listed = [SiteChange(b, a.bytes_per_step, b.bytes_per_step) for a, b in found if {a, b} & shown]
    unkept = 0 if clean or not after else _largest_unkept(after)
    listed += [
        SiteChange(old, old.bytes_per_step, 0)
        for old in olds
        if old in shown and unkept <= MARGIN * old.bytes_per_step
    ]
    unkept = _largest_unkept(before)
    listed += [
        SiteChange(
            new, 0 if unkept * ALIKE_FACTOR < new.bytes_per_step else None, new.bytes_per_step
        )
        for new in news
        if new in shown
    ]
    gone = [change for change in listed if change.status == "removed"]
    left = [change for change in listed if change.status != "removed"]
    gone.sort(key=lambda change: -(change.before_per_step or 0))
    left.sort(key=lambda change: -change.after_per_step)
    return gone[:MAX_CHANGES] + left[:MAX_CHANGES]
