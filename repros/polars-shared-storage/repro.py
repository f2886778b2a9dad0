import numpy as np
import polars as pl

VALUES = np.arange(8.0)


def step() -> int:
    return sum(pl.Series(VALUES).len() for _ in range(200))
