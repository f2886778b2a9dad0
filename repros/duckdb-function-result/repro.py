import duckdb

CONNECTION = duckdb.connect(config={"threads": 1})


def padded(number: int) -> str:
    return str(number).rjust(1000)


CONNECTION.create_function("padded", padded)


def step() -> int:
    return CONNECTION.execute("select sum(length(padded(n))) from range(100) t(n)").fetchall()[0][0]
