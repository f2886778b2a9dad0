from collections.abc import Iterable, Iterator

from pydantic import BaseModel


class Batch(BaseModel):
    rows: Iterable[int]


class Loader:
    def __init__(self) -> None:
        self.batch = Batch(rows=self)

    def __iter__(self) -> Iterator[int]:
        return iter(range(3))


def step() -> int:
    return sum(Loader().batch.rows)
