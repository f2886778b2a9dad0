"""Where Apache's TVM 0.27 compiles for and computes."""

import ctypes
import os
import shutil
from pathlib import Path

import tvm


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
