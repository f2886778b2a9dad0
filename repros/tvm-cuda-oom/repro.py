"""Work through a list of PyTorch-to-TVM tasks, in this process or in a new one for each."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

MODE = os.environ["MODE"]
TARGET = os.environ["LEAKLAB_TARGET"]
TASKS = os.environ["TASKS"].split()  # model:batch:target, with the largest last
tasks = iter(TASKS[-1:] if MODE == "largest-alone" else TASKS)


def work(task: str) -> list[float]:
    """The imports are here, so that only a process that works on a task loads PyTorch and TVM."""
    model, batch, target = task.split(":")
    if TARGET == "cuda":
        import with_relax

        return with_relax.compile_and_run(model, int(batch), target)
    import with_relay

    return with_relay.compile_and_run(model, int(batch))


def step() -> list[float]:
    if MODE != "process-per-task":
        return work(next(tasks))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        return worker.submit(work, next(tasks)).result()
