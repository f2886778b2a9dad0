import tvm_ffi
from tvm_ffi.dataclasses import py_class


@py_class("leaklab.Loop")
class Loop(tvm_ffi.Object):
    extent: int


def step() -> int:
    return tvm_ffi.Array([Loop(16)])[0].extent
