"""Import a model into Relay once; then build it and create its executor, again and again."""

import os

import models
import numpy
import tvm
from backend import can_run, target_and_device
from tvm import relay
from tvm.contrib import graph_executor

TARGET = os.environ["LEAKLAB_TARGET"]
CREATE_EXECUTOR = os.environ["CREATE_EXECUTOR"] == "yes"
DISABLED_PASSES = os.environ.get("DISABLED_PASSES", "").split()
MODEL = os.environ["MODEL"]

target, device = target_and_device(TARGET)
model, params, data = (
    models.dense(1, 2048, 2048) if MODEL == "dense" else models.from_torchvision(MODEL, 1)
)


def step() -> "numpy.ndarray | None":
    with tvm.transform.PassContext(opt_level=3, disabled_pass=DISABLED_PASSES):
        factory = relay.build(model, target=target, params=params)
    if not CREATE_EXECUTOR:
        return None
    executor = graph_executor.GraphModule(factory["default"](device))
    if not can_run(TARGET):
        return None
    executor.run(input0=data)
    return executor.get_output(0).numpy()
