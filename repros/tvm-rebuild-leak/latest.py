"""The same loop on a TVM without Relay: compile with Relax, and create its virtual machine."""

import os

import numpy
import torch
import torchvision
import tvm
from devices import target_and_device
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program

MODELS = {
    "resnet50": (torchvision.models.resnet50, (1, 3, 224, 224)),
    "dense": (lambda: torch.nn.Linear(2048, 2048), (1, 2048)),
}

target, device = target_and_device(os.environ["LEAKLAB_TARGET"])
torch.manual_seed(0)
make_model, shape = MODELS[os.environ["MODEL"]]
data = torch.randn(shape)
exported = torch.export.export(make_model().eval(), (data,))
model = from_exported_program(exported, unwrap_unit_return_tuple=True)


def step() -> "numpy.ndarray | None":
    with target:
        executable = tvm.compile(model, target=target)
    if device is None:
        return None
    machine = relax.VirtualMachine(executable, device)
    return machine["main"](tvm.runtime.tensor(data.numpy(), device)).numpy()
