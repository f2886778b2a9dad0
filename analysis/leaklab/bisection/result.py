"""Turn a finished search into its verdict, its sentences and its JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from leaklab.bisection.model import Measurement, Range
from leaklab.bisection.search import Search
from leaklab.errors import EXIT_FAILED, EXIT_INCONCLUSIVE, EXIT_LEAK
from leaklab.experiment.model import Metric
from leaklab.store.runs import FORMAT
from leaklab.tables.summary import growth_entry
from leaklab.units import counted

Verdict = Literal[
    "fixed", "reduced", "introduced", "alike", "comes-and-goes", "inconclusive", "error"
]
Moves = dict[str, tuple[str | None, str | None]]
_EXIT_CODES = {
    "alike": EXIT_LEAK,
    "comes-and-goes": EXIT_LEAK,
    "inconclusive": EXIT_INCONCLUSIVE,
    "error": EXIT_FAILED,
}
MOST_NAMED = 6


@dataclass(frozen=True)
class Bisection:
    script: str
    span: Range
    measurements: Mapping[int, Measurement]
    metric: Metric

    @property
    def search(self) -> Search:
        verdicts = {index: measurement.verdict for index, measurement in self.measurements.items()}
        return Search(len(self.span.points), verdicts, self.metric)

    @property
    def bounds(self) -> tuple[int, int] | None:
        """Return the last point before the one change, and the first point after it."""
        changes = self.search.changes
        return changes[0] if len(changes) == 1 and self.search.worse_end else None

    @property
    def failed_ends(self) -> list[int]:
        ends = (0, len(self.span.points) - 1)
        return [at for at in ends if self.measurements[at].verdict.verdict in ("error", "not-run")]

    @property
    def verdict(self) -> Verdict:
        if len(self.search.changes) > 1:
            return "comes-and-goes"
        if self.failed_ends:
            return "error"
        if self.search.ends.verdict in ("not-fixed", "not-reproduced"):
            return "alike"
        if self.bounds is None or self.bounds[1] - self.bounds[0] > 1:
            return "inconclusive"
        high = self.bounds[1]
        if self.search.has_the_leak(high):
            return "introduced"
        if self.metric.kind != "growth":
            return "reduced"
        left = self.search.trend_in(self.measurements[high].verdict)
        return "reduced" if left and left.grows else "fixed"

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES.get(self.verdict, 0)

    @property
    def found(self) -> int | None:
        return self.bounds[1] if self.bounds and not self.exit_code else None

    @property
    def headline(self) -> str:
        head = self.verdict.replace("-", " ").capitalize()
        if self.found is None:
            return head
        return f"{head} in {self.span.name} {self.label(self.found)}"

    @property
    def reason(self) -> str:
        last, verdict = len(self.span.points) - 1, self.verdict
        if verdict == "comes-and-goes":
            return self._comings_and_goings()
        if verdict == "error":
            flags = " and ".join("--to" if at else "--from" for at in self.failed_ends)
            return f"{self._describe(*self.failed_ends)} Correct that, or choose another {flags}."
        if verdict == "alike":
            unread = len(self.measurements) <= last
            more = f" --all looks for a {self._subject} that comes and goes between them."
            alike = f"{self._describe(0, last)} The ends are alike, so widen the range."
            return alike + more * unread
        if self.bounds is None:
            ends = (self.measurements[at] for at in (0, last))
            advice = max(ends, key=lambda end: end.verdict.verdict == "inconclusive").advice
            return f"{self._describe(0, last)} That does not tell the ends apart. {advice}"
        return " ".join(filter(None, [self._describe(*self.bounds), *self._caveats(*self.bounds)]))

    def _describe(self, *indices: int) -> str:
        clauses = (f"{self.label(at)} {self.measurements[at].verdict.reason}" for at in indices)
        return f"{'; '.join(clauses)}."

    @property
    def _subject(self) -> str:
        return {"growth": "leak", "peak": "higher peak"}.get(self.metric.kind, "higher retention")

    def label(self, index: int) -> str:
        """Name the point with this index."""
        return self.span.points[index].name

    def _comings_and_goings(self) -> str:
        turns = [
            f"{'comes' if self.search.has_the_leak(high) else 'goes'} "
            + ("in" if high == low + 1 else f"between {self.label(low)} and")
            + f" {self.label(high)}"
            for low, high in self.search.changes
        ]
        return (
            f"The {self._subject} {', then '.join(turns)}. No one {self.span.kind} is the answer."
        )

    def _caveats(self, low: int, high: int) -> list[str]:
        caveats, kind = [], self.span.kind
        if high - low > 1:
            turn = "came" if self.search.has_the_leak(high) else "went"
            left = _named([self.label(index) for index in range(low + 1, high + 1)])
            skipped = counted(high - low - 1, kind)
            caveats.append(
                f"The {self._subject} {turn} in one of {left}: {skipped} had to be skipped."
            )
        if moves := self.moves(low, high):
            caveats.append(
                f"Other packages moved too, and may be the cause: {describe_moves(moves)}."
            )
        if left_out := self.span.left_out_between(low, high):
            listing = _named([f"{label} ({why})" for label, why in left_out.items()])
            caveats.append(f"Left out between them: {listing}.")
        if len(self.measurements) < len(self.span.points):
            caveats.append(
                f"That rests on {len(self.measurements)} of "
                f"{counted(len(self.span.points), kind)}; "
                f"--all shows whether the {self._subject} comes and goes in the others."
            )
        return caveats

    def moves(self, low: int, high: int) -> Moves:
        """Return the other packages whose versions differ between two installed points."""
        before, after = self.measurements[low], self.measurements[high]
        if "not-run" in (before.verdict.verdict, after.verdict.verdict):
            return {}
        names = sorted({*before.others, *after.others})
        both = {name: (before.others.get(name), after.others.get(name)) for name in names}
        return {name: (old, new) for name, (old, new) in both.items() if old != new}

    def moves_into(self, index: int) -> Moves:
        """Return the packages that have moved since the last earlier point that was installed."""
        installed = (at for at, m in self.measurements.items() if m.verdict.verdict != "not-run")
        earlier = [at for at in installed if at < index]
        return self.moves(max(earlier), index) if earlier else {}

    def as_json(self) -> dict[str, Any]:
        """Return the public JSON. Keys may be added to it, and none may change."""
        bounds, found = self.bounds, self.found
        return {
            "format": FORMAT,
            "verdict": self.verdict,
            "reason": self.reason,
            "found": None if found is None else self._name(found),
            "range": bounds and [self._name(index) for index in bounds],
            "moved": self.moves(*bounds) if bounds else {},
            "candidates": len(self.span.points),
            "measurements": sum(measurement.measured for measurement in self.measurements.values()),
            "left_out": self.span.left_out,
            "points": [self._point_json(index) for index in sorted(self.measurements)],
        }

    def _name(self, index: int) -> str:
        point = self.span.points[index]
        return point.commit.hash if point.commit else point.label

    def _point_json(self, index: int) -> dict[str, Any]:
        verdict, commit = self.measurements[index].verdict, self.span.points[index].commit
        return {
            "version": self._name(index),
            "subject": commit and commit.subject,
            "verdict": verdict.verdict,
            "reason": verdict.reason,
            "skipped": self.search.is_skipped(index),
            "moved": self.moves_into(index),
            "levels": {level.name: level.runs for level in verdict.levels} or None,
            **growth_entry(verdict),
        }


def describe_moves(moves: Moves) -> str:
    """List the packages that have moved, with both versions of each."""
    return _named(
        [f"{n} {old or 'absent'} to {new or 'absent'}" for n, (old, new) in moves.items()]
    )


def _named(names: list[str]) -> str:
    if len(names) > MOST_NAMED:
        names = [*names[: MOST_NAMED - 2], f"{len(names) - MOST_NAMED + 1} more", names[-1]]
    return ", ".join(names)
