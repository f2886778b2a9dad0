import io

from pyarrow import csv

TEXT = ("x,y\n" + "".join(f"{row},{row / 4}\n" for row in range(20_000))).encode()
OPTIONS = csv.ReadOptions(use_threads=False)


def rows() -> int:
    table = csv.read_csv(io.BytesIO(TEXT), OPTIONS)
    return table.num_rows


def step() -> int:
    return rows()
