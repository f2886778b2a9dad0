import threading
import time
from pathlib import Path

TASKS = Path("/proc/self/task")


def running() -> int:
    return TASKS.stat().st_nlink - 2


def start_and_forget() -> None:
    others = running()
    threading.Thread(target=int).start()
    # Joining would release the lock, so wait for the end in another way.
    while running() > others:
        time.sleep(0.0002)


def step() -> None:
    for _ in range(100):
        start_and_forget()
