import numpy as np
import orjson


def step() -> bytes:
    labels = np.array(["cat", "dog"] * 20)
    return orjson.dumps(labels, default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)
