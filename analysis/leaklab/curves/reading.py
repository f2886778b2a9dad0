"""Read a memory curve from a table, a log, or the output of mprof or Prometheus."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from leaklab.curves.model import Curve, ReadOptions
from leaklab.curves.tables import listed, pick, read_table
from leaklab.curves.values import NUMBER, UNIT, Sizes, seconds_of, sizes_of, unit_in
from leaklab.errors import InputError
from leaklab.probe.text import decode_text

MAX_BYTES = 32 * 2**20
MAX_LINE = 2000
_SIZE_IN_A_LINE = re.compile(rf"(?<![\w.,])({NUMBER} ?(?:{UNIT}))")
_UNIT_AFTER = re.compile(rf"\s*({UNIT})")
_STAMP = re.compile(r"\W{0,2}((?:\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d(?:[.,]\d+)?)")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_ABOUT_MEMORY = re.compile("mem|rss|resident|ram|heap|usage|used", re.IGNORECASE)
# A size with such a word before it is not the level.
_NO_LEVEL = re.compile("peak|max|hwm|limit|free|avail|virt|vms|vsz|delta|diff", re.IGNORECASE)
_STEP_NUMBER = re.compile(r"\W*([A-Za-z]{2,12})[ =#:]{1,3}(\d{1,15})\b(?![.,]\d)")


def read_curve(path: Path, reading: ReadOptions) -> Curve:
    """Read a file's curve. An error is a clause that has the file as its subject."""
    if not path.exists() or path.is_dir():
        raise InputError("is no file. Check the path.")
    with path.open("rb") as stream:
        saved = stream.read(MAX_BYTES + 1)
    if len(saved) > MAX_BYTES:
        raise InputError(f"is over {MAX_BYTES >> 20} MiB. Keep only the lines about memory.")
    text = _COLOUR.sub("", decode_text(saved, errors="replace"))
    if "\0" in text:
        raise InputError("is no text. Save a spreadsheet as CSV, and unpack an archive.")
    lines = [line[:MAX_LINE] for line in text.splitlines() if line.strip(" \t,;")]
    if not lines:
        raise InputError("is empty. Name a file with a curve of memory.")
    if reading.match:
        return _from_log(lines, reading)
    if re.match(r'\s*(\{|\[\s*[{"])', text):
        return _from_prometheus(text, reading)
    if any(re.match(r"MEM [\d.]+ [\d.]+$", line) for line in lines[:50]):
        return _from_mprof(lines)
    if lines[0].startswith(("# Elapsed time", "elapsed_time,nproc")):
        # psrecord writes MB for MiB.
        reading = ReadOptions(None, reading.column or "real", reading.unit or "MiB")
    return read_table(lines, reading) or _from_log(lines, reading)


def _from_mprof(lines: Sequence[str]) -> Curve:
    """With --multiprocess, each child's line follows its parent's."""
    times, sizes, processes, process = [], [], [], 0
    for line in lines:
        process += line.startswith("CMDLINE")
        if found := re.match(r"MEM (\d+\.?\d*) (\d+\.?\d*)$", line):
            sizes.append(float(found[1]))
            times.append(float(found[2]))
            processes.append(str(process))
        elif sizes and (found := re.match(r"CHLD \d+ (\d+\.?\d*) ", line)):
            sizes[-1] += float(found[1])
    read = Sizes(np.array(sizes) * 2**20, 0, "MiB")
    return Curve("mprof's samples", read, np.array(times), True, tuple(processes))


def _from_prometheus(text: str, reading: ReadOptions) -> Curve:
    try:
        answer: Any = json.loads(text)
        if "error" in answer:
            raise InputError(f"holds Prometheus's error {answer['error']!r}. Ask it again.")
        found = answer if isinstance(answer, list) else answer.get("data", answer)["result"]
        series = {
            _label(one.get("metric", {})): [(float(t), str(v)) for t, v in one["values"]]
            for one in found
        }
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(
            "is not the JSON of a Prometheus range query. Save the answer of /api/v1/query_range, "
            "or give --match for a log."
        ) from None
    series = {name: points for name, points in series.items() if points}
    if not series:
        raise InputError("has no series. Check the query and its range.")
    names = [pick([*series], reading.column, "series")] if reading.column else [*series]
    names.sort(key=lambda name: series[name][0][0])
    # A restart often starts a series with other labels, where the last one has ended.
    if any(series[a][-1][0] > series[b][0][0] for a, b in pairwise(names)):
        raise InputError(
            f"has {len(names)} series at once: {listed(names)}. Name one with --column."
        )
    points = [(name, *point) for name in names for point in series[name]]
    unit = reading.unit or unit_in(names[0].partition("{")[0]) or None
    sizes = sizes_of([value for _, _, value in points], "its series", unit)
    what = f"the series {names[0].partition('{')[0]}".strip()
    return Curve(
        what, sizes, np.array([t for _, t, _ in points]), True, tuple(p[0] for p in points)
    )


