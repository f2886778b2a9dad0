"""Put a ranking into words and curves, for the terminal, Markdown and pages alike."""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from leaklab.experiment.model import Metric, RankedFigure
from leaklab.report.charts import specs
from leaklab.report.charts.curves import RANKED_LOOKS, Curves, Line, curves_from, timeline_of
from leaklab.scrub import public
from leaklab.tables.findings import JudgedCell
from leaklab.units import amount, counted, duration
from leaklab.verdict.levels import LEAST_SHARE
from leaklab.verdict.model import Place, RankedArm, Ranking

COUNTER = "tree_memory_bytes"
_TITLES: dict[RankedFigure, str] = {
    "growth": "growth",
    "steady": "steady memory",
    "peak": "peak",
    "time": "time",
}
_OUTPUTS = {"different": "CHANGED", "unsure": "differ", "unstable": "vary", "not-compared": "?"}


@dataclass(frozen=True)
class RankingView:
    title: str
    ranking: Ranking
    metric: Metric
    samples: Mapping[str, pd.DataFrame]
    descriptions: Mapping[str, str]

    @classmethod
    def of(cls, judged: JudgedCell) -> "RankingView | None":
        """Return the ranking that a case holds, if it has one and was run."""
        case, cell, ranking = judged.case, judged.stored.cell, judged.verdicts.ranking
        if ranking is None:
            return None
        described = {name: arm.description or "" for name, arm in case.arms.items()}
        return cls(case.title, ranking, case.metric(cell.scale), judged.samples, described)

    @property
    def ranked(self) -> list[RankedArm]:
        return [arm for arm in self.ranking.arms if not arm.problem]

    @property
    def figures(self) -> list[RankedFigure]:
        return [one for one in _TITLES if any(one in arm.places for arm in self.ranked)]

    @property
    def has_outputs(self) -> bool:
        return any(arm.outputs != "none" for arm in self.ranked)

    @property
    def headers(self) -> list[str]:
        per = f" per {self.metric.wording.per[0]}" * (self.ranking.steps > 1)
        titles = (_TITLES[one] + per * (one in ("growth", "time")) for one in self.figures)
        return ["arm", *titles, *["outputs"] * self.has_outputs]

    def cells(self, arm: RankedArm) -> list[str]:
        """Return an arm's entry in each column but the first."""
        cells = [self._cell(one, arm.places.get(one)) for one in self.figures]
        return cells + [_OUTPUTS.get(arm.outputs, "same")] * self.has_outputs

    def _cell(self, figure: RankedFigure, place: Place | None) -> str:
        if place is None:
            return "not measured"
        found, rank = place.estimate, f"{'=' * place.is_tied}{place.rank}: " * bool(place.rank)
        steps = self.metric.wording.per[1] if figure == "growth" else 1
        write = duration if figure == "time" else lambda value: amount(value * steps, found.unit)
        if figure == "growth" and place.rank and not found.value:
            return f"{rank}none, under {write(found.high)}"
        value = f"{write(found.value)} {place.resource}".strip()
        if figure == "growth" and not place.rank:
            return f"undecided, {write(found.low)} to {write(found.high)}"
        margin = max(found.high - found.value, found.value - found.low)
        return f"{rank}{value} ± {write(margin)}" if place.rank else value

    @property
    def headline(self) -> str:
        """Say which arms are best on the figure that the table is sorted by."""
        by, title = self.ranking.by, _TITLES[self.ranking.by]
        ranks = {arm.name: arm.places[by].rank for arm in self.ranked if by in arm.places}
        best = [name for name, rank in ranks.items() if rank == 1]
        if not best or len(self.ranked) < 2:
            return f"These runs do not rank the arms on {title}."
        if len(best) == len(self.ranked):
            return f"These runs do not tell the arms apart on {title}."
        changed = [a.name for a in self.ranked if a.name in best and a.outputs == "different"]
        but = f" But {', '.join(changed)} changed the outputs." * bool(changed)
        return f"Lowest {title}{', tied' * (len(best) > 1)}: {', '.join(best)}.{but}"

    @property
    def problems(self) -> list[str]:
        return [f"{arm.name} {arm.problem}." for arm in self.ranking.arms if arm.problem]

    @property
    def method(self) -> str:
        """Explain the table's marks, and say what its figures rest on."""
        ranking = self.ranking
        length = f" of {self.metric.wording.span(ranking.steps)}" * (ranking.steps > 1)
        notes = [
            "Each entry has a rank, a mean and its 95% interval.",
            f"A tie, marked =, is a difference under {LEAST_SHARE:.0%} or within chance.",
            f"They are from {counted(ranking.runs, 'run')}{length} for each arm.",
            "Memory is the host's, and only the peak includes mapped files such as libraries.",
        ]
        if ranking.runs < 2:
            notes.append("A rank needs two runs.")
        if "time" in self.figures and not self.metric.is_timed:
            notes.append("glibc's thread cache was off, which slows its malloc.")
        if self.has_outputs:
            notes.append(f"Outputs are compared with those of {ranking.first_arm}.")
        return " ".join(notes)

    @functools.cached_property
    def curves(self) -> Curves | None:
        names = [arm.name for arm in self.ranked]
        looks = zip(names, itertools.cycle(RANKED_LOOKS), strict=False)
        series = [Line(public(name), *look) for name, look in looks]
        arms = {public(name): self.samples[name] for name in names}
        # With one step or none, the curve against the clock is the one that says something.
        metric = replace(self.metric, kind="peak" if self.ranking.steps < 2 else "retention")
        return curves_from(series, arms, metric, {}) if series else None

    def chart(self) -> dict[str, object]:
        """Return what the page's scripts draw."""
        assert self.curves
        arms = {public(arm.name): self.samples[arm.name] for arm in self.ranked}
        titles = (self.title, public(self.headline))
        return specs.interactive(self.curves, COUNTER, timeline_of(arms, self.curves), None, titles)
