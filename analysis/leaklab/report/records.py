"""The files of stored results, and whether each is whole. Planning reads them, so no pandas."""

import json
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import StringConstraints, ValidationError

from leaklab.cases.fields import Record, ScaleName, TargetName
from leaklab.cases.model import Case
from leaklab.errors import InputError
from leaklab.measure.result import FORMAT, Host, RunRecord
from leaklab.trace.model import Trace

FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]
Stored = TypeVar("Stored", bound=Record)


class DamagedError(InputError):
    def __init__(self, path: Path, cause: str | None = None) -> None:
        super().__init__(path, cause)

    def __str__(self) -> str:
        path, cause = self.args
        return f"{path}: {cause or 'is damaged'}. Restore it, or measure again with `leaklab run`."


class Cell(Record):
    """All that a page needs beside the runs, so that results open without the case's folder."""

    format: Literal[1] = 1
    case: FileName
    scale: ScaleName
    target: TargetName
    definition: Case
    sources: dict[str, str]
    command: str
    runs: tuple[FileName, ...]
    not_run: str


class TraceRecord(Record):
    format: Literal[1] = 1
    leaklab: str
    started: str
    reproduction_sha256: str
    host: Host
    trace: Trace


def read_stored(path: Path, model: type[Stored]) -> Stored:
    try:
        return model.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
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
