import numpy as np

MATRIX = np.ones((4, 100))


def step() -> np.ndarray:
    return np.add.reduce(MATRIX, out=np.empty(100))
