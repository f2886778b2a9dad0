import pyarrow as pa

CHUNK = pa.array([{"id": n, "label": f"row {n}"} for n in range(100)])
COLUMN = pa.chunked_array([CHUNK] * 4)


def step() -> int:
    return len(COLUMN.to_pandas())
