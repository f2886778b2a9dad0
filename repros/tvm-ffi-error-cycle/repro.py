import numpy as np
import tvm_ffi

OPTIONS = tvm_ffi.Map({"unroll": 4})


def layer() -> float:
    activations = np.ones(2**15)
    return float(activations[0] * OPTIONS.get("scale", 2))


def step() -> float:
    return layer()
