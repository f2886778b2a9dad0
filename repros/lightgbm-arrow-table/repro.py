import lightgbm
import numpy as np
import pyarrow as pa

ROWS = np.arange(2000.0).reshape(-1, 2)
MODEL = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(ROWS, ROWS[:, 0]), 2)
VALUES = ROWS[:, 0].tolist()


def step() -> np.ndarray:
    return MODEL.predict(pa.table({"a": VALUES, "b": VALUES}), num_threads=1)
