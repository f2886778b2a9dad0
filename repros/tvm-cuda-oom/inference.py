"""One task: trace a model, compile it with TVM and run it."""

import torch
import torchvision
import tvm
from backend import target_and_device
from tvm import relay
from tvm.contrib import graph_executor


def compile_and_run(name: str, batch: int, target_name: str) -> list[float]:
    target, device = target_and_device(target_name)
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
        factory = relay.build(model, target=target, params=params)
    if device is None:
        return []
    executor = graph_executor.GraphModule(factory["default"](device))
    executor.run(input0=data.numpy())
    return executor.get_output(0).numpy().ravel().tolist()
