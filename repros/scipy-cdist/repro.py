import numpy as np
from scipy.spatial.distance import cdist


def step() -> np.ndarray:
    points = np.arange(600.0).reshape(60, 10)
    return cdist(points, points + 1)
