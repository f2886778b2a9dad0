"""Work through a list of PyTorch-to-TVM tasks, in this process or in a new one for each."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

MODE = os.environ["MODE"]
TARGET = os.environ["LEAKLAB_TARGET"]
TASKS = os.environ["TASKS"].split()  # model:batch:target, with the largest last
tasks = iter(TASKS[-1:] if MODE == "largest-alone" else TASKS)


def work(task: str) -> list[float]:
    import inference  # only a process that works on a task loads PyTorch and TVM

    inference.target_and_device(TARGET)  # CUDA is loaded even for an llvm task
    model, batch, target = task.split(":")
    return inference.compile_and_run(model, int(batch), target if TARGET == "cuda" else "llvm")


def step() -> list[float]:
    if MODE != "process-per-task":
        return work(next(tasks))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        return worker.submit(work, next(tasks)).result()
