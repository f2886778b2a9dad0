"""Where TVM 0.19 compiles for and computes. For cuda, this loads the add-on of cuda.sh."""

import ctypes
import os
from pathlib import Path

import tvm
from tvm.contrib import nvcc


def build_cuda(module: tvm.IRModule, target: tvm.target.Target) -> tvm.runtime.Module:
    source = tvm.get_global_func("addon.cuda_source")(module.functions)
    with target:
        binary = nvcc.compile_cuda(source, target_format="fatbin")
    return tvm.get_global_func("addon.cuda_module")(module, source, binary)


def target_and_device(name: str) -> "tuple[str, tvm.runtime.Device | None]":
    """With no GPU, cuda has no device."""
    if name == "llvm":
        return name, tvm.cpu()
    if not tvm.get_global_func("target.build.cuda", allow_missing=True):
        ctypes.CDLL(str(Path(os.environ["LEAKLAB_BUILT"], "cuda.so")))
        tvm.register_func("target.build.cuda", build_cuda)
    if os.environ["LEAKLAB_GPU"] == "no":
        return "cuda -arch=sm_75", None
    device = tvm.cuda()
    tvm.nd.empty((1,), device=device)  # so that the driver's context is made now
    return f"cuda -arch=sm_{device.compute_version.replace('.', '')}", device
