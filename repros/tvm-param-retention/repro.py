"""Load an exported model and create its executor, as an inference server does."""

import os
from collections.abc import Generator
from pathlib import Path

import numpy
import tvm
from tvm.contrib import graph_executor

DROP_FACTORY = os.environ["DROP_FACTORY"] == "yes"


def step() -> Generator[str, None, numpy.ndarray]:
    factory = tvm.runtime.load_module(str(Path(os.environ["LEAKLAB_PREPARED"], "model.so")))
    yield "loaded"
    executor = graph_executor.GraphModule(factory["default"](tvm.cpu()))
    yield "executor created"
    if DROP_FACTORY:
        del factory
    yield "ready to serve"
    shape = executor.get_input("input0").shape
    executor.run(input0=numpy.random.default_rng(0).normal(size=shape).astype("float32"))
    return executor.get_output(0).numpy()
