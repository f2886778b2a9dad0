import io

import pandas as pd

TABLE = "x,y,z\n" + "".join(f"{row},{row / 4},{row % 7}\n" for row in range(2000))


def step() -> int:
    return sum(pd.read_csv(io.StringIO(TABLE), engine="c").size for _ in range(20))
