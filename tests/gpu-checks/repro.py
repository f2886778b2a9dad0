"""Take GPU memory in one of several ways, and keep it or free it."""

import ctypes
import itertools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

MIB = 2**20
WORK, KEEP = os.environ["WORK"], os.environ["KEEP"] == "yes"
kept = []

if WORK == "child":
    child = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
elif WORK != "driver":
    import torch

    sizes = itertools.count(12 * MIB, 2 * MIB) if WORK == "ever-larger" else itertools.repeat(MIB)
    if most := os.environ.get("MOST_MIB"):
        torch.cuda.set_per_process_memory_fraction(int(most) * MIB / torch.cuda.mem_get_info()[1])


def ask_the_driver():
    driver, context, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    assert driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(4 * MIB)) == 0
    assert KEEP or driver.cuMemFree_v2(address) == 0


def step():
    if WORK == "child":
        child.submit(ask_the_driver).result()
    elif WORK == "driver":
        ask_the_driver()
    else:
        tensor = torch.ones(next(sizes), dtype=torch.uint8, device="cuda")
        if KEEP:
            kept.append(tensor)
