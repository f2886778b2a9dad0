"""Find the header, the memory and the time in a table, however it was saved."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from leaklab.curves.model import Curve, ReadOptions
from leaklab.curves.values import UNIT, is_size, numbers_of, seconds_of, sizes_of, unit_in
from leaklab.errors import InputError

Rows = list[list[str]]

SNIFFED_LINES = 300
_BEST_FIRST = (
    r"\b(rss|vmrss|res|resident|real)\b|rss\b",
    r"working ?set|[pu]ss\b",
    "mem|ram|heap|us",
)
_NOT_A_LEVEL = (
    r"%|percent|peak|max|hwm|limit|request|virt|vms|vsz|free|avail|delta|diff|incr|cpu|gpu"
)
_TIME = r"time|date|elapsed|\b(t|ts|s|ms|secs?|seconds|min|minutes|hours?|days?)\b"
_STEP = r"\b(step|iter|iteration|epoch|i|n|index|round|run|build|request|batch|loop|cycle|pass)s?\b"
_PROCESS = r"\b(pid|pod|instance|restarts?|arm)\b"
_TIMELIKE = re.compile(r"\d+([-/.]\d+){2}.*|\d+:\d\d.*|1\d{9}(\d{3})?(\.\d+)?")


def read_table(lines: Sequence[str], reading: ReadOptions) -> Curve | None:
    """Read the lines as a table, or return None if they are none."""
    separator = max(("\t", ";", "|", ",", "  ", " "), key=lambda s: _fit(lines[:SNIFFED_LINES], s))
    fit, _ = _fit(lines[:SNIFFED_LINES], separator)
    if not fit:
        return None
    rows = [*_split(lines, separator)]
    width = Counter(len(row) for row in rows if _is_data(row)).most_common(1)[0][0]
    first = next(at for at, row in enumerate(rows) if len(row) == width and _is_data(row))
    data = [row for row in rows[first:] if len(row) == width and any(map(_is_value, row))]
    columns = [[row[at] for row in data] for at in range(width)]
    headers = (
        row for row in reversed(rows[:first]) if len(row) == width and "".join(row).strip("-:=+ ")
    )
    header = next(headers, None)
    if header is None and not all(any(map(_is_value, column)) for column in columns):
        return None  # words between the numbers: a log
    names = header or [f"column {at}" for at in range(1, width + 1)]
    return _curve(dict(zip(_distinct(names), columns, strict=True)), reading, bool(header))


def _split(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    if separator.strip(" "):
        rows = csv.reader((line.strip("|") for line in lines), delimiter=separator)
        yield from ([entry.strip().lstrip("# ") for entry in row] for row in rows)
    else:
        pattern = re.compile(rf"\s{{{len(separator)},}}(?!\s|(?:{UNIT})|\(|(?<=\d )\d+:\d\d)")
        yield from (pattern.split(line.lstrip("# ").strip()) for line in lines)


def _is_value(entry: str) -> bool:
    return is_size(entry) or bool(_TIMELIKE.fullmatch(entry))


def _is_data(row: Sequence[str]) -> bool:
    return any(map(is_size, row))


def _fit(lines: Sequence[str], separator: str) -> tuple[float, bool]:
    """The share of lines that it cuts into like rows with a number, and if into several cells."""
    with suppress(csv.Error):
        widths = Counter(len(row) for row in _split(lines, separator) if _is_data(row))
        for width, count in widths.most_common(1):
            return (round(count / len(lines), 1) if count >= len(lines) / 3 else 0), width > 1
    return 0, False


def _distinct(names: Sequence[str]) -> list[str]:
    return [
        f"{n} {at + 1}".strip() if not n or n in names[:at] else n for at, n in enumerate(names)
    ]


def _named(names: Sequence[str], pattern: str) -> list[str]:
    return [name for name in names if re.search(pattern, name.replace("_", " "), re.IGNORECASE)]


def _curve(table: dict[str, list[str]], reading: ReadOptions, has_header: bool) -> Curve:
    if {"kind", "step", "heap_bytes"} <= table.keys():  # leaklab's own, which has polls too
        kept = [kind in ("ready", "step") for kind in table["kind"]]
        table = {
            n: [c for c, k in zip(entries, kept, strict=True) if k] for n, entries in table.items()
        }
    memory = _memory_column(table, reading.column)
    others = [name for name in table if name != memory]
    what = f"the column {memory!r}" if has_header else memory
    sizes = sizes_of(table[memory], memory, reading.unit)
    named = _named(others, _PROCESS)
    processes = tuple(map(" ".join, zip(*(table[name] for name in named), strict=True)))
    steps = _named(others, _STEP) or ([] if has_header else _counting(table, others))
    if steps and np.isfinite(x := numbers_of(table[steps[0]])).mean() > 1 / 2:
        return Curve(what, sizes, x, False, processes)
    times = _named(others, _TIME) or [n for n in others if _TIMELIKE.fullmatch(table[n][0])]
    if len(times) > 1 and ":" not in table[times[0]][0] and ":" in table[times[1]][0][:3]:
        table[times[0]] = [*map(" ".join, zip(table[times[0]], table[times[1]], strict=True))]
    if times := times or ([] if has_header else others):
        seconds = seconds_of(table[times[0]], times[0])
        if np.isfinite(seconds).mean() <= 1 / 2:
            raise InputError(
                f"has times like {table[times[0]][0]!r}, which cannot be read. "
                "Write them as seconds, or as in 2026-01-31 12:00:00."
            )
        return Curve(what, sizes, seconds, True, processes)
    return Curve(what, sizes, None, False, processes)


def _counting(table: dict[str, list[str]], names: Sequence[str]) -> list[str]:
    """With no header to say otherwise, whole numbers that are no Unix times are steps."""
    return [
        n for n in names if "".join(table[n]).isdigit() and not _TIMELIKE.fullmatch(table[n][0])
    ]


def _memory_column(table: dict[str, list[str]], wanted: str | None) -> str:
    if wanted:
        return pick(list(table), wanted, "column")
    numeric = [n for n, entries in table.items() if sum(map(is_size, entries[:SNIFFED_LINES]))]
    levels = [n for n in numeric if n not in _named(numeric, f"{_NOT_A_LEVEL}|time")]
    with_units = [n for n in levels if unit_in(n) or re.search("[BbiMG]$", table[n][-1])]
    unnamed = [n for n in levels if n not in _named(levels, f"{_TIME}|{_STEP}|{_PROCESS}")]
    if [*table][:1] == ["column 1"] and len(unnamed) > 1:
        del unnamed[0]
    exact = _named(levels, r"^rss( bytes)?$")
    groups = (exact, *(_named(levels, pattern) for pattern in _BEST_FIRST), with_units, unnamed)
    found = next(filter(None, groups), [])
    if len(found) != 1:
        cause = "several columns that may be the memory" if found else "no column of memory"
        raise InputError(f"has {cause}: {listed(found or [*table])}. Name one with --column.")
    return found[0]


def pick(names: Sequence[str], wanted: str, kind: str) -> str:
    """Find a column or a series by its name, or by a part of it that no other has."""
    parts = [name for name in names if wanted.lower() in name.lower()]
    found = [name for name in parts if name.lower() == wanted.lower()] or parts
    if len(found) != 1:
        cause = f"{'more than one' if found else 'no'} {kind} with {wanted!r}"
        raise InputError(f"has {cause}. Give --column one of {listed(found or names)}.")
    return found[0]


def listed(names: Sequence[str]) -> str:
    """Quote the first few names for a message."""
    return ", ".join(repr(name[:120]) for name in names[:8]) + (" and more" if names[8:] else "")
