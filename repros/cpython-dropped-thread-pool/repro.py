from multiprocessing.pool import ThreadPool


def step() -> int:
    return ThreadPool(1).apply(abs, (-3,))
