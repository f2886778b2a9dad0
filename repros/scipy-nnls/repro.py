import numpy as np
from scipy.optimize import nnls

random = np.random.default_rng(0)
MATRIX, TARGET = random.random((60, 20)), random.random(60)


def step() -> np.ndarray:
    return nnls(MATRIX, TARGET)[0]
