"""Work through a list of PyTorch-to-TVM tasks, in this process or in a new one for each."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

MODE = os.environ["MODE"]
TASKS = os.environ["TASKS"].split()  # model:batch, with the largest last
tasks = iter(TASKS[::-1] if MODE in ("reversed", "largest-alone") else TASKS)


def work(task: str) -> list[float]:
    """The import is here, so that only a process that works on a task loads TVM."""
    from task import compile_and_run

    model, batch = task.split(":")
    return compile_and_run(model, int(batch))


def step() -> list[float]:
    if MODE != "process-per-task":
        return work(next(tasks))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        return worker.submit(work, next(tasks)).result()
