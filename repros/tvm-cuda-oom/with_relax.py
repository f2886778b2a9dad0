"""One task on TVM 0.27: export a model, compile it for cuda or llvm, and run it if possible."""

import torch
import tvm
from devices import target_and_device
from networks import network_and_input
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program

TARGETS = {name: target_and_device(name) for name in ("cuda", "llvm")}


def compile_and_run(name: str, batch: int, target_name: str) -> list[float]:
    target, device = TARGETS[target_name]
    network, data = network_and_input(name, batch)
    exported = torch.export.export(network, (data,))
    model = from_exported_program(exported, unwrap_unit_return_tuple=True)
    with target:
        executable = tvm.compile(model, target=target)
    if device is None:
        return []
    machine = relax.VirtualMachine(executable, device)
    return machine["main"](tvm.runtime.tensor(data.numpy(), device)).numpy().ravel().tolist()
