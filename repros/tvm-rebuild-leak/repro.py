"""Import a model into Relay once; then build it and create its executor, again and again."""

import os

import numpy
import torch
import torchvision
import tvm
from backend import can_run, target_and_device
from tvm import relay
from tvm.contrib import graph_executor

TARGET = os.environ["LEAKLAB_TARGET"]
CREATE_EXECUTOR = os.environ["CREATE_EXECUTOR"] == "yes"
DISABLED_PASSES = os.environ.get("DISABLED_PASSES", "").split()
MODELS = {
    "resnet50": (torchvision.models.resnet50, (1, 3, 224, 224)),
    "dense": (lambda: torch.nn.Linear(2048, 2048), (1, 2048)),
}

target, device = target_and_device(TARGET)
torch.manual_seed(0)
make_model, shape = MODELS[os.environ["MODEL"]]
data = torch.randn(shape)
traced = torch.jit.trace(make_model().eval(), data)
model, params = relay.frontend.from_pytorch(traced, [("input0", shape)])


def step() -> "numpy.ndarray | None":
    with tvm.transform.PassContext(opt_level=3, disabled_pass=DISABLED_PASSES):
        factory = relay.build(model, target=target, params=params)
    if not CREATE_EXECUTOR:
        return None
    executor = graph_executor.GraphModule(factory["default"](device))
    if not can_run(TARGET):
        return None
    executor.run(input0=data.numpy())
    return executor.get_output(0).numpy()
