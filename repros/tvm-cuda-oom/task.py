"""One task: make a model with random weights, compile it, create its executor and run it."""

import os

import models
import tvm
from backend import can_run, target_and_device
from tvm import relay
from tvm.contrib import graph_executor

TARGET = os.environ["LEAKLAB_TARGET"]
target, device = target_and_device(TARGET)


def compile_and_run(name: str, batch: int) -> list[float]:
    model, params, data = (
        models.dense(batch, 8192, 4096) if name == "dense" else models.from_torchvision(name, batch)
    )
    with tvm.transform.PassContext(opt_level=3):
        factory = relay.build(model, target=target, params=params)
    executor = graph_executor.GraphModule(factory["default"](device))
    if not can_run(TARGET):
        return []
    executor.run(input0=data)
    return executor.get_output(0).numpy().ravel().tolist()
