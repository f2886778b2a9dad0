"""The kinds of value in a case file, and the spellings that each accepts."""

import math
import re
from typing import Annotated, Any, Literal

import humanfriendly
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    WithJsonSchema,
)

MAX_REPEATS = 100


class Record(BaseModel):
    """Immutable data in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _target(value: Any) -> Any:
    return "llvm" if _lower(value) == "cpu" else _lower(value)


def _size(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return humanfriendly.parse_size(value)
    except (humanfriendly.InvalidSize, OverflowError):
        raise ValueError(f"{value!r} is not a size; write one like 512MiB or 2GB") from None


def _duration(value: Any) -> Any:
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


def _name(value: str) -> str:
    plain = value.replace("-", "").replace("_", "")
    if not (plain.isascii() and plain.isalnum() and value[0].isalnum() and len(value) <= 64):
        raise ValueError(f"{value!r} is not a name; use up to 64 letters, digits, - and _")
    return value


def _link(value: str) -> str:
    if not value.lower().startswith(("https://", "http://")):
        raise ValueError(f"{value!r} is not a link; it must start with https:// or http://")
    return value


def _variables(values: dict[str, str]) -> dict[str, str]:
    for name, value in values.items():
        if not (name.isascii() and name.isidentifier()) or "\0" in value:
            raise ValueError(f"{name!r} cannot be an environment variable; rename it")
        if name.startswith("LEAKLAB_"):
            raise ValueError(f"{name} starts with LEAKLAB_, which leaklab sets; rename it")
    return values


_TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "number", "boolean"]})
AnyCase = BeforeValidator(_lower)

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Name = Annotated[str, AnyCase, AfterValidator(_name)]
Link = Annotated[Text, AfterValidator(_link)]
Size = Annotated[int, Field(gt=0, lt=2**60), BeforeValidator(_size), _TEXT_OR_NUMBER]
Duration = Annotated[float, Field(gt=0), BeforeValidator(_duration), _TEXT_OR_NUMBER]
Repeats = Annotated[int, Field(ge=1, le=MAX_REPEATS)]
Variables = Annotated[dict[str, Annotated[str, _TEXT_OR_NUMBER]], AfterValidator(_variables)]

TargetName = Annotated[
    Literal["llvm", "cuda"],
    BeforeValidator(_target),
    WithJsonSchema({"enum": ["llvm", "cpu", "cuda"]}),
]
ScaleName = Annotated[Literal["quick", "faithful"], AnyCase]
Question = Annotated[Literal["growth", "retention", "budget"], AnyCase]
Evidence = Annotated[
    Literal["released", "patched", "forward-ported", "script", "workaround", "emulated"], AnyCase
]
DecidedVerdict = Literal[
    "fixed", "reduced", "not-fixed", "regressed", "not-reproduced", "breaks-behaviour"
]
