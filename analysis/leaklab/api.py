"""Offer `check`, `verify` and `load` to programs. This is public: add to it, and change nothing."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from leaklab.errors import InputError
from leaklab.experiment.model import DecidedVerdict, MetricKind
from leaklab.runner.display import Display
from leaklab.scripts.runs import run_script
from leaklab.scripts.script import make_script
from leaklab.store.layout import DEFAULT_OUTPUT
from leaklab.verdict.model import Agreement

if TYPE_CHECKING:
    import pandas as pd

Place = str | os.PathLike[str]
Specs = Place | Sequence[Place]


class Options(TypedDict, total=False):
    """The flags of the same names. `packages` is --with, and `arguments` are the words after --."""

    python: Place
    packages: Specs
    arguments: Sequence[str]
    env: Mapping[str, str]
    every: float
    match: str
    protocol: bool
    loop: int
    request: str
    client: str
    budget: float
    steps: int
    memory: int | str
    timeout: float


@dataclass(frozen=True)
class Rate:
    """Growth per step, with its 95% interval."""

    per_step: float
    low: float
    high: float
    unit: Literal["bytes", "count"]


@dataclass(frozen=True)
class Check:
    verdict: Literal["leak", "no-leak", "inconclusive", "error", "measured"]
    reason: str
    steps: int
    resource: str | None
    shape: str | None
    rate: Rate | None
    detectable_per_step: float | None
    seconds_per_step: float | None
    unseen: tuple[str, ...]
    log_tail: str | None
    held_by: str | None = None
    caches: tuple[Mapping[str, Any], ...] = field(default=(), hash=False)
    references: tuple[Mapping[str, Any], ...] = field(default=(), hash=False)
    garbage_per_step: float | None = None
    resident_growth: float | None = None
    loop: Mapping[str, Any] | None = field(default=None, hash=False)
    levels: Mapping[str, Sequence[float]] | None = field(default=None, hash=False)
    kept_files: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    proof: str | None = None
    lost_per_step: float | None = None


@dataclass(frozen=True)
class Verification:
    verdict: DecidedVerdict | Literal["inconclusive", "error"]
    reason: str
    share_removed: float | None
    outputs: Agreement
    before: Check
    after: Check
    question: MetricKind = "growth"
    saving: Mapping[str, Any] | None = field(default=None, hash=False)


@dataclass(frozen=True)
class Tables:
    samples: "pd.DataFrame"
    """A row for each sample of each run."""
    verdicts: "pd.DataFrame"
    """A row for each comparison."""


def check(script: Place | None, **options: Unpack[Options]) -> Check:
    """Tell whether a script leaks. With no script, `arguments` are a command.

    A run that fails is the verdict "error". Bad input raises InputError, and an environment that
    cannot be built raises LeaklabError.
    """
    return _check(_run(script, {}, options))


def verify(
    script: Place | None,
    *,
    before: Specs = (),
    after: Specs = (),
    question: MetricKind = "growth",
    repo: Place | None = None,
    **options: Unpack[Options],
) -> Verification:
    """Tell whether a fix works. Failures are reported as by `check`."""
    if not (before or after or repo):
        raise InputError("Say what to compare, with before, after or repo.")
    data = _run(script, {"before": before, "after": after}, options, question=question, repo=repo)
    data |= {arm: _check(data[arm]) for arm in ("before", "after")}
    return Verification(**{key.name: data[key.name] for key in fields(Verification)})


def load(folder: Place = DEFAULT_OUTPUT) -> Tables:
    """Load the tables of a report or of stored results. Bad input raises InputError."""
    from leaklab.tables.aggregate import load_tables  # pandas is slow to import

    return Tables(*load_tables(Path(folder).expanduser()))


def _run(
    script: Place | None, arms: Mapping[str, Specs], options: Options, **more: object
) -> dict[str, Any]:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    rest: dict[str, Any] = {**options, **more}
    given = {"with": rest.pop("packages", ()), **arms}
    specs = {flag: _specs(typed) for flag, typed in given.items()}
    made = make_script(script, rest.pop("arguments", ()), rest.pop("python", None), specs, rest)
    return run_script(made, Display()).as_json()


def _specs(typed: Specs) -> list[str]:
    listed = [typed] if isinstance(typed, str | os.PathLike) else typed
    # A path object is never a package's name, even where it has lost its "./".
    return [spec if isinstance(spec, str) else os.path.abspath(spec) for spec in listed]  # noqa: PTH100


def _check(data: Mapping[str, Any]) -> Check:
    data = {**data, "rate": data["rate"] and Rate(**data["rate"])}
    data |= {name: tuple(data[name]) for name in ("caches", "references", "kept_files", "notes")}
    return Check(**{key.name: data[key.name] for key in fields(Check)})
