"""Parse sizes and durations as people type them. Anything but text is passed on."""

import math
import re
from typing import Any

import humanfriendly


def parse_size(value: Any) -> Any:
    """Read a size in bytes. MB is 10^6; MiB, Mi and a bare M, as top writes it, are 2^20."""
    if not isinstance(value, str):
        return value
    try:
        return humanfriendly.parse_size(re.sub(r"(?i)(?<=[\d\s.])([kmgt])i?\s*$", r"\1iB", value))
    except (humanfriendly.InvalidSize, OverflowError):
        raise ValueError(f"{value!r} is not a size; write one like 512MiB or 2GB") from None


def parse_duration(value: Any) -> Any:
    """Read a duration in seconds, such as 90, 90s or 10min."""
    if not isinstance(value, str):
        return value
    try:
        plain = re.fullmatch(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", value)
        seconds = (
            float(value) if plain else humanfriendly.parse_timespan(re.sub(r"^\.", "0.", value))
        )
    except (humanfriendly.InvalidTimespan, OverflowError):
        seconds = math.nan
    if not math.isfinite(seconds):
        raise ValueError(f"{value!r} is not a duration; write one like 90s or 10min")
    return seconds
