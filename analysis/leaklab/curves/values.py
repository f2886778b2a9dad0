"""Read sizes and times as they stand in a table or in a log."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from leaklab.errors import InputError
from leaklab.experiment.quantities import parse_size
from leaklab.verdict.growth.series import Floats

NUMBER = r"\d(?:[\d.,'\u00a0\u202f]*\d)?(?:[eE][-+]?\d+)?"
UNIT = r"(?i:[kmgt]i?b(?:ytes?)?|[kmgt]i|bytes?|(?:kilo|mega|giga)bytes?)\b|[kKmMgGTB]\b"
_SIZE = re.compile(rf"\s*({NUMBER})\s*({UNIT})?\s*")
_UNIT_IN_A_NAME = re.compile(rf"(?:^|[^A-Za-z]|(?<=[a-z])(?=[KMG]i?B))({UNIT})")
_TIME_UNITS = {"ms": 0.001, "millis": 0.001, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_TIME_UNITS |= {"hr": 3600, "day": 86400}
# No process is smaller, so a larger bare number is in bytes. A smaller one may be in any unit.
SURELY_BYTES = 4 * 10**6


@dataclass(frozen=True)
class Sizes:
    values: Floats
    """In bytes. NaN where a cell has none."""
    resolution_bytes: float
    unit: str


def bytes_in(unit: str) -> int:
    """Return the number of bytes in a unit of size."""
    word = unit.strip().lower()
    with suppress(ValueError):
        if re.fullmatch(UNIT, word) or word == "b":
            return int(parse_size(f"1 {word[:3] if 'ib' in word else word}"))
    raise InputError(f"--unit {unit}: is no unit of size. Give one like bytes, kB, MB or MiB.")


def unit_in(name: str) -> str:
    """Return the unit of size that a column's name gives, or nothing."""
    found = _UNIT_IN_A_NAME.findall(name.replace("_", " "))
    return str(found[-1]) if found else ""


def is_size(entry: str) -> bool:
    """Tell whether a text is a number, with or without a unit of size."""
    return bool(_SIZE.fullmatch(entry))


def numbers_of(texts: Sequence[str]) -> Floats:
    """Parse a column's numbers. Only the whole column shows if a comma is a decimal point."""
    plain = pd.Series(texts, dtype="str").str.replace(r"['\s]", "", regex=True)
    if plain.str.fullmatch(r".*,(\d{1,2}|\d{4,})|\d{4,},\d+|0,\d+|.*\..*[.,]\d+").any():
        plain = plain.str.replace(".", "").str.replace(",", ".")
    return pd.to_numeric(plain.str.replace(",", ""), errors="coerce").to_numpy(float)


def sizes_of(entries: Sequence[str], name: str, given_unit: str | None) -> Sizes:
    """Parse a column's sizes. The unit is the given one, or else in the entries or the name."""
    parts = [
        found.groups("") if (found := _SIZE.fullmatch(entry)) else ("", "") for entry in entries
    ]
    numbers = numbers_of([number for number, _ in parts])
    if np.isnan(numbers).all():
        raise InputError(f"has no sizes in {name!r}. Name another with --column or --match.")
    own = {unit for _, unit in parts if unit}
    if given_unit and len(own) > 1:
        raise InputError(f"has the units {', '.join(sorted(own))} in its cells. Leave out --unit.")
    usual = given_unit or unit_in(name) or ("bytes" if np.nanmax(numbers) >= SURELY_BYTES else "")
    usual = usual or (next(iter(own)) if len(own) == 1 else "")
    units = [given_unit or unit or usual for _, unit in parts]
    seen = ~np.isnan(numbers)
    if not all(unit for unit, is_seen in zip(units, seen & (numbers != 0), strict=True) if is_seen):
        raise InputError(f"does not give the unit of {name!r}. Give it, as in --unit MiB.")
    factors = {unit: bytes_in(unit or "b") for unit in set(units)}
    scale = np.array([factors[unit] for unit in units], float)
    largest = seen & (scale == scale[seen].max())
    parts_of = {10.0**-places: numbers[largest] / 10.0**-places % 1 for places in range(7)}
    step = next((s for s, p in parts_of.items() if np.allclose(p * (1 - p), 0, atol=1e-4)), 0)
    shown = ", ".join(dict.fromkeys(u for u, is_seen in zip(units, seen, strict=True) if is_seen))
    return Sizes(numbers * scale, step * scale[seen].max(), shown)


def seconds_of(entries: Sequence[str], name: str) -> Floats:
    """Parse a column of numbers, durations, times of day or dates as seconds."""
    texts = pd.Series(entries, dtype="str").str.strip()
    filled = texts[texts != ""]
    numbers = numbers_of(entries)
    if np.isfinite(numbers).sum() > len(filled) / 2:
        tokens = (word.removesuffix("s") if len(word) > 2 else word for word in _tokens(name))
        factor = next((_TIME_UNITS[word] for word in tokens if word in _TIME_UNITS), 1)
        # A Unix time has ten digits before its seconds' point.
        digits = np.log10(max(float(np.nanmedian(numbers)), 1))
        return numbers / 1000 ** round((digits - 9) / 3) if digits > 11 else numbers * factor
    if filled.str.fullmatch(r"\d+:\d\d(:\d\d([.,]\d+)?)?|[\d.]+ ?[a-z]+").mean() > 1 / 2:
        whole = texts.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True).str.replace(",", ".")
        seconds = pd.to_timedelta(whole, errors="coerce").dt.total_seconds().to_numpy(float)
        past_midnight = np.diff(seconds, prepend=np.nan) < -12 * 3600
        return np.asarray(seconds + 86400 * past_midnight.cumsum())
    # Of the two ways to read 01/02/2026, the right one has the even pace.
    return min((_dates(texts, day_first) for day_first in (False, True)), key=_unevenness)


def _tokens(name: str) -> list[str]:
    return re.findall("[a-z]+", name.lower())


def _dates(texts: "pd.Series[str]", day_first: bool) -> Floats:
    dates = pd.to_datetime(texts, errors="coerce", utc=True, format="ISO8601")
    if dates.isna().mean() > 1 / 2:
        dates = pd.to_datetime(texts, errors="coerce", utc=True, format="mixed", dayfirst=day_first)
    return np.asarray((dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), float)


def _unevenness(seconds: Floats) -> float:
    return float(np.nansum(np.abs(np.diff(seconds))))
