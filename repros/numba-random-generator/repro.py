import numba
import numpy as np

GENERATOR = np.random.default_rng(0)


@numba.njit
def draw(generator: np.random.Generator) -> float:
    return generator.random()


draw(GENERATOR)  # Compiles it.


def step() -> float:
    return draw(GENERATOR)
