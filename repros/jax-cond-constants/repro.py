from collections.abc import Generator

import jax
import numpy as np


def first_or_last(length: int) -> float:
    table = jax.device_put(np.ones(length, np.float32))
    return float(jax.lax.cond(True, lambda: table[0], lambda: table[-1]))


first_or_last(16)  # Starts the compiler.


def step() -> Generator[str, None, float]:
    value = first_or_last(2**23)
    yield "idle"
    return value
