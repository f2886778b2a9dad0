from multidict import CIMultiDict


def step() -> list[str]:
    return [name.lower() for name in CIMultiDict({f"Trace-{n}": "on" for n in range(8)})]
