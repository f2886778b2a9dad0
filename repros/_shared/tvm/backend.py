"""Where TVM 0.19 compiles for and computes. For cuda, this loads the add-on of build_cuda.py."""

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


def can_run(name: str) -> bool:
    return name == "llvm" or os.environ["LEAKLAB_GPU"] == "yes"


def target_and_device(name: str) -> tuple[str, tvm.runtime.Device]:
    """With no GPU, a cuda build's executor gets the host. It takes its weights, and must not run.

    TVM asks the driver to load a CUDA module only at the first call of a kernel.
    """
    if name == "llvm":
        return name, tvm.cpu()
    if not tvm.get_global_func("target.build.cuda", allow_missing=True):
        ctypes.CDLL(str(Path(os.environ["LEAKLAB_BUILT"], "cuda.so")))
        tvm.register_func("target.build.cuda", build_cuda)
    if not can_run(name):
        return "cuda -arch=sm_75", tvm.cpu()
    device = tvm.cuda()
    tvm.nd.empty((1,), device=device)  # so that the driver's context is made now
    return f"cuda -arch=sm_{device.compute_version.replace('.', '')}", device
