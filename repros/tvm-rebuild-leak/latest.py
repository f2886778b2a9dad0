"""The same loop on a TVM without Relay: compile with Relax, and create its virtual machine."""

import os

import numpy
import tvm
from devices import target_and_device
from tvm import relax


def dense() -> "tuple[tvm.IRModule, numpy.ndarray]":
    """The layer of models.py, with the same numbers."""
    random = numpy.random.default_rng(0)
    data, weight, bias = (random.random(s, "float32") for s in ((1, 2048), (2048, 2048), (2048,)))
    builder, given = (
        relax.BlockBuilder(),
        relax.Var("input0", relax.TensorType(data.shape, "float32")),
    )
    with builder.function("main", [given]):
        with builder.dataflow():
            layer = builder.emit_output(
                relax.op.linear(given, relax.const(weight), relax.const(bias))
            )
        builder.emit_func_output(layer)
    return builder.get(), data


def from_torchvision(name: str) -> "tuple[tvm.IRModule, numpy.ndarray]":
    import torch
    import torchvision
    from tvm.relax.frontend.torch import from_exported_program

    torch.manual_seed(0)
    network, data = torchvision.models.get_model(name).eval(), torch.randn(1, 3, 224, 224)
    exported = torch.export.export(network, (data,))
    return from_exported_program(exported, unwrap_unit_return_tuple=True), data.numpy()


target, device = target_and_device(os.environ["LEAKLAB_TARGET"])
model, data = dense() if os.environ["MODEL"] == "dense" else from_torchvision(os.environ["MODEL"])


def step() -> "numpy.ndarray | None":
    with target:
        executable = tvm.compile(model, target=target)
    if device is None:
        return None
    machine = relax.VirtualMachine(executable, device)
    return machine["main"](tvm.runtime.tensor(data, device)).numpy()
