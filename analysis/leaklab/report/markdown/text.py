"""Write results as Markdown, for a pull request or a job summary."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import leaklab
from leaklab.scrub import public
from leaklab.store.runs import RunRecord
from leaklab.units import sparkline

if TYPE_CHECKING:  # pandas is slow to import, and a script's comment does not need it
    from leaklab.report.ranking import RankingView

SPARK_WIDTH = 24
# Less than this is drawn flat, so that an interpreter settling in does not look like a leak.
LEAST_HEIGHT_BYTES = 2**14
Points = Sequence[tuple[float, float]]


def plain(text: str) -> str:
    """Escape a text, so that nothing in it is markup and no @name calls on a person."""
    escaped = re.sub(r"([\\`*_\[\]<>|~$&!#])", r"\\\1", " ".join(public(text).split()))
    return escaped.replace("@", "@\N{WORD JOINER}")


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Return the lines of a Markdown table."""
    head, *body = (f"| {' | '.join(map(plain, entries))} |" for entries in (headers, *rows))
    return [head, "|---" * len(headers) + "|", *body]


def sparklines(curves: Sequence[Points], counter: str) -> tuple[list[str], int]:
    """Draw curves on one scale, over the steps that all have. Return the last of those too."""
    last = int(min((curve[-1][0] for curve in curves if len(curve) > 1), default=0))
    shown = [[point for point in curve if point[0] <= last] for curve in curves]
    sizes = [[size for _, size in curve] for curve in shown if curve]
    least = LEAST_HEIGHT_BYTES * counter.endswith("bytes")
    height = max([least, *(max(values) - min(values) for values in sizes)])
    return [sparkline(curve, SPARK_WIDTH, height) for curve in shown], last


def ranking_lines(view: "RankingView") -> list[str]:
    """Return a ranking's table, with what each arm has and why any is missing."""

    def named(arm: str) -> str:
        return f"{arm} ({text.rstrip('.')})" if (text := view.descriptions[arm]) else arm

    rows = [[named(arm.name), *view.cells(arm)] for arm in view.ranked]
    lines = [*table(view.headers, rows), "", plain(view.method)] if rows else []
    return [*lines, *(line for problem in view.problems for line in ("", plain(problem)))]


def document(
    title: str, lines: Sequence[str], notes: Sequence[str], records: Iterable[RunRecord]
) -> str:
    """Add the heading and the last line, by which leaklab knows a file that it may replace."""
    hosts = Counter(f"{r.host.system}, {r.host.libc}" for r in records if r.host.system)
    where = f"Measured on {' and on '.join(hosts)}, by" if hosts else "By"
    small = plain(" ".join([*notes, f"{where} leaklab {leaklab.__version__}."]))
    return "\n".join([f"### leaklab: {plain(title)}", "", *lines, "", f"<sub>{small}</sub>", ""])