def _label(metric: dict[str, str]) -> str:
    labels = ",".join(f"{name}={value}" for name, value in metric.items() if name != "__name__")
    return f"{metric.get('__name__', '')}{{{labels}}}"


def _from_log(lines: Sequence[str], reading: ReadOptions) -> Curve:
    """Each line is a step, unless each has a time, or starts with a count such as 'batch 200'."""
    found = _matching(lines, reading.match) if reading.match else _with_a_size(lines)
    sizes = sizes_of([size for _, size in found], "its lines", reading.unit)
    stamps = [stamp[1] for line, _ in found if (stamp := _STAMP.match(line))]
    what = f"lines like {found[-1][0].strip()[:60]!r}"
    if len(set(stamps)) == len(found) > 1:
        return Curve(what, sizes, seconds_of([s.replace(",", ".") for s in stamps], ""), True)
    counts = [count for line, _ in found if (count := _STEP_NUMBER.match(line))]
    if len(counts) == len(found) > 1 and not any(map(_is_a_size, counts)):
        numbers = np.array([count[2] for count in counts], float)
        if (np.diff(numbers) > 0).mean() > 2 / 3:
            return Curve(what, sizes, numbers, step_name=counts[0][1].lower())
    return Curve(what, sizes)


def _is_a_size(count: re.Match[str]) -> bool:
    is_the_only_number = len(re.findall(NUMBER, count.string)) == 1
    return is_the_only_number or bool(_UNIT_AFTER.match(count.string, count.end()))


def _levels_in(line: str) -> list[str]:
    """List a line's sizes. Of several, a peak or a limit is left out."""
    parts = _SIZE_IN_A_LINE.split(line)
    sizes = parts[1::2]
    levels = [
        size for label, size in zip(parts[::2], sizes, strict=False) if not _NO_LEVEL.search(label)
    ]
    return levels or sizes


def _matching(lines: Sequence[str], match: str) -> list[tuple[str, str]]:
    """The size is in the pattern's last group that has a number, or else is the next number."""
    try:
        pattern = re.compile(match)
    except re.error as error:
        raise InputError(
            f"cannot be searched: --match is no regular expression ({error})."
        ) from None
    number, found = re.compile(NUMBER), []
    for line in lines:
        if hit := pattern.search(line):
            groups = [at for at in range(1, pattern.groups + 1) if number.search(hit[at] or "")]
            inside = [*number.finditer(line, *hit.span(groups[-1] if groups else 0))][-1:]
            after = _SIZE_IN_A_LINE.search(line, hit.end()) or number.search(line, hit.end())
            size = inside[0] if inside and (groups or not after) else after
            if size := size and number.match(line, size.start()):
                unit = _UNIT_AFTER.match(line, size.end())
                found.append((line, size[0] + (unit[1] if unit else unit_in(line[: size.start()]))))
    if not found:
        raise InputError(f"has no line with {match!r} and a number. Check the pattern.")
    return found


def _with_a_size(lines: Sequence[str]) -> list[tuple[str, str]]:
    """Lines of one form, with one size each. A line of another form may give the level at first."""
    forms: dict[str, list[int]] = defaultdict(list)
    for index, line in enumerate(lines):
        if _SIZE_IN_A_LINE.search(line):
            forms[re.sub(rf"\s*{NUMBER}\s*({UNIT})?", "#", line.strip())].append(index)
    counts = Counter({form: len(found) for form, found in forms.items()})
    repeated = [form for form, count in counts.items() if count > 1]
    repeated = [form for form in repeated if _ABOUT_MEMORY.search(form)] or repeated
    if len(repeated) != 1 or len(_levels_in(lines[forms[repeated[0]][0]])) > 1:
        nothing = "no table, and no repeated line with a size"
        cause = "several kinds of size" if repeated else nothing
        raise InputError(rf"has {cause}. Say where the number is, as in --match 'RSS: ([\d.]+)'.")
    taken = forms[repeated[0]]
    first_word = repeated[0].split()[0]
    earlier = [
        at[0] for form, at in forms.items() if form.split()[0] == first_word and at[0] < taken[0]
    ]
    return [(lines[at], _levels_in(lines[at])[0]) for at in (*earlier[-1:], *taken)]
