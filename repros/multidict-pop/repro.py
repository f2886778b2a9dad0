from multidict import MultiDict


def step() -> list[str]:
    query = MultiDict((f"page{n}", f"value {n}") for n in range(8))
    return [query.pop(f"page{n}") for n in range(8)]
