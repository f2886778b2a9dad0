"""Write amounts as people read them."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from leaklab.counters import Unit

BYTE_UNITS = (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10), ("bytes", 1))
_BARS = "▁▂▃▄▅▆▇█"


def byte_unit(size_bytes: float) -> tuple[str, int]:
    """Choose the unit that suits a size. MiB lasts to 10 GiB, as in most bug reports."""
    for name, factor in BYTE_UNITS:
        if abs(size_bytes) >= factor * (10 if name == "GiB" else 1):
            return name, factor
    return BYTE_UNITS[-1]


def amount(value: float, unit: Unit = "bytes") -> str:
    """Write three significant digits, or all the whole ones, with the unit."""
    name, factor = byte_unit(value) if unit == "bytes" else ("", 1)
    scaled = value / factor
    digits = f"{scaled:.0f}" if abs(scaled) >= 100 else f"{round(scaled, 4) + 0:.3g}"
    if 0 < scaled < 0.001:
        digits = f"{scaled:.7f}".rstrip("0") if scaled >= 1e-7 else "0"
    return f"{digits} {'byte' if (digits, name) == ('1', 'bytes') else name}".strip()


def duration(seconds: float) -> str:
    """Write a time with three significant digits."""
    units = (("s", 1), ("ms", 1e-3), ("µs", 1e-6))
    name, factor = next(((n, size) for n, size in units if seconds >= size), ("ns", 1e-9))
    return f"{amount(seconds / factor, 'count')} {name}"


def as_shown(size_bytes: float) -> float:
    """Round a size as `amount` shows it, so that a share agrees with the figures beside it."""
    return float(amount(size_bytes).split()[0]) * byte_unit(size_bytes)[1]


def share(fraction: float) -> str:
    """Write a percentage that never rounds a part up to the whole."""
    percent = fraction * 100 if abs(fraction) > 0.005 else 0
    if 99.9 < percent < 100:
        return "over 99.9%"
    return f"{percent:.1f}%" if 99 < percent < 100 else f"{percent:.0f}%"


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, as in '1 build' or '2 passes'."""
    return f"{number:,} {noun if number == 1 else _plural(noun)}"


def _plural(noun: str) -> str:
    if noun.endswith("y") and noun[-2:-1] not in "aeiou":
        return f"{noun[:-1]}ies"
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def sparkline(points: Sequence[tuple[float, float]], width: int, height: float) -> str:
    """Draw a curve in one line, whose height stands for `height` or for its larger range."""
    if len(points) < 2:
        return ""
    xs, ys = zip(*points, strict=True)
    lowest, span = min(ys), max(height, max(ys) - min(ys), 1)
    places = (xs[0] + (xs[-1] - xs[0]) * column / (width - 1) for column in range(width))
    values = (ys[min(bisect_left(xs, x), len(ys) - 1)] for x in places)
    return "".join(_BARS[round((y - lowest) / span * (len(_BARS) - 1))] for y in values)


@dataclass(frozen=True)
class StepWording:
    """How steps are spoken of: by their name, or as time where they are a clock's ticks."""

    name: str = "step"
    tick_s: float | None = None

    def rate(self, per_step: float, unit: Unit = "bytes", noun: str = "") -> str:
        """Write a rate, as in '4 KiB per build'."""
        size = amount(per_step * self.per[1], unit)
        return " ".join(filter(None, [size, noun, "per", self.per[0]]))

    def count_rate(self, per_step: float, noun: str, after_it: str = "") -> str:
        """Write a rate of things, as in '2.5 threads per call'."""
        is_one = amount(per_step * self.per[1], "count") == "1"
        return self.rate(per_step, "count", (noun if is_one else _plural(noun)) + after_it)

    @property
    def per(self) -> tuple[str, float]:
        """Return what a rate is given for, and the steps in that. Slow ticks go by the hour."""
        if not self.tick_s:
            return self.name, 1
        return ("hour", 3600 / self.tick_s) if self.tick_s >= 10 else ("second", 1 / self.tick_s)

    def range(self, low: float, high: float, unit: Unit) -> str:
        """Write the interval of a rate."""
        return f"{amount(low * self.per[1], unit)} to {self.rate(high, unit)}"

    def span(self, steps: int) -> str:
        """Write a number of steps, or the time that so many ticks take."""
        if not self.tick_s:
            return counted(steps, self.name)
        seconds = steps * self.tick_s
        for name, length_s in (("days", 86400), ("hours", 3600), ("minutes", 60)):
            if seconds >= 3 * length_s:
                return f"{seconds / length_s:.3g} {name}"
        return f"{seconds:.4g} s"
