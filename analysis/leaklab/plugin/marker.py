"""Read the arguments of the `no_leak` marker."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pytest

from leaklab.errors import InputError
from leaklab.experiment.model import DEFAULT_TIME_BUDGET_S
from leaklab.experiment.quantities import parse_duration, parse_size
from leaklab.flags import parse_flag
from leaklab.plugin import MARKER


@dataclass(frozen=True)
class MarkerOptions:
    allow: float = 0
    """Bytes per call."""
    budget: float = DEFAULT_TIME_BUDGET_S
    steps: float | None = None
    memory: float | None = None


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "allow": parse_size,
    "budget": parse_duration,
    "steps": lambda value: value,
    "memory": parse_size,
}


def options_of(markers: Sequence[pytest.Mark], config: pytest.Config) -> MarkerOptions:
    """Join the markers' arguments. The closest marker comes first, and overrules the others."""
    given = {"budget": config.getini("leaklab_budget") or None}
    for marker in reversed(markers):
        if marker.args or marker.kwargs.keys() - _PARSERS.keys():
            raise InputError(f"{MARKER} takes only the keywords {', '.join(_PARSERS)}. Correct it.")
        given |= marker.kwargs
    return MarkerOptions(
        **{k: _number(k, value) for k, value in given.items() if value is not None}
    )


def _number(name: str, typed: object) -> float:
    value = parse_flag(f"{MARKER}, {name}", _PARSERS[name], typed)
    is_number = isinstance(value, int | float) and math.isfinite(value)
    if not is_number or value < 0 or (value == 0 and name != "allow"):
        raise InputError(f"{MARKER}, {name}: {typed!r} is not a positive number. Correct it.")
    return float(value)
