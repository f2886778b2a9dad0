import pyarrow as pa


def step() -> str:
    records = [{"id": row, "words": [f"word {row} {n}" for n in range(5)]} for row in range(20)]
    return str(pa.array(records).type)
