"""The tidy table: a row for each sample of each run, and a column for each counter."""

import csv
import io
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

from leaklab.counters import COUNTERS
from leaklab.measure.result import RunRecord
from leaklab.measure.samples import SAMPLE_COLUMNS, Sample, own_counters
from leaklab.report.records import DamagedError

_OF_THE_RUN = ("case", "scale", "target", "arm", "repeat")
TIDY_COLUMNS = (*_OF_THE_RUN, *SAMPLE_COLUMNS)
_TYPES = {"time_s": "float64", "kind": "str", "step": "int64", "phase": "str"}
_TYPES |= dict.fromkeys(COUNTERS, "float64")
Labelled = tuple[Path, tuple[object, ...]]
"""A run's record, and the run's part of each of its rows."""


def labelled(path: Path, record: RunRecord) -> Labelled:
    return path, tuple(getattr(record, name) for name in _OF_THE_RUN)


def samples_of(paths: Sequence[Path], records: Sequence[RunRecord]) -> pd.DataFrame:
    """Of stored runs. They are parsed as one, which is faster than one by one."""
    text = "".join(tidy_csv([labelled(*run) for run in zip(paths, records, strict=True)]))
    try:
        table = _parsed(text)
    except (ValueError, OverflowError):
        if len(paths) == 1:
            raise DamagedError(paths[0].with_suffix(".csv")) from None
        return pd.concat(samples_of([p], [r]) for p, r in zip(paths, records, strict=True))
    finished = table.loc[table["kind"] == "step", ["arm", "repeat", "step"]]
    arms, repeats, steps = finished.to_numpy().T
    for path, record in zip(paths, records, strict=True):
        own = steps[(arms == record.arm) & (repeats == record.repeat)]
        if len(own) != record.sampled_steps or min(np.diff([0, *own, record.steps + 1])) <= 0:
            cause = f"does not have its run's {record.steps} steps"
            raise DamagedError(path.with_suffix(".csv"), cause)
    return table


def _parsed(text: str) -> pd.DataFrame:
    own = own_counters(text.partition("\n")[0].split(","))
    types = dict.fromkeys(_OF_THE_RUN, "str") | {"repeat": "int64"} | _TYPES
    types |= dict.fromkeys(own, "float64")
    table = pd.read_csv(io.StringIO(text), dtype=types, keep_default_na=False, na_values=[""])
    return table.copy()  # which joins its columns into blocks, and so speeds up all that follows


def tidy_csv(runs: Sequence[Labelled]) -> Iterator[str]:
    """Its header, and then the rows of one run at a time."""
    paths = [path.with_suffix(".csv") for path, _ in runs]
    own = own_counters(name for path in paths for name in next(_rows(path), []))
    yield ",".join([*TIDY_COLUMNS, *own]) + "\n"
    for path, (_, labels) in zip(paths, runs, strict=True):
        header, *rows = _rows(path)
        if not {"time_s", "kind", "step"} <= {*header} or {*map(len, rows)} - {len(header)}:
            raise DamagedError(path)
        places = {name: index for index, name in enumerate([*header, *_OF_THE_RUN])}
        pick = itemgetter(*(places.get(name, -1) for name in (*TIDY_COLUMNS, *own)))
        text, more = io.StringIO(), [*map(str, labels), ""]
        csv.writer(text, lineterminator="\n").writerows(pick(row + more) for row in rows)
        yield text.getvalue()


def _rows(path: Path) -> Iterator[list[str]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            yield from csv.reader(stream)
    except (ValueError, csv.Error):
        raise DamagedError(path) from None


def table_of(record: RunRecord, samples: Sequence[Sample]) -> pd.DataFrame:
    """Of a run that is not stored."""
    run = record.model_dump(include=set(_OF_THE_RUN))
    rows = [
        {**run, "time_s": s.time_s, "kind": s.kind, "step": s.step, "phase": s.phase, **s.counters}
        for s in samples
    ]
    own = own_counters(name for sample in samples for name in sample.counters)
    return pd.DataFrame(rows, columns=[*TIDY_COLUMNS, *own]).astype(_TYPES)
