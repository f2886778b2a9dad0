"""The judge on labelled curves from real runs. `make bench-curves` prints the scores."""

import pytest
from small_cases import ROOT


@pytest.mark.parametrize(
    ("source", "least", "undecided"),
    [("archive", 250, 0), ("published", 40, 0), ("curves", 250, 7)],
)
def test_no_curve_gets_a_wrong_verdict(monkeypatch, source, least, undecided):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import curves

    outcomes = {curve.name: curve.outcome() for curve in curves.load(source)}
    assert len(outcomes) >= least
    assert [name for name, o in outcomes.items() if o in ("miss", "false alarm")] == []
    assert [*outcomes.values()].count("undecided") <= undecided
