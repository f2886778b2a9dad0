"""Make a model in Relay, with random weights and an input."""

import gc

import numpy
import tvm
from tvm import relay

Model = tuple[tvm.IRModule, dict[str, tvm.nd.NDArray], numpy.ndarray]


def dense(batch: int, inputs: int, outputs: int) -> Model:
    """One layer. It is written in Relay, as importing PyTorch would take longer than its builds."""
    random = numpy.random.default_rng(0)
    shapes = {"input0": (batch, inputs), "weight": (outputs, inputs), "bias": (outputs,)}
    data, weight, bias = (relay.var(name, shape=shape) for name, shape in shapes.items())
    layer = relay.nn.bias_add(relay.nn.dense(data, weight), bias)
    values = {name: random.random(shape, "float32") for name, shape in shapes.items()}
    params = {name: tvm.nd.array(values[name]) for name in ("weight", "bias")}
    return tvm.IRModule.from_expr(layer), params, values["input0"]


def from_torchvision(name: str, batch: int) -> Model:
    """Trace it, and import it into Relay, as the upstream reports do."""
    import torch
    import torchvision

    torch.manual_seed(0)
    network, data = torchvision.models.get_model(name).eval(), torch.randn(batch, 3, 224, 224)
    traced = torch.jit.trace(network, data)
    model, params = relay.frontend.from_pytorch(traced, [("input0", data.shape)])
    del network, traced
    gc.collect()  # or the peak has one more copy of the weights in some runs, by chance
    return model, params, data.numpy()
