import ctypes
import os
from collections.abc import Generator

import dask.array as da


def shuffle(side: int) -> float:
    columns = da.ones((side, side), chunks=(side, 100))
    rows = (columns + 1).rechunk((100, side))
    return float(rows.sum().compute(scheduler="threads", num_workers=2))


shuffle(200)  # Starts the threads.


def step() -> Generator[str, None, float]:
    total = shuffle(5000)
    if os.environ["TRIM"] == "yes":
        ctypes.CDLL(None).malloc_trim(0)
    yield "idle"
    return total
