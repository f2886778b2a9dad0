"""Write and read samples.csv, which has a row for each sample and a column for each counter."""

import io
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from leaklab.counters import COUNTERS
from leaklab.probe.text import decode_text
from leaklab.store.runs import Run
from leaklab.store.samples import SAMPLE_COLUMNS, own_counters
from leaklab.store.store import StoredCell

_OF_THE_RUN = ("case", "scale", "target", "arm", "repeat")
COLUMNS = (*_OF_THE_RUN, *SAMPLE_COLUMNS)
_TYPES = dict.fromkeys(COLUMNS, "str") | dict.fromkeys(("repeat", "step"), "int64")
_TYPES |= dict.fromkeys(("time_s", *COUNTERS), "float64")
Labelled = tuple[Path, tuple[object, ...]]
"""A run's samples, and the run's part of each of its rows."""


def labelled_runs(stored: StoredCell) -> list[Labelled]:
    """List a cell's files of samples, each with the columns that name its run."""
    return [
        ((stored.folder / name).with_suffix(".csv"), (*stored.key, record.arm, record.repeat))
        for name, record in zip(stored.cell.runs, stored.records, strict=True)
    ]


def joined_csv(runs: Sequence[Labelled]) -> Iterator[str]:
    """Yield the table a run at a time, as text: one frame would take far more memory."""
    headers = {path: _header(path) for path, _ in runs}
    columns = [*SAMPLE_COLUMNS, *own_counters(itertools.chain(*headers.values()))]
    yield ",".join([*_OF_THE_RUN, *columns]) + "\n"
    for path, labels in runs:
        header = headers[path]
        if header == columns[: len(header)]:
            padding = "," * (len(columns) - len(header))
            lines = [line + padding for line in path.read_text("utf-8").splitlines()[1:]]
        else:
            table = pd.read_csv(path, dtype=str, na_filter=False).reindex(columns=columns)
            lines = table.to_csv(header=False, index=False).splitlines()
        start = ",".join(map(str, labels))
        yield "".join(f"{start},{line}\n" for line in lines)


def _header(path: Path) -> list[str]:
    with path.open("rb") as stream:
        return decode_text(stream.readline()).rstrip("\r\n").split(",")


def split_by_case(path: Path) -> tuple[str, dict[str, str]]:
    """Return the header and each case's rows, for whichever process draws that case."""
    with path.open(encoding="utf-8") as lines:
        header, cases = next(lines), itertools.groupby(lines, lambda line: line.partition(",")[0])
        return header, {case: "".join(rows) for case, rows in cases}


def read_samples(source: Path | io.StringIO) -> pd.DataFrame:
    """Read the table, with each column in its own type."""
    types = defaultdict(lambda: "float64", _TYPES)
    table = pd.read_csv(source, dtype=types, keep_default_na=False, na_values=[""])
    return table.copy()  # which joins its columns into blocks, and so speeds up all that follows


def samples_of(runs: Sequence[Run]) -> pd.DataFrame:
    """Return the same table for runs that are not in a report."""
    rows = [
        {name: getattr(run.record, name) for name in _OF_THE_RUN}
        | {"time_s": s.time_s, "kind": s.kind, "step": s.step, "phase": s.phase or None}
        | s.counters
        for run in runs
        for s in run.samples
    ]
    own = own_counters(name for row in rows for name in row)
    numbers = {name: kind for name, kind in _TYPES.items() if kind != "str"}
    return pd.DataFrame(rows, columns=[*COLUMNS, *own]).astype(numbers)


def at_steps(samples: pd.DataFrame) -> pd.DataFrame:
    """Keep the samples after set-up and after steps, when garbage has been collected."""
    return samples[samples["kind"].isin(["ready", "step"])]


def step_peaks(samples: pd.DataFrame) -> pd.DataFrame:
    """Return each counter's highest sample, for each step of each repeat."""
    return samples.groupby(["repeat", "step"], as_index=False).max(numeric_only=True)
