"""Read the files of stored results, or say which one is damaged."""

import csv
import functools
import itertools
import json
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from leaklab.errors import InputError
from leaklab.results.runs import FORMAT, Run, RunRecord
from leaklab.results.samples import Sample

Stored = TypeVar("Stored")
_adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)


class DamagedError(InputError):
    def __init__(self, path: Path, cause: str | None = None) -> None:
        super().__init__(path, cause)

    def __str__(self) -> str:
        path, cause = self.args
        return f"{path}: {cause or 'is damaged'}. Restore it, or measure again with `leaklab run`."


def read_stored(path: Path, model: type[Stored]) -> Stored:
    try:
        text = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        return cast(Stored, _adapter(model).validate_json(text))
    except OSError as error:
        raise DamagedError(path, error.strerror) from None
    except ValidationError:
        refuse_later_format(path)
        raise DamagedError(path) from None


def refuse_later_format(path: Path) -> None:
    try:
        number = json.loads(path.read_bytes())["format"]
    except (OSError, ValueError, KeyError, TypeError):
        return
    if isinstance(number, int) and number > FORMAT:
        raise InputError(
            f"{path}: has format {number}, from a later leaklab. Upgrade, or use another folder."
        )


def read_record(path: Path) -> RunRecord:
    """Of a run whose samples are all there."""
    record, table = read_stored(path, RunRecord), path.with_suffix(".csv")
    try:
        text = table.read_bytes()
    except OSError as error:
        raise DamagedError(table, error.strerror) from None
    if not text.endswith(b"\n") or record.sample_rows not in (None, text.count(b"\n") - 1):
        raise DamagedError(table, "is cut short")
    if text.count(b",step,") < record.sampled_steps:
        raise DamagedError(table, f"does not have its run's {record.steps} steps")
    return record


def read_run(path: Path, record: RunRecord | None = None) -> Run:
    """Given its `record`, only the samples are read."""
    record, table = record or read_record(path), path.with_suffix(".csv")
    try:
        with table.open(encoding="utf-8-sig", newline="") as stream:
            header, *rows = csv.reader(stream)
        samples = _samples(header, rows) if rows else []
    except (ValueError, KeyError, csv.Error):
        raise DamagedError(table) from None
    steps = [sample.step for sample in samples if sample.kind == "step"]
    in_order = all(a < b for a, b in pairwise([0, *steps, record.steps + 1]))
    if len(steps) != record.sampled_steps or not in_order:
        raise DamagedError(table, f"does not have its run's {record.steps} steps")
    return Run(record, samples)


def _samples(header: list[str], rows: list[list[str]]) -> list[Sample]:
    """Column by column, which is faster than row by row."""
    columns: Any = dict(zip(header, zip(*rows, strict=True), strict=True))
    times, steps = map(float, columns.pop("time_s")), map(int, columns.pop("step"))
    kinds, phases = columns.pop("kind"), columns.pop("phase", [""] * len(rows))
    counters: list[dict[str, int]] = [{} for _ in rows]
    for name, texts in columns.items():
        for row, text in itertools.compress(zip(counters, texts, strict=True), texts):
            row[name] = int(text)
    return [*map(Sample, times, kinds, steps, counters, phases)]
