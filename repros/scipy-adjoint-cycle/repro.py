import numpy as np
from scipy.sparse.linalg import aslinearoperator


def step() -> np.ndarray:
    return aslinearoperator(np.ones((300, 300))).H @ np.ones(300)
