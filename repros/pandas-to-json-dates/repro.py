import pandas as pd

FRAME = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=100, freq="h", tz="UTC")})


def step() -> int:
    return len(FRAME.to_json(date_format="iso"))
