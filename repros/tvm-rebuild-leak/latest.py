"""The same loop on a TVM without Relay: compile with Relax, and create its virtual machine."""

import ctypes
import os
import shutil
from pathlib import Path

import numpy
import torch
import torchvision
import tvm
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program

MODELS = {
    "resnet50": (torchvision.models.resnet50, (1, 3, 224, 224)),
    "dense": (lambda: torch.nn.Linear(2048, 2048), (1, 2048)),
}


def target_and_device(name: str) -> "tuple[tvm.target.Target, tvm.runtime.Device | None]":
    """With no GPU, cuda has no device."""
    if name == "llvm":
        return tvm.target.Target(name), tvm.cpu()
    has_gpu = os.environ["LEAKLAB_GPU"] == "yes"
    toolkit = Path(shutil.which("nvcc")).resolve().parents[1] / "targets/x86_64-linux/lib"
    # Unless its CUDA runtime has loaded, TVM only writes CUDA source, and never calls nvcc.
    ctypes.CDLL("libcuda.so.1" if has_gpu else str(toolkit / "stubs/libcuda.so"))
    ctypes.CDLL(str(toolkit / "libcudart.so"))
    ctypes.CDLL(str(Path(tvm.__file__).with_name("lib") / "libtvm_runtime_cuda.so"))
    if has_gpu:
        return tvm.target.Target.from_device(tvm.cuda()), tvm.cuda()
    return tvm.target.Target({"kind": "cuda", "arch": "sm_75"}), None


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
