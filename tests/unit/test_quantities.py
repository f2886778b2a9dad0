import pytest

from leaklab.curves.values import bytes_in
from leaklab.experiment.quantities import parse_size


@pytest.mark.parametrize(
    ("unit", "size"),
    [("M", 2**20), ("m", 2**20), ("Mi", 2**20), ("MiB", 2**20), ("MB", 10**6), ("G", 2**30)],
)
def test_a_unit_means_the_same_in_a_flag_and_in_a_curve(unit, size):
    assert parse_size(f"1{unit}") == parse_size(f"1 {unit}") == bytes_in(unit) == size
