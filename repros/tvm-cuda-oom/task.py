"""One task: trace a model with random weights, compile it, create its executor and run it."""

import gc
import os

import torch
import torchvision
import tvm
from backend import can_run, target_and_device
from tvm import relay
from tvm.contrib import graph_executor

TARGET = os.environ["LEAKLAB_TARGET"]
target, device = target_and_device(TARGET)


def network_and_input(name: str, batch: int) -> tuple[torch.nn.Module, torch.Tensor]:
    torch.manual_seed(0)
    if name == "dense":
        return torch.nn.Linear(8192, 4096).eval(), torch.randn(batch, 8192)
    return torchvision.models.get_model(name).eval(), torch.randn(batch, 3, 224, 224)


def compile_and_run(name: str, batch: int) -> list[float]:
    network, data = network_and_input(name, batch)
    traced = torch.jit.trace(network, data)
    model, params = relay.frontend.from_pytorch(traced, [("input0", data.shape)])
    gc.collect()  # or the peak has one more copy of the weights in some runs, by chance
    with tvm.transform.PassContext(opt_level=3):
        factory = relay.build(model, target=target, params=params)
    executor = graph_executor.GraphModule(factory["default"](device))
    if not can_run(TARGET):
        return []
    executor.run(input0=data.numpy())
    return executor.get_output(0).numpy().ravel().tolist()
