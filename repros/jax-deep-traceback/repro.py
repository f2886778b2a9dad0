import jax
import numpy as np

doubled = jax.jit(lambda x: 2 * x)


def nested(depth: int) -> float:
    return nested(depth - 1) if depth else float(doubled(1.0))


doubled(1.0)  # Compiles it.


def step() -> float:
    batch = np.ones(2**12)
    return nested(600) * batch[0]
