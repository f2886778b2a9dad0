"""Amounts as people read them."""

from leaklab.counters import Unit

BYTE_UNITS = (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10), ("bytes", 1))


def byte_unit(size_bytes: float) -> tuple[str, int]:
    """The unit that suits a size. MiB lasts to 10 GiB, as in most bug reports."""
    for name, factor in BYTE_UNITS:
        if abs(size_bytes) >= factor * (10 if name == "GiB" else 1):
            return name, factor
    return BYTE_UNITS[-1]


def amount(value: float, unit: Unit = "bytes") -> str:
    """Three significant digits, or all the whole ones, with the unit."""
    name, factor = byte_unit(value) if unit == "bytes" else ("", 1)
    scaled = value / factor
    digits = f"{scaled:.0f}" if abs(scaled) >= 100 else f"{round(scaled, 4) + 0:.3g}"
    return f"{digits} {name}".strip()


def share(fraction: float) -> str:
    """A percentage that never rounds a part up to the whole."""
    percent = fraction * 100
    if 99.9 < percent < 100:
        return "over 99.9%"
    return f"{percent:.1f}%" if 99 < percent < 100 else f"{percent:.0f}%"


def counted(number: int, noun: str) -> str:
    """'1 build', '3 builds', '2 passes'."""
    if number == 1:
        return f"1 {noun}"
    if noun.endswith("y") and noun[-2:-1] not in "aeiou":
        return f"{number} {noun[:-1]}ies"
    return f"{number} {noun}{'es' if noun.endswith(('s', 'x', 'ch', 'sh')) else 's'}"
