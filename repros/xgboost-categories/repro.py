import pandas as pd
import xgboost

FRAME = pd.DataFrame({"city": pd.Categorical([f"city {n % 50}" for n in range(2000)])})


def step() -> int:
    return xgboost.DMatrix(FRAME, enable_categorical=True, nthread=1).num_row()
