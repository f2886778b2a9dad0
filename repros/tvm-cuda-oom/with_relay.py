"""One task on TVM 0.19: trace a model, compile it for llvm and run it."""

import torch
import tvm
from networks import network_and_input
from tvm import relay
from tvm.contrib import graph_executor


def compile_and_run(name: str, batch: int) -> list[float]:
    network, data = network_and_input(name, batch)
    traced = torch.jit.trace(network, data)
    model, params = relay.frontend.from_pytorch(traced, [("input0", data.shape)])
    with tvm.transform.PassContext(opt_level=3):
        factory = relay.build(model, target="llvm", params=params)
    executor = graph_executor.GraphModule(factory["default"](tvm.cpu()))
    executor.run(input0=data.numpy())
    return executor.get_output(0).numpy().ravel().tolist()
