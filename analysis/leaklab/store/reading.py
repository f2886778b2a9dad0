"""Read the files of stored results, or say which one is damaged."""

import csv
import functools
import json
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter

from leaklab.errors import InputError
from leaklab.probe.text import decode_text
from leaklab.store.runs import FORMAT, Run, RunRecord
from leaklab.store.samples import read_samples_csv

Stored = TypeVar("Stored")
_adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)


class DamagedError(InputError):
    def __init__(self, path: Path, cause: str | None = None) -> None:
        super().__init__(path, cause)

    def __str__(self) -> str:
        path, cause = self.args
        return f"{path}: {cause or 'is damaged'}. Restore it, or measure again with `leaklab run`."


def read_stored(path: Path, model: type[Stored]) -> Stored:
    """Read a JSON file as the model, or raise DamagedError."""
    try:
        text = decode_text(path.read_bytes())
        return cast(Stored, _adapter(model).validate_json(text))
    except OSError as error:
        raise DamagedError(path, error.strerror) from None
    except ValueError:
        refuse_later_format(path)
        raise DamagedError(path) from None


def refuse_later_format(path: Path) -> None:
    """Raise InputError if a later leaklab has written the file."""
    try:
        number = json.loads(path.read_bytes())["format"]
    except (OSError, ValueError, KeyError, TypeError):
        return
    if isinstance(number, int) and number > FORMAT:
        raise InputError(
            f"{path}: has format {number}, from a later leaklab. Upgrade, or use another folder."
        )


def read_record(path: Path) -> RunRecord:
    """Read a run's record, and check that its samples are all there."""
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
    """Read a run. Given its `record`, only the samples are read."""
    record, table = record or read_record(path), path.with_suffix(".csv")
    try:
        samples = read_samples_csv(table)
    except (ValueError, KeyError, csv.Error):
        raise DamagedError(table) from None
    steps = [sample.step for sample in samples if sample.kind == "step"]
    in_order = all(a < b for a, b in pairwise([0, *steps, record.steps + 1]))
    if len(steps) != record.sampled_steps or not in_order:
        raise DamagedError(table, f"does not have its run's {record.steps} steps")
    return Run(record, samples)
