import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

pool = ProcessPoolExecutor(1)
pool.submit(int).result()


def step() -> "Iterator[str]":
    pool.submit(bytearray, 32 * 2**20).result()
    time.sleep(0.5)
    yield "idle"
