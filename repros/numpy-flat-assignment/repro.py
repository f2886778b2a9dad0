import numpy as np


def step() -> np.ndarray:
    return np.eye(20)
