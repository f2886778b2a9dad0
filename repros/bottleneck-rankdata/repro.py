import bottleneck
import numpy as np


def step() -> np.ndarray:
    return bottleneck.rankdata(np.asfortranarray(np.arange(64.0).reshape(8, 8)))
