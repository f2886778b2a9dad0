import polars as pl

ORDERS = pl.DataFrame({"item": [1, 2, 3, 2]})
PRICES = pl.DataFrame({"item": [1, 2], "price": [9.5, 4.0]})


def step() -> int:
    return sum(ORDERS.join(PRICES, "item", "left").height for _ in range(100))
