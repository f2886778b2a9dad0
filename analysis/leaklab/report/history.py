"""Follow each comparison over several reports: its figures by date, and where they changed."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from leaklab.files import write_atomically
from leaklab.report.changes import Change, ReportedComparison, comparisons_of, figure_of
from leaklab.store.layout import Layout
from leaklab.store.reading import read_stored
from leaklab.store.runs import version_in
from leaklab.tables.findings import JudgedCell
from leaklab.verdict.growth.wording import has_garbage
from leaklab.verdict.model import Estimate


@dataclass(frozen=True)
class ArmEntry:
    """One arm in one report."""

    verdict: str
    figure: Estimate | None
    """Its rate, what it holds, or its peak. None with no leak, or no verdict."""
    garbage_bytes: float | None
    version: str | None
    """Of the library."""


@dataclass(frozen=True)
class Entry:
    """One comparison in one report. Its keys are public: add to them, and change none."""

    case: str
    scale: str
    target: str
    name: str
    date: str
    verdict: str
    compiled_only: bool
    arms: dict[str, ArmEntry]
    """By role: before, after and newest."""
    moves: tuple[str, ...]
    causes: tuple[str, ...]
    """What else differs from the point before."""


@dataclass(frozen=True)
class History:
    format: Literal[1]
    points: tuple[Entry, ...]


def write_history(layout: Layout, reports: Iterable[Iterable[JudgedCell]]) -> None:
    """Write history.json in the order of measuring. Runs that reports share count once."""
    series: dict[tuple[str, ...], dict[str, ReportedComparison]] = {}
    for report in reports:
        for key, reported in comparisons_of(report).items():
            started = max(reported.record(role).started for role in reported.arms)
            series.setdefault(key, {})[started] = reported
    points = [point for comparisons in series.values() for point in _points(comparisons)]
    text = json.dumps(asdict(History(1, tuple(points))), indent=1, allow_nan=False)
    write_atomically(layout.history, text + "\n")


def read_history(layout: Layout) -> dict[str, list[Entry]]:
    """Return the entries of history.json by case, or none if there is no such file."""
    cases: dict[str, list[Entry]] = {}
    for point in read_stored(layout.history, History).points if layout.history.exists() else ():
        cases.setdefault(point.case, []).append(point)
    return cases


def _points(comparisons: Mapping[str, ReportedComparison]) -> list[Entry]:
    starts, points = sorted(comparisons), list[Entry]()
    for index, (started, date) in enumerate(zip(starts, _dates(starts), strict=True)):
        reported, moves, causes = comparisons[started], list[str](), list[str]()
        if points:
            whens = (f"on {points[-1].date}", f"on {date}")
            change = Change(comparisons[starts[index - 1]], reported, whens)
            moves, causes = change.moves, change.causes
        arms = {role: _reading(reported, role) for role in reported.arms}
        key = (*reported.judged.stored.key, reported.finding.name)
        verdict = reported.finding.pair.verdict
        compiled_only = reported.judged.stored.compiled_only
        points.append(Entry(*key, date, verdict, compiled_only, arms, (*moves,), (*causes,)))
    return points


def _dates(starts: Sequence[str]) -> list[str]:
    """Days, with as much of the time as tells them apart."""
    fitting = (n for n in (10, 16) if max(Counter(s[:n] for s in starts).values()) == 1)
    length = next(fitting, 19)
    return [started[:length].replace("T", " ") for started in starts]


def _reading(reported: ReportedComparison, role: str) -> ArmEntry:
    verdict, newest = reported.verdict(role), reported.judged.case.newest
    package = newest and newest.package
    return ArmEntry(
        verdict.verdict,
        figure_of(verdict),
        verdict.observed.garbage_bytes if has_garbage(verdict) else None,
        version_in(reported.record(role).packages, package) if package else None,
    )
