"""Results that a release has stored open whole. Nothing below tests/formats is ever rewritten."""

import csv
import json

import pytest
from pydantic_core import to_jsonable_python
from small_cases import ROOT, comparisons, in_process

from leaklab.store.store import cells_in

STORED = ROOT / "tests/formats/1"


def holds(read, stored):
    """A later release may add keys."""
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


@pytest.mark.slow
def test_every_value_of_format_1_is_read():
    (stored,) = cells_in(STORED)
    read = {"cell.json": stored.cell}
    for name, record in zip(stored.cell.runs, stored.records, strict=True):
        read |= {name: record, name.replace(".json", ".trace.json"): stored.traces[record.arm]}
    assert len(read) == 5
    for path in stored.folder.glob("*.json"):
        assert holds(to_jsonable_python(read[path.name]), json.loads(path.read_text())), path


def test_format_1_renders_with_its_verdict_trace_and_every_sample(tmp_path):
    assert in_process("report", STORED, cwd=tmp_path).returncode == 0
    entry = comparisons(tmp_path)["attrs-linecache"]
    assert (entry["verdict"], entry["before"]["steps"]) == ("fixed", 200)
    assert entry["before"]["rate"]["per_step"] == pytest.approx(1620, rel=0.05)
    assert entry["before"]["share_explained"] > 0.5
    rows = list(csv.DictReader((tmp_path / "reports/latest/samples.csv").open()))
    for arm in ("before", "after"):
        (path,) = STORED.rglob(f"{arm}.*.csv")
        assert holds([row for row in rows if row["arm"] == arm], [*csv.DictReader(path.open())])


def test_a_comparison_says_when_its_runs_had_different_machines(tmp_path):
    in_process("report", STORED, cwd=tmp_path)
    assert "machine" not in comparisons(tmp_path)["attrs-linecache"]["reason"]
    (path,) = tmp_path.glob("reports/**/after.*-1.json")
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"host": record["host"] | {"cpu": "another"}}))
    in_process("report", cwd=tmp_path)
    reason = comparisons(tmp_path)["attrs-linecache"]["reason"]
    assert reason.endswith("Its runs were made on different kinds of machine.")
