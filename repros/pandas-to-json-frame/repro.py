import numpy as np
import pandas as pd


def step() -> int:
    return len(pd.DataFrame({name: np.arange(500.0) for name in "abc"}).to_json())
