import numpy as np


def step() -> str:
    try:
        np.nested_iters([1.0, 2.0, 3.0], [[3], [4]])
    except ValueError as error:
        return str(error)
    raise AssertionError("the axes were meant to be refused")
