"""One task: trace a model, compile it with TVM and run it."""

import os

import torch
import torchvision
import tvm
from tvm import relay
from tvm.contrib import graph_executor


def compile_and_run(name: str, batch: int) -> list[float]:
    torch.manual_seed(0)
    if name.startswith("dense-"):
        width, depth = map(int, name.removeprefix("dense-").split("x"))
        network = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(depth)))
        data = torch.randn(batch, width)
    else:
        network = torchvision.models.get_model(name)
        data = torch.randn(batch, 3, 224, 224)
    traced = torch.jit.trace(network.eval(), data)
    model, params = relay.frontend.from_pytorch(traced, [("input0", data.shape)])
    with tvm.transform.PassContext(opt_level=3):
        factory = relay.build(model, target=os.environ["LEAKLAB_TARGET"], params=params)
    executor = graph_executor.GraphModule(factory["default"](tvm.cpu()))
    executor.run(input0=data.numpy())
    return executor.get_output(0).numpy().ravel().tolist()
