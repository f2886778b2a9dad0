"""Load an exported model and create its executor, as a server does; then create a second one."""

import os
import zlib
from collections.abc import Generator
from pathlib import Path

import numpy
import tvm
from backend import can_run, target_and_device
from tvm.contrib import graph_executor

TARGET = os.environ["LEAKLAB_TARGET"]
MODEL = str(Path(os.environ["LEAKLAB_PREPARED"], "model.so"))
DROP_FACTORY = os.environ["DROP_FACTORY"] == "yes"
_, device = target_and_device(TARGET)
factories, executors = [], []


def checksum_of_weights(executor: graph_executor.GraphModule) -> int:
    weights = set(range(executor.get_num_inputs())) - {executor.get_input_index("input0")}
    return sum(zlib.crc32(executor.get_input(index).numpy()) for index in weights)


def step() -> Generator[str, None, "numpy.ndarray | int"]:
    if not factories:
        factories.append(tvm.runtime.load_module(MODEL))
        yield "loaded"
    executor = graph_executor.GraphModule(factories[0]["default"](device))
    executors.append(executor)
    yield "executor created"
    if DROP_FACTORY:
        factories.clear()
    if len(executors) == 1:
        yield "ready to serve"
    if not can_run(TARGET):
        return checksum_of_weights(executor)
    shape = executor.get_input("input0").shape
    executor.run(input0=numpy.random.default_rng(0).normal(size=shape).astype("float32"))
    return executor.get_output(0).numpy()
