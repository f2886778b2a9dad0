from pathlib import Path

import pytest

from leaklab.scrub import scrub
from leaklab.store.samples import phase_label
from leaklab.units import amount, share


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ('File "/srv/my cases/x/repro.py", line 3', 'File "<case>/repro.py", line 3'),
        ("cannot open /data/ann/model.bin", "cannot open <path>/model.bin"),
        ("GET https://ann:pw@mirror.example/simple failed", "GET <url> failed"),
        ("sent hunter2hunter2", "sent <secret>"),
        ("\x1b[31m3/4 done\x1b[0m", "3/4 done"),
    ],
)
def test_a_log_keeps_nothing_private(monkeypatch, text, scrubbed):
    monkeypatch.setenv("SOME_TOKEN", "hunter2hunter2")
    assert scrub(text, {"case": Path("/srv/my cases/x")}) == scrubbed


def test_a_phase_is_never_a_spreadsheet_formula():
    assert phase_label("\t=SUM(A1)\n") == "'=SUM(A1)"


def test_amounts_and_shares_read_as_people_write_them():
    assert [amount(n) for n in (0, 1536, 1490 * 2**20)] == ["0 bytes", "1.5 KiB", "1490 MiB"]
    assert [share(n) for n in (0.5, 0.998, 0.99999)] == ["50%", "99.8%", "over 99.9%"]
